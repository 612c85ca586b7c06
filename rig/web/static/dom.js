// Builds elements. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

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

/** For what is set at every frame: the same text again would still cost a layout. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/** Fills an element anew only if `data` has changed, which spares its focus and a click under way. */
export function redraw(element, data, build) {
  const json = JSON.stringify(data);
  if (drawn.get(element) === json) return;
  drawn.set(element, json);
  fill(element, build(data));
}

export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const seconds = (t_s) => `${t_s.toFixed(2)} s`;
export const when = (t_ms) =>
  new Date(t_ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// The second click of a double click would land on whatever the first one brought up.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || event.target.closest("[data-repeats], input, summary")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
