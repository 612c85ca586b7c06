// Joints, grippers and other numbers against time, with their values at the cursor.

import { episodePath, get } from "./session.js";
import { $, fill, make, setText } from "./shared/dom.js";

// prettier-ignore
const COLOURS = ["#6cb2ff", "#ffb454", "#6fd08c", "#ff8fa3", "#c4a3ff", "#5fd7d7", "#e3dc7a", "#c9d1dc"];
const MARGIN_PX = 6;
const BLOCK_STEPS = 300;

/** Gives four or five digits, which fit the legend. */
function short(value) {
  if (value === null) return "none";
  const digits = Math.abs(value).toFixed(0).length;
  return digits > 5 ? value.toExponential(1) : value.toFixed(Math.max(0, 4 - digits));
}

function trace(pen, curve, values, x, y) {
  let [down, gap] = [false, 0];
  pen.beginPath();
  curve.t_s.forEach((t_s, place) => {
    for (; curve.gaps_s[gap]?.[1] <= t_s; gap++) down = false;
    const value = values[place];
    if (down && curve.held) pen.lineTo(x(t_s), y(values[place - 1]));
    if (value !== null) pen[down ? "lineTo" : "moveTo"](x(t_s), y(value));
    down = value !== null;
  });
  if (down && curve.held) pen.lineTo(pen.canvas.width, y(values.at(-1)));
  pen.stroke();
}

function paint(canvas, lines, [low, high], duration_s) {
  const { clientWidth, clientHeight } = canvas;
  canvas.width = clientWidth * devicePixelRatio;
  canvas.height = clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (t_s) => (t_s / duration_s) * clientWidth;
  const y = (value) =>
    MARGIN_PX + (high > low ? (high - value) / (high - low) : 0.5) * (clientHeight - 2 * MARGIN_PX);
  for (const { curve, values, colour, commanded } of lines) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: commanded ? 1 : 1.5, lineJoin: "round" });
    pen.setLineDash(commanded ? [3, 3] : []);
    trace(pen, curve, values, x, y);
  }
}

export class Plots {
  #id;
  #lines = [];
  #blocks = new Map();
  #painters = new WeakMap();
  #resizes = new ResizeObserver((changes) => {
    for (const { target } of changes) this.#painters.get(target)();
  });

  async load(id, duration_s) {
    [this.#id, this.#blocks] = [id, new Map()];
    this.#draw({});
    if (!id) return;
    const answer = await get(episodePath(id, "plots")).catch((error) => ({
      errors: [error.message],
    }));
    if (this.#id === id) this.#draw(answer, duration_s);
  }

  #draw({ plots = [], curves, errors = [] }, duration_s) {
    this.#resizes.disconnect();
    this.#lines = [];
    fill(
      $("plots"),
      errors.map((error) => make("p.bad", error)),
      plots.map((plot) => this.#plot(plot, curves, duration_s)),
    );
  }

  #plot(plot, curves, duration_s) {
    const names = [...new Set(plot.lines.map((line) => line.name))];
    const colour = (name) => COLOURS[names.indexOf(name)];
    const lines = plot.lines.map((line) => {
      const curve = curves[line.stream];
      const output = make(line.commanded ? "i" : "span", { title: line.stream });
      return {
        ...line,
        curve,
        values: curve.values[line.column],
        colour: colour(line.name),
        output,
      };
    });
    this.#lines.push(...lines);
    const numbers = lines.flatMap((line) => line.values).filter((value) => value !== null);
    const range = [Math.min, Math.max].map((pick) =>
      numbers.reduce((a, b) => pick(a, b), numbers[0] ?? 0),
    );
    const canvas = make("canvas");
    this.#painters.set(canvas, () => paint(canvas, lines, range, duration_s));
    this.#resizes.observe(canvas);
    const unit = plot.unit === "unknown" ? "" : plot.unit;
    const [low, high] = range.map((value) => make("span", `${short(value)} ${unit}`));
    const entry = (name) =>
      make(
        "p.joint",
        { style: { color: colour(name) } },
        make("b", { title: name }, name),
        lines.filter((line) => line.name === name).map((line) => line.output),
      );
    const commanded = lines.some((line) => line.commanded);
    const key = commanded && make("i.dim", { title: "Commands are dashed" }, "command");
    return make(
      `div.plot.${plot.gripper ? "gripper" : "joints"}`,
      make(
        "div.legend",
        make("p", make("b", { title: plot.title }, plot.title), key),
        names.map(entry),
      ),
      canvas,
      make("div.axis", high, low),
    );
  }

  /** The values are the step's own, fetched by blocks, since a long curve is thinned. */
  showValues(step) {
    if (!this.#lines.length) return;
    const [first, blocks] = [step - (step % BLOCK_STEPS), this.#blocks];
    if (!blocks.has(first)) {
      blocks.set(first, {});
      get(episodePath(this.#id, "values"), { first, count: BLOCK_STEPS }).then(
        (values) => blocks.set(first, values),
        () => {}, // they stay blank, and the page says that the server is away
      );
    }
    for (const { stream, column, output } of this.#lines) {
      setText(output, short(blocks.get(first)[stream]?.[column][step - first] ?? null));
    }
  }
}
