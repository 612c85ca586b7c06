// Messages, in the page's #toasts. A message replaces only the last of its own kind.

import { $, make } from "./dom.js";

function show(kind, lasts_ms, ...content) {
  const toast = make(`div.toast.${kind}`, { role: kind === "good" ? "status" : "alert" }, content);
  $("toasts").querySelector(`.${kind}`)?.remove();
  $("toasts").append(toast);
  setTimeout(() => toast.remove(), lasts_ms);
}

/** Says that something has been done. */
export const tell = (text) => show("good", 6000, text);

/** Says why a key or a click did nothing. */
export const warn = (text) => show("warn", 10_000, text);

/** Shows an error until it is dismissed, beside any others. */
export function complain({ message }) {
  const shown = [...$("toasts").querySelectorAll(".bad span")];
  if (shown.some((span) => span.textContent === message)) return;
  const dismiss = make("button", { onclick: () => toast.remove() }, "Dismiss");
  const toast = make("div.toast.bad", { role: "alert" }, make("span", message), dismiss);
  $("toasts").prepend(toast);
}
