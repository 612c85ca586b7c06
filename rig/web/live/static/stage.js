// The cameras' tiles: which are shown, and how they share the room.

import { $, fill } from "./shared/dom.js";
import { Tile } from "./tile.js";

const CAPTION_PX = 22;

export class Stage {
  tiles = [];
  /** The one tile that fills the stage, if any. */
  focused = null;
  /** The only tiles to show while a take is replayed. */
  replaying = null;
  zoomed = false;
  highlights = false;
  depth = localStorage.depth !== "false";
  onChange = () => {};

  constructor() {
    new ResizeObserver(() => this.#arrange()).observe($("stage"));
  }

  get colours() {
    return this.tiles.filter(({ spec }) => spec.kind === "color");
  }

  get listed() {
    return this.depth || !this.colours.length ? this.tiles : this.colours;
  }

  get shown() {
    return this.replaying ?? (this.focused ? [this.focused] : this.listed);
  }

  /** The streams whose pictures are needed now. */
  get wanted() {
    return this.replaying ? [] : this.shown.map(({ name }) => name);
  }

  setSpecs(specs) {
    const old = new Map(this.tiles.map((tile) => [JSON.stringify([tile.name, tile.spec]), tile]));
    const choose = (tile) => this.replaying || this.focus(tile === this.focused ? null : tile);
    this.tiles = ["color", "depth"].flatMap((kind) =>
      Object.entries(specs)
        .filter(([, spec]) => spec.kind === kind)
        .map((pair) => old.get(JSON.stringify(pair)) ?? new Tile(...pair, choose)),
    );
    fill(
      $("stage"),
      this.tiles.map(({ element }) => element),
    );
    this.focus(this.tiles.find(({ name }) => name === this.focused?.name) ?? null);
  }

  showPicture(picture, bitmap) {
    const tile = this.tiles.find(({ name }) => name === picture.stream);
    if (tile) tile.show(picture, bitmap);
    else bitmap.close();
  }

  judge(alerts) {
    const faults = alerts.filter((alert) => alert.severity === "fault" && !alert.of_last_take);
    for (const tile of this.shown)
      tile.judge(faults.filter(({ streams }) => streams.includes(tile.name)));
  }

  focus(tile) {
    this.focused = tile;
    this.update();
  }

  toggle(option) {
    this[option] = !this[option];
    localStorage.depth = this.depth;
    if (!this.listed.includes(this.focused)) this.focused = null;
    this.update();
  }

  update() {
    for (const tile of this.tiles) {
      tile.element.hidden = !this.shown.includes(tile);
      tile.element.classList.toggle("focused", this.shown.length === 1);
    }
    this.#arrange();
    $("zoom").ariaPressed = this.zoomed;
    $("highlights").ariaPressed = this.highlights;
    $("depth").disabled = this.colours.length === this.tiles.length;
    $("depth").ariaPressed = this.depth && !$("depth").disabled;
    this.onChange();
  }

  /** Takes the number of columns that gives the pictures the most area. */
  #arrange() {
    const [{ clientWidth, clientHeight }, shown] = [$("stage"), this.shown];
    const area = (columns) => {
      const room_px = Math.max(0, clientHeight / Math.ceil(shown.length / columns) - CAPTION_PX);
      const fitted = ({ spec: { width, height } }) =>
        width * height * Math.min(clientWidth / columns / width, room_px / height) ** 2;
      return shown.reduce((sum, tile) => sum + fitted(tile), 0);
    };
    const best = shown.reduce(
      (columns, _, place) => (area(place + 1) > area(columns) ? place + 1 : columns),
      1,
    );
    $("stage").style.gridTemplateColumns = `repeat(${best}, minmax(0, 1fr))`;
    for (const tile of shown) tile.zoom(this.zoomed);
  }
}
