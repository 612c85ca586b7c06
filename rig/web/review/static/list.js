// The queue, and the list of all episodes.

import { episodes, shortId } from "./edits.js";
import { Filters } from "./filters.js";
import { get } from "./session.js";
import { $, joined, make, redraw, setText } from "./shared/dom.js";
import { complain } from "./shared/toasts.js";

const PAGE_ROWS = 100;
const UNSEEN = new Set(["sample", "low_score"]);
const HEADINGS = {
  conflict: "Conflicting labels",
  second: "Second review, blind",
  together: "One standing cause",
  flagged: "Flagged",
  contradicted: "The classifier contradicts the outcome",
  uncertain: "No outcome, and none predicted",
  unchecked: "Never checked",
  low_score: "Worst by rig curate",
  sample: "Sample of the passing",
};

const idsOf = (row) => (row.group ? Object.keys(row.group) : [row.id]);
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

export class List {
  queue = { rows: [], counts: {}, open_by: {}, damaged: [], total: 0 };
  /** The filters that the rows in view have passed. */
  query = {};
  #all = null; // while the list of all episodes is shown
  #wantsAll = false;
  #filters = new Filters(() => this.#show(this.#wantsAll));
  #limit = PAGE_ROWS;
  #current = "";
  #latest;

  constructor(open) {
    this.open = open;
    $("show-queue").onclick = () => this.#show(false);
    $("show-all").onclick = () => this.#show(true);
    $("search").oninput = () => this.#show(true);
    $("search").onkeydown = async ({ key, isComposing }) => {
      if (key !== "Enter" || isComposing) return;
      await this.#show(true); // the last letters may not be answered yet
      $("search").blur();
      if (this.#rows.length) open(this.#rows[0].id);
    };
  }

  get showsAll() {
    return this.#wantsAll;
  }

  get #rows() {
    return (this.#all ?? this.queue).rows;
  }

  get count() {
    return this.#all?.total ?? sum(this.queue.counts);
  }

  #show(all, limit = PAGE_ROWS) {
    [this.#wantsAll, this.#limit] = [all, limit];
    if (!all) $("search").value = "";
    return this.refresh().catch(complain);
  }

  /** With `scan`, the server first looks for what has changed on the disk. */
  refresh(scan = false) {
    const { query } = this.#filters;
    const fetchLists = async () => {
      const limit = this.#limit;
      const queue = await get("queue", { ...query, search: "", limit, scan });
      return { queue, all: this.#wantsAll ? await get("episodes", { ...query, limit }) : null };
    };
    const refreshed = fetchLists().then(({ queue, all }) => {
      if (this.#latest !== refreshed) return this.#latest;
      [this.queue, this.#all, this.query] = [queue, all, query];
      this.#filters.offer(queue.choices);
      this.#draw();
    });
    return (this.#latest = refreshed);
  }

  /** Returns the queue's row that holds an episode. */
  waiting(id) {
    return this.queue.rows.find((row) => idsOf(row).includes(id));
  }

  select(id) {
    this.#current = id;
    this.#draw();
    $("rows").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  #isFree = (id) => this.#all || !Object.hasOwn(this.queue.open_by, id);

  /** Returns the ids of the other rows that no one else has open, from the current one onwards. */
  following(direction = 1) {
    const rows = direction > 0 ? this.#rows : this.#rows.toReversed();
    const at = rows.findIndex((row) => idsOf(row).includes(this.#current));
    if (direction > 0 && at > rows.length - 3) this.#showMore();
    const others = [...rows.slice(at + 1), ...rows.slice(0, Math.max(at, 0))];
    return others.map((row) => row.id).filter(this.#isFree);
  }

  /** Returns what follows the episode in hand after its decision: first the rest of its group. */
  successors() {
    const group = Object.keys(this.waiting(this.#current)?.group ?? {});
    return { group, following: this.following() };
  }

  /** Returns the first successor that still waits. A decided group waits only as a sample. */
  next(decidedId, { group = [], following = [] } = {}) {
    const rows = this.queue.rows.filter(({ id }) => id !== decidedId && this.#isFree(id));
    const undecided = rows.find(({ id, why }) => !UNSEEN.has(why) && group.includes(id));
    const ids = new Set(rows.map((row) => row.id));
    return undecided?.id ?? following.find((id) => ids.has(id)) ?? rows[0]?.id;
  }

  #showMore() {
    const { rows, total } = this.#all ?? this.queue;
    if (rows.length < total) this.#show(this.#wantsAll, rows.length + 5 * PAGE_ROWS);
  }

  #row(row) {
    const { id, operator, rig, dataset, faults, state } = row;
    const watcher = Object.hasOwn(this.queue.open_by, id) && this.queue.open_by[id];
    const facts = joined(operator, rig ?? dataset, `${row.duration_s.toFixed(0)} s`, shortId(id));
    const ariaCurrent = idsOf(row).includes(this.#current);
    return make(
      "button.row",
      { onclick: () => this.open(id), ariaCurrent, dataset: { id } },
      make("b", row.group ? joined(episodes(idsOf(row).length), rig) : row.title || "No task"),
      !row.group && make("span.dim", facts),
      faults.length > 0 && make(`span.${row.verdict === "fail" ? "bad" : "warn"}`, faults[0]),
      this.#all && make(`span.${state[0] === "usable" ? "good" : "dim"}`, joined(...state)),
      watcher && make("span.info", `${watcher} has it open`),
    );
  }

  #hints({ total, withheld, unknown_words }) {
    const words = unknown_words.map((word) => `“${word}”`).join(" or ");
    const nothing = words
      ? `Nothing found: no episode has a word that begins with ${words}. Try the filters.`
      : "Nothing found: no episode here matches all of these words and filters.";
    const blind = `${episodes(withheld)} left out: labels are withheld until your blind review.`;
    return [
      !total && Object.keys(this.query).length > 0 && make("p.hint.warn", nothing),
      withheld > 0 && make("p.hint.info", blind),
    ];
  }

  #draw() {
    const { counts, damaged, open_by } = this.queue;
    const shown = this.#all ?? this.queue;
    const { rows, total } = shown;
    setText($("show-queue"), `Queue ${sum(counts)}`);
    setText($("show-all"), `All ${this.queue.episodes}`);
    setText($("listed"), `Label all ${this.count}…`);
    [$("show-queue").ariaPressed, $("show-all").ariaPressed] = [!this.#all, Boolean(this.#all)];
    $("label-all").disabled = !total;
    $("clear-filters").disabled = !Object.keys(this.query).length;
    redraw($("rows"), [shown, counts, damaged, open_by, this.#current, this.query], () => [
      damaged.length > 0 &&
        make(
          "details.bad",
          make("summary", `${damaged.length} cannot be read`),
          damaged.map((reason) => make("p", reason)),
        ),
      this.#hints(shown),
      this.#all && make("h3", "Newest first", make("span", total)),
      rows.map((row, place) => [
        row.why &&
          row.why !== rows[place - 1]?.why &&
          make("h3", HEADINGS[row.why], make("span", counts[row.why])),
        this.#row(row),
      ]),
      rows.length < total &&
        make("button.row", { onclick: () => this.#showMore() }, `${total - rows.length} more…`),
    ]);
  }
}
