// Joints, grippers and other numbers against time. Commands are dashed.

import { $, fill, make } from "./dom.js";

const COLOURS = [
  "#6cb2ff",
  "#ffb454",
  "#6fd08c",
  "#ff8fa3",
  "#c4a3ff",
  "#5fd7d7",
  "#e3dc7a",
  "#c9d1dc",
];
const MARGIN_PX = 6;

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
  [canvas.width, canvas.height] = [clientWidth, clientHeight].map((it) => it * devicePixelRatio);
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

const painters = new WeakMap();
const resizes = new ResizeObserver((changes) => changes.forEach((it) => painters.get(it.target)()));

function plot(panel, curves, duration_s) {
  const names = [...new Set(panel.lines.map((it) => it.name))];
  const colour = (name) => COLOURS[names.indexOf(name) % COLOURS.length];
  const lines = panel.lines.map((it) => {
    const curve = curves[it.stream];
    return { ...it, curve, values: curve.values[it.column], colour: colour(it.name) };
  });
  const numbers = lines.flatMap((it) => it.values).filter((it) => it !== null);
  const range = [Math.min, Math.max].map((pick) =>
    numbers.reduce((a, b) => pick(a, b), numbers[0] ?? 0),
  );
  const canvas = make("canvas");
  painters.set(canvas, () => paint(canvas, lines, range, duration_s));
  resizes.observe(canvas);
  const [low, high] = range.map((it) => make("span", `${+it.toPrecision(3)}`));
  return make(
    `div.plot.${panel.gripper ? "gripper" : "joints"}`,
    make(
      "p.legend",
      make("b", panel.title),
      panel.unit && make("span.dim", panel.unit === "unknown" ? "unit unknown" : panel.unit),
      names.map((name) => make("span", { style: { color: colour(name) } }, name)),
      lines.some((it) => it.commanded) && make("span.dim", "dashed: command"),
    ),
    make("div.track", make("div.name.axis", high, low), canvas),
  );
}

export function drawPlots({ panels = [], curves, errors = [] }, duration_s) {
  resizes.disconnect();
  fill(
    $("plots"),
    errors.map((it) => make("p.legend.bad", it)),
    panels.map((it) => plot(it, curves, duration_s)),
  );
}
