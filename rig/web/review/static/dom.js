// Elements and dialogs. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((it) => it || it === 0);

/** `make("p.note", {onclick}, "text", child)`; the properties may be left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, dataset, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
    Object.assign(element.dataset, dataset);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const seconds = (t_s) => `${t_s.toFixed(2)} s`;
export const when = (t_ms) =>
  new Date(t_ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

let messageTimer;

export function tell(text, isError = false) {
  Object.assign($("message"), {
    textContent: text,
    hidden: false,
    className: isError ? "bad" : "",
  });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), isError ? 12000 : 3000);
}

/** Resolves with what `build` passes to `answer`, or with null on Escape. */
export function ask(title, build) {
  const dialog = $("dialog");
  return new Promise((resolve) => {
    const answer = (value) => {
      dialog.close();
      dialog.replaceChildren();
      resolve(value);
    };
    dialog.oncancel = () => answer(null);
    dialog.onkeydown = null;
    fill(dialog, make("h2", title), build(answer, dialog), make("p.dim", "Esc closes"));
    dialog.showModal();
  });
}

/** One of `options` ({value, title, note}), by its digit. */
export const choose = (title, options) =>
  ask(title, (answer, dialog) => {
    dialog.onkeydown = (event) => {
      if (!/^[1-9]$/.test(event.key) || !options[event.key - 1]) return;
      event.preventDefault();
      event.stopPropagation();
      answer(options[event.key - 1].value);
    };
    return options.map((it, place) =>
      make(
        "button.option",
        { onclick: () => answer(it.value) },
        make("kbd", place < 9 ? place + 1 : " "),
        make("span", it.title, it.note && make("small", it.note)),
      ),
    );
  });

export const write = (title, value = "") =>
  ask(title, (answer) => {
    const input = make("input", { value, ariaLabel: title, autofocus: true });
    input.onfocus = () => input.select();
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || !input.value.trim()) return;
      event.preventDefault();
      answer(input.value.trim());
    };
    return input;
  });
