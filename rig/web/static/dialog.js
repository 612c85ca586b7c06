// The one kind of dialog. While it is open, no key reaches the page behind it.

import { make } from "./dom.js";

let current = null;

export const isAsking = () => current !== null;
export const cancelAsking = () => current?.answer(null);

addEventListener(
  "keydown",
  (event) => {
    if (!current) return;
    event.stopImmediatePropagation();
    current.onKey(event);
  },
  { capture: true },
);

/**
 * Resolves with an option's value, the field's text, true if merely confirmed, or null if cancelled.
 *
 * - `content`: text or elements, below the title
 * - `options`: buttons, each `{value, title, note, key}`; a key works until something is typed
 * - `field`: `{value, placeholder, multiline}`, for text
 * - `confirm`: the caption of the button that Enter presses; "OK" if there is a field
 */
export function ask({ title, content, options = [], field, confirm = field && "OK" }) {
  current?.answer(null);
  const { promise, resolve } = Promise.withResolvers();

  function answer(value) {
    current = null;
    dialog.close();
    dialog.remove();
    resolve(value);
  }

  function submit() {
    if (!input) answer(true);
    else if (input.value.trim()) answer(input.value.trim());
    else input.focus();
  }

  function onKey(event) {
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    const option = !input?.value && options.find(({ key }) => key === event.key.toLowerCase());
    const onButton = event.target.matches("dialog button");
    if (option || (event.key === "Enter" && !onButton)) {
      event.preventDefault();
      if (event.repeat) return;
      if (option) answer(option.value);
      else if (confirm) submit();
    } else if (event.repeat && !hasTyped) {
      event.preventDefault(); // the key that opened the dialog is still down
    } else if (event.key.length === 1 && !(onButton && event.key === " ")) {
      input?.focus();
    }
    hasTyped ||= !event.repeat;
  }

  let hasTyped = false;
  const { multiline, value = "", placeholder = "" } = field ?? {};
  const input =
    field && make(multiline ? "textarea" : "input", { value, placeholder, ariaLabel: title });
  const dialog = make(
    "dialog",
    { oncancel: () => answer(null), ariaLabel: title, tabIndex: -1 },
    make("h2", title),
    content && make("div.content", content),
    input,
    options.map(({ value, title, note, key }) =>
      make(
        "button.option",
        { onclick: () => answer(value) },
        key && make("kbd", key.toUpperCase()),
        make("span", title, note && make("small", note)),
      ),
    ),
    make(
      "footer",
      make("button", { onclick: () => answer(null) }, "Cancel"),
      confirm && make("button.primary", { onclick: submit }, confirm),
    ),
  );
  current = { answer, onKey };
  document.body.append(dialog);
  dialog.showModal();
  (input ?? dialog).focus(); // not a button, which a stray Space or Enter would press
  input?.select();
  return promise;
}

/** Gives the first nine options the keys 1 to 9. */
export const numbered = (options) =>
  options.map((option, place) => ({ ...option, key: place < 9 ? `${place + 1}` : undefined }));
