// The queue, and the searchable list of all episodes.

import { get } from "./api.js";
import { $, fill, joined, make, tell } from "./dom.js";

const PAGE_ROWS = 100;
const HEADINGS = {
  conflict: "Conflicting labels",
  second: "Second review, blind",
  together: "One standing cause",
  flagged: "Flagged",
  sample: "Sample of the passing",
};

export class List {
  queue = { rows: [], counts: {}, open: {}, damaged: [], total: 0 };
  #found = null; // while the list of all episodes is shown
  #limit = PAGE_ROWS;
  #asked = 0;
  #current = "";
  #all = false;

  constructor(open) {
    this.open = open;
    $("show-queue").onclick = () => this.show(false);
    $("show-all").onclick = () => this.show(true);
    $("search").oninput = () => this.show(true);
    $("search").onkeydown = async ({ key }) => {
      if (key === "Enter" || key === "Escape") $("search").blur();
      if (key !== "Enter") return;
      await this.show(true); // the last letters may not have been answered yet
      if (this.rows.length) open(this.rows[0].id);
    };
  }

  get rows() {
    return (this.#found ?? this.queue).rows;
  }

  get showsAll() {
    return this.#all;
  }

  show(all, limit = PAGE_ROWS) {
    [this.#all, this.#limit] = [all, limit];
    if (!all) $("search").value = "";
    return this.refresh().catch((error) => tell(error.message, true));
  }

  /** With `scan`, the server first looks for what has changed on the disk. */
  async refresh(scan = false) {
    const [asked, limit] = [++this.#asked, this.#limit];
    const queue = await get("queue", { limit, scan, watching: this.#current });
    const found = this.#all ? await get("episodes", { limit, search: $("search").value }) : null;
    if (asked !== this.#asked) return;
    // Drawing the same again would swallow a click that is under way.
    if (JSON.stringify([queue, found]) === JSON.stringify([this.queue, this.#found])) return;
    [this.queue, this.#found] = [queue, found];
    this.#draw();
  }

  /** The queue's row that holds an episode. */
  waiting(id) {
    return this.queue.rows.find((row) => row.ids.includes(id));
  }

  select(id) {
    this.#current = id;
    this.#draw();
    $("rows").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  #holds = (row) => (row.ids ?? [row.id]).includes(this.#current);

  /** The ids of the other rows that no one else has open, from the current one onwards. */
  others(direction = 1) {
    const rows = direction > 0 ? this.rows : this.rows.toReversed();
    const at = rows.findIndex(this.#holds);
    const ids = [...rows.slice(at + 1), ...rows.slice(0, Math.max(at, 0))].map((row) => row.id);
    return ids.filter((id) => this.#all || !Object.hasOwn(this.queue.open, id));
  }

  #row(row) {
    const count = row.ids?.length ?? 1;
    const watcher = Object.hasOwn(this.queue.open, row.id) && this.queue.open[row.id];
    const facts = joined(row.operator, row.rig, `${row.duration_s.toFixed(0)} s`, row.id.slice(-8));
    return make(
      "button.row",
      { onclick: () => this.open(row.id), ariaCurrent: this.#holds(row), dataset: { id: row.id } },
      make("b", count > 1 ? joined(`${count} episodes`, row.rig) : row.title || "No task"),
      count === 1 && make("span.dim", facts),
      row.faults.length > 0 &&
        make(`span.${row.verdict === "fail" ? "bad" : "warn"}`, row.faults[0]),
      this.#found &&
        make(`span.${row.state[0] === "usable" ? "good" : "dim"}`, joined(...row.state)),
      watcher && make("span.info", `${watcher} has it open`),
    );
  }

  #draw() {
    const { rows, total } = this.#found ?? this.queue;
    const { counts, episodes, damaged } = this.queue;
    const waiting = Object.values(counts).reduce((a, b) => a + b, 0);
    Object.assign($("show-queue"), { textContent: `Queue ${waiting}`, ariaPressed: !this.#all });
    Object.assign($("show-all"), { textContent: `All ${episodes}`, ariaPressed: this.#all });
    const more = () => this.show(this.#all, this.#limit + 5 * PAGE_ROWS);
    fill(
      $("rows"),
      damaged.length > 0 &&
        make(
          "details.bad",
          make("summary", `${damaged.length} cannot be read`),
          damaged.map((it) => make("p", it)),
        ),
      this.#found && make("h3", "Newest first", make("span", total)),
      rows.map((row, place) => [
        row.why !== rows[place - 1]?.why &&
          make("h3", HEADINGS[row.why], make("span", counts[row.why])),
        this.#row(row),
      ]),
      rows.length < total && make("button.row", { onclick: more }, `${total - rows.length} more…`),
    );
  }
}
