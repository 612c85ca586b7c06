// Binds each action to the episode and the labels that the reviewer saw, and undoes actions.

import { episodes, inWords, withEdit } from "./edits.js";
import { Outbox, described, undoing } from "./outbox.js";
import { Review } from "./review.js";
import { storageKey } from "./session.js";
import { isAsking } from "./shared/dialog.js";
import { $ } from "./shared/dom.js";
import { complain, tell, warn } from "./shared/toasts.js";

const KEPT_UNDOS = 200;
const LINGER_MS = 400; // a decided episode stays this long, for a key that was meant for it

export class Labeller {
  review = new Review({
    isOwn: (actionId) => this.#outbox.known.has(actionId),
    settle: (label) =>
      this.bind("settle")?.({ kind: "settle", label: label.id }, inWords(label.edit)),
    undo: ({ action, together, edit }) =>
      this.#undo({
        action: { id: action, episode: this.review.episode.id },
        words: inWords(edit),
        together,
      }),
  });
  #outbox = new Outbox({
    onSaved: (entry, answer) => this.#saved(entry, answer),
    onRefused: () => this.review.poll(),
    onGivenUp: ({ action }) => this.#forget(action.id),
    onRetry: (entry) => this.#retry(entry),
  });
  /** What Z takes back, last first. It is in the tab's storage, and so outlasts a reload. */
  #undos = [];
  #last = { at_ms: 0 };

  constructor() {
    this.#setUndos(JSON.parse(sessionStorage.getItem(storageKey("undo")) ?? "[]"));
  }

  /** The episode in hand, with what is still on its way to the disk. */
  get expected() {
    const { episode } = this.review;
    return this.#outbox.waiting
      .filter(({ action }) => action.episode === episode.id && !action.group)
      .reduce((state, { action }) => withEdit(state, action.edit), episode);
  }

  /**
   * Returns a function that saves an edit for the episode as it is shown now, whatever happens
   * while a dialog is open. If the reviewer cannot have seen it, says so and returns null.
   */
  bind(kind) {
    const { episode } = this.review;
    const bar = episode ? this.review.bar(kind) : "no episode is open";
    if (bar) {
      warn(`Ignored, and not saved: ${bar}.`);
      return null;
    }
    const seen = [...episode.seen, ...[...this.#outbox.known].slice(-KEPT_UNDOS)];
    return (edit, words = inWords(edit), group = undefined) =>
      this.save({ episode: episode.id, seen, edit, group }, words);
  }

  save(fields, words) {
    const key = JSON.stringify([fields.episode, fields.edit, Boolean(fields.group)]);
    const now_ms = performance.now();
    const isRecent = this.#outbox.waiting.includes(this.#last.entry) || this.#isLingering;
    if (key === this.#last.key && isRecent) return; // a doubled key
    const action = { id: crypto.randomUUID(), ...fields };
    const entry = { action, words, together: Boolean(action.group) };
    this.#last = { key, entry, at_ms: now_ms, successors: this.review.list.successors() };
    this.#setUndos([
      ...this.#undos,
      { ...entry, action: { id: action.id, episode: action.episode } },
    ]);
    this.#outbox.add(entry);
  }

  get #isLingering() {
    return performance.now() - this.#last.at_ms < LINGER_MS;
  }

  #setUndos(undos) {
    this.#undos = undos.slice(-KEPT_UNDOS);
    sessionStorage.setItem(storageKey("undo"), JSON.stringify(this.#undos));
    const last = this.#undos.at(-1);
    $("undone-next").textContent = last?.words ?? "";
    $("undo").title = last ? `Undo ${described(last)}` : "";
  }

  #forget(actionId) {
    if (actionId === this.#last.entry?.action.id) this.#last.key = null;
    this.#setUndos(this.#undos.filter(({ action }) => action.id !== actionId));
  }

  /** Takes back the last action of this tab, on whichever episode, and shows that episode. */
  undoLast() {
    const last = this.#undos.at(-1);
    if (!last) return warn("Nothing to undo. Older labels of yours have an Undo button.");
    const unsaved = this.#outbox.find(last.action.id);
    if (unsaved && (unsaved.refusal || this.#outbox.trouble)) this.#outbox.giveUp(unsaved);
    else this.#undo(last);
  }

  #undo(entry) {
    const { review } = this;
    if (review.holdsSpan()) return;
    this.#forget(entry.action.id);
    this.#outbox.add(undoing(entry));
    if (entry.action.episode === review.episode?.id) review.stay();
    else review.open(entry.action.episode);
    review.draw();
  }

  #retry(entry) {
    const { episode, edit } = entry.action;
    if (episode !== this.review.episode?.id) {
      warn("Look at the episode as it is now, and then try again.");
      return this.review.open(episode);
    }
    const save = this.bind(edit.kind);
    if (!save) return;
    this.#outbox.remove(entry);
    this.#forget(entry.action.id);
    save(edit);
  }

  #saved(entry, { changed, left_out, episode }) {
    const { review } = this;
    const { action, together, words } = entry;
    const { id, edit } = action;
    const what = described(entry) + (together ? `, for ${episodes(changed)}` : "");
    if (!changed) this.#forget(id);
    const message = `Not saved for ${episodes(left_out)}, changed since the list was shown: ${words}.`;
    if (left_out) complain({ message });
    if (edit.kind !== "undo") tell(changed ? `Saved: ${what}.` : `No change: ${what}.`);
    else if (!entry.silent) tell(changed ? `Undone: ${what}.` : `Nothing to undo: ${what}.`);
    review.update(episode);
    const decides = changed && ["review", "settle"].includes(edit.kind) && episode.review;
    const isUndone = this.#outbox.waiting.some((later) => later.action.edit.action === id);
    const isSettled = episode.id === review.episode?.id && !Object.keys(episode.conflicts).length;
    if (decides && isSettled && !isUndone) review.moveOn(this.#last.successors, () => this.#isIdle);
    review.list.refresh().then(
      () => (together ? review.poll() : review.draw()),
      () => {},
    );
  }

  get #isIdle() {
    const isBusy =
      isAsking() || this.#outbox.waiting.length || this.review.halfMarked;
    return !isBusy && !this.#isLingering;
  }
}
