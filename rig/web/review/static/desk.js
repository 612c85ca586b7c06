// The episode in hand: opening it, and saving what is said of it.

import { episodePath, get, post, remember, session, touchVideo } from "./api.js";
import { $, tell } from "./dom.js";
import { List } from "./list.js";
import { drawPanel, inWords } from "./panel.js";
import { Player } from "./player.js";
import { drawPlots } from "./plots.js";
import { drawLanes, moveCursor } from "./timeline.js";

const NO_CAMERAS = { steps_s: [], cameras: [] };
const KEPT_UNDOS = 50;
const GLANCE_MS = 600;

export class Desk {
  sheet = null;
  openRecovery_s = null;
  /** It has only just followed another: A is more likely a double press than a decision. */
  unseen = false;
  player = new Player(moveCursor);
  list = new List((id) => this.run(() => this.open(id)));
  #work = Promise.resolve();

  /** One at a time, so that each of a run of quick keys builds on the one before. */
  run(job) {
    this.#work = this.#work.then(job).catch((error) => tell(error.message, true));
    return this.#work;
  }

  /** Drops the job if the page has moved on: a second press must not label an unseen episode. */
  onThisEpisode(job) {
    const id = this.sheet?.id;
    return this.run(() => id && id === this.sheet?.id && job(this.sheet));
  }

  get groupIds() {
    return this.list.waiting(this.sheet.id)?.ids ?? [];
  }

  draw() {
    const { sheet } = this;
    $("episode").hidden = $("panel").hidden = !sheet;
    $("empty").hidden = Boolean(sheet);
    $("episode").dataset.id = sheet?.id ?? "";
    const { total, episodes } = this.list.queue;
    if (!episodes) $("empty").textContent = `There are no episodes in ${session.folder} yet.`;
    else
      $("empty").textContent = total
        ? "Choose an episode. J opens the next."
        : "The queue is empty.";
    if (!sheet) return;
    drawLanes(sheet, this.openRecovery_s);
    drawPanel(sheet, this.groupIds, this.unseen, {
      seek: (t_s) => this.player.seek(t_s),
      undo: (done) => this.run(() => this.undo(done)),
      settle: ({ kind, value, reason }) =>
        this.onThisEpisode(() => this.save({ [kind]: value, ...(reason && { reason }) })),
    });
  }

  /** Without an id, shows none. An episode whose pictures are damaged can still be rejected. */
  async open(id = "") {
    const part = (name, fallback) =>
      get(episodePath(id, name)).catch((error) => (tell(error.message, true), fallback));
    const [sheet, media] = id
      ? await Promise.all([get(episodePath(id)), part("cameras", NO_CAMERAS)])
      : [null, NO_CAMERAS];
    Object.assign(this, { sheet, openRecovery_s: null });
    remember(id);
    this.player.load(id, sheet?.duration_s ?? 0, media);
    this.list.select(id);
    drawPlots({});
    this.draw();
    if (!id) return;
    part("plots", {}).then((plots) => this.sheet?.id === id && drawPlots(plots, sheet.duration_s));
    setTimeout(() => this.sheet?.id === id && this.#prepareNext().catch(() => {}), 1500);
  }

  /** Has the next episode's videos made while this one is watched. */
  async #prepareNext() {
    const [id] = this.list.others();
    const { cameras } = id ? await get(episodePath(id, "cameras")) : NO_CAMERAS;
    for (const { name } of this.player.wanted(cameras)) await touchVideo(id, name);
  }

  async #reread() {
    this.sheet = await get(episodePath(this.sheet.id));
    this.draw();
  }

  async refresh(scan = false) {
    const before = this.sheet && this.groupIds.join();
    await this.list.refresh(scan);
    if (!this.sheet || before !== this.groupIds.join()) this.draw();
  }

  // In the tab's storage, so that a reload does not cost the undo of a group's decision.
  get #undos() {
    return JSON.parse(sessionStorage.getItem(`undo ${session.reviewer}`) ?? "[]");
  }

  set #undos(undos) {
    const kept = undos.slice(-KEPT_UNDOS);
    try {
      sessionStorage.setItem(`undo ${session.reviewer}`, JSON.stringify(kept));
    } catch {
      this.#undos = kept.slice(1); // over the browser's quota
    }
  }

  async save(change) {
    const { id, seen } = this.sheet;
    const next = this.list.others();
    const { action, ids, sheet } = await post(episodePath(id), { ...change, seen }).catch(
      async (error) => {
        await this.#reread(); // another's label may have made it a blind review
        throw error;
      },
    );
    this.#undos = [...this.#undos, { action, ids }];
    this.sheet = sheet;
    this.draw();
    const [kind] = Object.keys(change);
    tell(`Saved: ${inWords({ kind, value: change[kind], reason: change.reason })}. Z undoes it.`);
    if (change.review && !Object.keys(sheet.conflicts).length) await this.#moveOn(next);
    else this.refresh().catch((error) => tell(error.message, true));
  }

  async saveTogether(decision, group) {
    const next = this.list.others();
    tell(`Saving ${group.length} labels…`);
    const done = await post("together", { ...decision, ids: group });
    this.#undos = [...this.#undos, done];
    tell(`Saved: ${done.ids.length} episodes ${decision.review}ed. Z undoes it.`);
    await this.#moveOn(next);
  }

  /** To what followed in the queue, if it still waits; but first through the rest of a group. */
  async #moveOn(next) {
    const group = this.groupIds.filter((id) => id !== this.sheet.id);
    await this.list.refresh();
    if (this.list.showsAll) return this.#reread();
    const free = this.list.queue.rows
      .map((row) => row.id)
      .filter((id) => !Object.hasOwn(this.list.queue.open, id));
    this.unseen = true;
    await this.open([...group, ...next].find((id) => free.includes(id)) ?? free[0]).finally(() =>
      setTimeout(() => {
        this.unseen = false;
        this.draw();
      }, GLANCE_MS),
    );
  }

  /** By default the last thing saved in this tab, on whichever episode. */
  async undo(done = this.#undos.at(-1)) {
    if (!done) return tell("Nothing to undo. Older labels of yours have an Undo button.");
    const { ids } = await post("undo", done).catch((error) => {
      // What can no longer be undone must not bar the way to what can.
      if (error.cause === 400) this.#undos = this.#undos.filter((it) => it.action !== done.action);
      throw error;
    });
    const rest = (it) => it.ids.filter((id) => it.action !== done.action || !done.ids.includes(id));
    this.#undos = this.#undos.map((it) => ({ ...it, ids: rest(it) })).filter((it) => it.ids.length);
    tell(ids.length > 1 ? `Undone for ${ids.length} episodes.` : "Undone.");
    const here = done.ids.includes(this.sheet?.id);
    await this.list.refresh();
    await (here ? this.#reread() : this.open(done.ids[0]));
  }
}
