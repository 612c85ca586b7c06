// The episode in hand: opening it, keeping it current, and moving on from it.

import { SPANS } from "./edits.js";
import { inWords } from "./edits.js";
import { List } from "./list.js";
import { sleep } from "./outbox.js";
import { drawPanel } from "./panel.js";
import { Player } from "./player.js";
import { Plots } from "./plots.js";
import { episodePath, get, session, storageKey, touchVideo } from "./session.js";
import { $, setText } from "./shared/dom.js";
import { complain, warn } from "./shared/toasts.js";
import { drawLanes, moveCursor } from "./timeline.js";

const NO_PLAYBACK = { steps_s: [], cameras: [], losses_s: {} };
// A key that comes sooner than this was on its way before the reviewer could take the change in.
const NEW_EPISODE_MS = 500;
const NEW_LABEL_MS = 1500;
const SINGLE_KEY_KINDS = ["review", "outcome", "grade"];
const SLOW_MS = 3000;

const lastEpisodeKey = () => `${storageKey("episode")} ${session.selection}`;

/** An episode whose pictures are damaged can still be rejected. */
async function load(id) {
  if (!id) return { episode: null, playback: NO_PLAYBACK };
  const episode = await get(episodePath(id));
  const playback = await get(episodePath(episode.id, "playback")).catch((error) => {
    if (!error.status) throw error;
    complain(error);
    return NO_PLAYBACK;
  });
  return { episode, playback };
}

export class Review {
  /** As the server last told it: an `EpisodeView`. */
  episode = null;
  playback = NO_PLAYBACK;
  /** The `kind` and `start_s` of a span whose end is not marked yet. */
  halfMarked = null;
  list = new List((id) => this.open(id));
  plots = new Plots();
  player = new Player((t_s, step) => {
    moveCursor(t_s);
    this.plots.showValues(step);
  });
  #turn = 0; // counts moves, so that a later one supersedes one under way
  #updates = 0;
  #opening = false;
  #wasOffline = false;
  #barred = new Set();

  /** `commands` are what the panel's buttons call. */
  constructor(commands) {
    this.commands = commands;
  }

  async start() {
    await this.list.refresh(true);
    const wanted = location.hash.slice(1) || localStorage.getItem(lastEpisodeKey());
    if (wanted) await this.open(wanted, location.hash ? complain : () => {});
    if (!this.episode) await this.open(this.list.following()[0]);
  }

  /** The episodes that share this one's standing cause, with their fingerprints. */
  get group() {
    return (this.episode && this.list.waiting(this.episode.id)?.group) ?? {};
  }

  /** Returns why a label of this kind would not be about what the reviewer has seen, if so. */
  bar(kind) {
    if (this.#opening) return "another episode was being opened";
    return [...this.#barred].find(({ kinds }) => !kinds || kinds.includes(kind))?.why;
  }

  #barFor(ms, why, kinds = null) {
    const bar = { why, kinds };
    this.#barred.add(bar);
    setTimeout(() => this.#barred.delete(bar) && this.draw(), ms);
  }

  /** Warns if a span is half marked, and returns whether it is. */
  holdsSpan() {
    if (!this.halfMarked) return false;
    const { noun, key } = SPANS[this.halfMarked.kind];
    warn(`The ${noun} is half marked. ${key} marks its end, and X (Clear) gives it up.`);
    return true;
  }

  draw() {
    const { episode } = this;
    const { total, episodes } = this.list.queue;
    $("episode").hidden = !episode;
    $("episode").dataset.id = episode?.id ?? "";
    $("empty").hidden = Boolean(episode);
    const waiting = total ? "Choose an episode. J opens the next." : "The queue is empty.";
    setText(
      $("empty"),
      episodes ? waiting : `There are no episodes to review in ${session.folder}.`,
    );
    drawPanel(this);
    if (episode) drawLanes(episode, this.playback.losses_s, this.halfMarked);
  }

  /** Opens an episode that the reviewer has asked for, or none. */
  async open(id = "", onError = complain) {
    if (this.holdsSpan()) return this.#mark(this.episode.id);
    const turn = this.stay();
    this.#opening = true;
    this.list.select(id);
    this.draw();
    const loaded = await load(id).catch((error) => void onError(error));
    if (turn !== this.#turn) return;
    this.#opening = false;
    if (loaded) return this.#show(loaded);
    this.#mark(this.episode?.id);
    this.draw();
  }

  /** Calls off any move that is under way. */
  stay() {
    if (this.#opening) this.#mark(this.episode?.id);
    this.#opening = false;
    return ++this.#turn;
  }

  /** Goes to the next in the queue, once `isIdle` says that nothing more is meant for this one. */
  async moveOn(successors, isIdle) {
    if (this.#opening) return;
    const [turn, left] = [++this.#turn, this.episode.id];
    while (turn === this.#turn) {
      try {
        await this.list.refresh();
        if (this.list.showsAll) return;
        const loaded = await load(this.list.next(left, successors));
        while (turn === this.#turn && !isIdle()) await sleep(30);
        if (turn !== this.#turn) return;
        this.#barFor(NEW_EPISODE_MS, "the next episode had only just come up");
        return this.#show(loaded);
      } catch (error) {
        if (error.refused) return complain(error);
        await sleep(1000);
      }
    }
  }

  #mark(id = "") {
    history.replaceState(null, "", `${location.search}#${id}`);
    localStorage.setItem(lastEpisodeKey(), id);
    this.list.select(id);
  }

  #show({ episode, playback }) {
    Object.assign(this, { episode, playback });
    this.#updates++;
    this.#mark(episode?.id);
    this.player.load(episode?.id, episode?.duration_s ?? 0, playback);
    this.plots.load(episode?.id, episode?.duration_s);
    this.draw();
    setTimeout(() => this.episode?.id === episode?.id && this.#prepareNext().catch(() => {}), 1500);
  }

  /** Has the next episode's videos made while this one is watched. */
  async #prepareNext() {
    const [id] = this.list.following();
    const { cameras } = id ? await get(episodePath(id, "playback")) : NO_PLAYBACK;
    for (const { name } of this.player.wanted(cameras)) await touchVideo(id, name);
  }

  /** Takes a newer state of the episode in hand. Returns the labels in it that are news. */
  update(episode) {
    if (episode.id !== this.episode?.id) return [];
    const before = new Set(this.episode.history.map((label) => label.id));
    const news = episode.history.filter(
      (label) => !before.has(label.id) && !label.undone && !this.commands.isOwn(label.action),
    );
    if (news.length) {
      const kinds = new Set(["review", ...news.map((label) => label.edit.kind)]);
      const barred = SINGLE_KEY_KINDS.filter((kind) => kinds.has(kind));
      this.#barFor(NEW_LABEL_MS, "new labels had only just come up", barred);
    }
    this.#updates++;
    this.episode = episode;
    this.draw();
    return news;
  }

  /** Looks for what others have done to this episode, and with `scan` to the whole folder. */
  async poll(scan = false) {
    const [updates, wasOffline] = [this.#updates, this.#wasOffline];
    const report = (text) => Object.assign($("offline"), { textContent: text, hidden: !text });
    const slow = setTimeout(report, SLOW_MS, "The server has not answered for a while.");
    try {
      const episode = await get(this.episode ? episodePath(this.episode.id) : "reviewer");
      clearTimeout(slow);
      report("");
      this.#wasOffline = false;
      const news = this.episode && updates === this.#updates ? this.update(episode) : [];
      const last = news.at(-1);
      if (last) warn(`New here, by ${last.by ?? "the rig"}: ${inWords(last.edit)}.`);
      if (wasOffline) this.#reconnect();
      if (scan || last || wasOffline) await this.list.refresh(scan);
      this.draw();
    } catch (error) {
      clearTimeout(slow);
      report(error.message);
      this.#wasOffline = !error.refused;
    }
  }

  /** What failed to load meanwhile does not try again by itself. */
  #reconnect() {
    this.player.reconnect();
    this.plots.load(this.episode?.id, this.episode?.duration_s);
  }
}
