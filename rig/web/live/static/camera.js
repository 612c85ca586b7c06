// The controls of the camera that fills the stage.

import { post } from "./shared/api.js";
import { $, fill, make } from "./shared/dom.js";
import { tell, warn } from "./shared/toasts.js";

const SLOW_MS = 120_000;
const ROTATIONS = [0, 90, 180, 270];
const SLIDER_STEPS = 1000;
const WIDE_RANGE = 1000;

/** A slider over several decades, as an exposure's, moves by ratios. */
function scale([low, high, step], isLogarithmic) {
  const [forth, back] = isLogarithmic ? [Math.log, Math.exp] : [Number, Number];
  const [from, span] = [forth(low), forth(high) - forth(low)];
  const snapped = (value) =>
    low + step * Math.min(Math.round((value - low) / step), Math.floor((high - low) / step));
  return {
    place: (value) => (SLIDER_STEPS * (forth(value) - from)) / span,
    value: (place) => snapped(back(from + (span * place) / SLIDER_STEPS)),
  };
}

export class CameraPanel {
  #onClose;
  #device = null;
  #basis = "";
  #fields = make("fieldset");
  #previewed = null;
  #last = Promise.resolve();

  constructor(onClose) {
    this.#onClose = onClose;
  }

  /** Reads the controls anew when the camera, or its driver, is another. */
  follow(tile, status) {
    this.#device = tile?.device ?? null;
    this.#fields.disabled = !status || Boolean(status.take);
    $("camera").hidden = !tile;
    const basis = JSON.stringify(
      tile && [tile.name, status?.streams[tile.name]?.up, status?.processes.drivers[tile.device]],
    );
    if (basis === this.#basis) return;
    this.#basis = basis;
    if (!tile) return;
    const close = make("button", { onclick: this.#onClose }, make("kbd", "Esc"), " All cameras");
    fill(this.#fields);
    fill($("camera"), make("h3", tile.device, close), this.#fields);
    if (status) this.#change({}, ({ message }) => fill(this.#fields, make("p.dim", message)));
  }

  /** Changes go out one after the other, so the last one stays in force. */
  #change(change, onError = ({ message }) => (warn(message), this.#change({}, () => {}))) {
    const device = this.#device;
    this.#last = this.#last.then(async () => {
      $("camera").ariaBusy = true;
      try {
        const settings = await post("camera", { device, ...change }, {}, SLOW_MS);
        if (device === this.#device) this.#show(settings);
        if (change.save || "rotation" in change)
          tell(`The settings of ${device} are saved in the config.`);
      } catch (error) {
        if (device === this.#device || change.save) onError(error);
      } finally {
        $("camera").ariaBusy = false;
      }
    });
  }

  /** Lets the picture follow a slider. The panel is drawn anew only once that is let go. */
  #preview(name, value) {
    const change = { device: this.#device, controls: { [name]: value } };
    this.#previewed = change;
    this.#last = this.#last.then(
      () => change === this.#previewed && post("camera", change).catch(() => {}),
    );
  }

  #show({ controls, unsaved, rotation }) {
    const rows = Object.entries(controls).map(([name, control]) => this.#row(name, control));
    const turn = (degrees) =>
      make(
        "button",
        { ariaPressed: degrees === rotation, onclick: () => this.#change({ rotation: degrees }) },
        `${degrees}°`,
      );
    const save = { disabled: !unsaved.length, onclick: () => this.#change({ save: true }) };
    const focused = document.activeElement.ariaLabel;
    fill(
      this.#fields,
      rows.length ? rows : make("p.dim", "This camera has no controls that the rig can set."),
      rotation !== null &&
        make("div.choice", { role: "group", ariaLabel: "Rotation" }, ROTATIONS.map(turn)),
      rows.length > 0 &&
        make(
          "div.choice",
          make("button.primary", save, unsaved.length ? "Save to the config" : "Saved"),
        ),
    );
    [...this.#fields.querySelectorAll("input")]
      .find(({ ariaLabel }) => ariaLabel === focused)
      ?.focus();
  }

  #row(name, { setting, value, unit, range, choices }) {
    const words = name.replaceAll("_", " ");
    const set = (to) => this.#change({ controls: { [name]: to } });
    const choice = (to) =>
      make("button", { ariaPressed: to === setting, onclick: () => set(to) }, to);
    const caption = make("span", words, unit && make("span.dim", ` ${unit}`));
    const row = { role: "group", ariaLabel: words };
    if (!range)
      return make(
        "div.choice",
        row,
        make("span", "mains", make("span.dim", ` ${unit}`)),
        choices.map(choice),
      );
    const [min, max, step] = range;
    const slide = scale(range, name === "exposure" && min > 0 && max - min > WIDE_RANGE);
    const number = make("input", {
      type: "number",
      min,
      max,
      step,
      value: value ?? "",
      placeholder: "auto",
      ariaLabel: `${words} value`,
    });
    const slider = make("input", {
      type: "range",
      max: SLIDER_STEPS,
      value: slide.place(value ?? min),
      ariaLabel: `${words} slider`,
    });
    number.onchange = () => number.value && set(Math.round(number.value));
    slider.oninput = () => this.#preview(name, (number.value = slide.value(slider.value)));
    slider.onchange = () => set(slide.value(slider.value));
    const lock = make(
      "button",
      { disabled: setting !== "auto", onclick: () => set("lock") },
      "lock",
    );
    return make(
      "div.control",
      row,
      make("label", caption, number),
      slider,
      choices.length > 0 && [choices.map(choice), lock],
    );
  }
}
