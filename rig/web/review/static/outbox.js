// The one path for saving. Each action stays here, in view, until it is saved or given up.

import { shortId } from "./edits.js";
import { post, storageKey } from "./session.js";
import { $, make, redraw } from "./shared/dom.js";
import { tell, warn } from "./shared/toasts.js";

const RETRY_MS = 1000;
const SLOW_MS = 1000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns the words of an action with its episode, which may no longer be the one shown. */
export const described = ({ action, words, together }) =>
  together ? words : `${words} (${shortId(action.episode)})`;

export function undoing({ action: { id, episode }, words, together }) {
  const edit = { kind: "undo", action: id, together };
  return { action: { id: crypto.randomUUID(), episode, edit }, words, together };
}

export class Outbox {
  /**
   * Each has the `action` to send, its `words`, and whether it labels episodes `together`. It may
   * be `uncertain` (perhaps on the disk), have a `refusal`, or be the `silent` undo of one given up.
   */
  entries = [];
  /** Why nothing is being saved just now. */
  trouble = null;
  /** The ids of this page's actions. Its reviewer knows of them, saved or not. */
  known = new Set();
  #key = `${storageKey("unsaved")} ${crypto.randomUUID()}`;
  #sending = false;

  /** Each callback gets the entry, and `onSaved` the server's answer too. */
  constructor({ onSaved, onRefused, onGivenUp, onRetry }) {
    Object.assign(this, { onSaved, onRefused, onGivenUp, onRetry });
    // A page holds its lock while it lives. Then the next page takes over what it left unsaved.
    navigator.locks.request(this.#key, () => new Promise(() => {}));
    for (const key of Object.keys(localStorage)) {
      if (!key.startsWith(storageKey("unsaved"))) continue;
      navigator.locks.request(key, () => {
        this.add(...JSON.parse(localStorage.getItem(key) ?? "[]"));
        localStorage.removeItem(key);
      });
    }
  }

  get waiting() {
    return this.entries.filter((entry) => !entry.refusal);
  }

  find(actionId) {
    return this.entries.find(({ action }) => action.id === actionId);
  }

  add(...entries) {
    this.entries.push(...entries);
    for (const { action } of entries) this.known.add(action.id);
    this.#changed();
    this.#sendAll();
  }

  remove(entry) {
    this.entries = this.entries.filter((other) => other !== entry);
    this.#changed();
  }

  giveUp(entry) {
    if (entry.uncertain && entry.action.edit.kind === "undo") {
      return warn("That undo may have reached the disk. It stays until the server answers.");
    }
    if (entry.uncertain) {
      const withdrawal = { ...undoing(entry), silent: true };
      this.known.add(withdrawal.action.id);
      this.entries.splice(this.entries.indexOf(entry), 0, withdrawal);
    }
    this.remove(entry);
    this.onGivenUp(entry);
    tell(`Given up: ${described(entry)}.`);
  }

  /** Sends one at a time, so that each of a run of quick keys builds on the one before. */
  async #sendAll() {
    if (this.#sending) return;
    this.#sending = true;
    while (this.waiting.length) await this.#send(this.waiting[0]).catch(reportError);
    this.#sending = false;
    this.#report(null);
  }

  async #send(entry) {
    const slow = setTimeout(() => this.#report("The server has not answered yet."), SLOW_MS);
    entry.uncertain = true;
    this.#changed();
    const answer = await post("actions", entry.action).catch((error) => error);
    clearTimeout(slow);
    const isWanted = this.entries.includes(entry);
    if (!(answer instanceof Error)) {
      this.trouble = null;
      this.remove(entry);
      if (isWanted) this.onSaved(entry, answer);
      return;
    }
    // The server writes all of an action or none of it, and would have said if it had it already.
    if (answer.refused || answer.status === 500) entry.uncertain = entry.silent = false;
    if (answer.refused) entry.refusal = answer.message;
    this.#report(answer.refused ? null : answer.message);
    if (answer.refused) this.onRefused(entry);
    else await sleep(RETRY_MS);
  }

  #report(trouble) {
    this.trouble = trouble;
    this.#changed();
  }

  #changed() {
    try {
      if (this.entries.length) localStorage.setItem(this.#key, JSON.stringify(this.entries));
      else localStorage.removeItem(this.#key);
    } catch {
      // A huge group exceeds the browser's quota. It is then kept only while the page is open.
    }
    const shown = this.entries.filter((entry) => !entry.silent);
    const state = [this.trouble, shown.map(({ action, refusal }) => [action.id, refusal])];
    redraw($("unsaved"), state, () => [
      shown.map((entry) => this.#line(entry)),
      this.trouble &&
        shown.some((entry) => !entry.refusal) &&
        make("small.warn", `${this.trouble} The page keeps trying.`),
    ]);
  }

  #line(entry) {
    const { action, refusal } = entry;
    const what = `${action.edit.kind === "undo" ? "undo of " : ""}${described(entry)}`;
    if (!refusal && !this.trouble) return make("div.box.dim", make("b", `Saving ${what}…`));
    const canRetry = refusal && !action.group && !["undo", "settle"].includes(action.edit.kind);
    return make(
      `div.box.${refusal ? "bad" : "warn"}`,
      { role: "alert" },
      make("b", `Not saved: ${what}`),
      refusal && make("span", refusal),
      make(
        "div.choice",
        canRetry && make("button", { onclick: () => this.onRetry(entry) }, "Try again"),
        make("button", { onclick: () => this.giveUp(entry) }, "Give up"),
      ),
    );
  }
}
