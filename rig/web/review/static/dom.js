import { ask, numbered } from "./shared/dialog.js";
import { complain, tell as say } from "./shared/toasts.js";
export * from "./shared/dom.js";
export const tell = (message, isError) => (isError ? complain({ message }) : say(message));
export const choose = (title, options) => ask({ title, options: numbered(options) });
export const write = (title, value) => ask({ title, field: { value } });
export { ask };
