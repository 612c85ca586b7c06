// Each joint's state beside its command, as numbers and as marks on its range.

import { isStale } from "./feed.js";
import { $, fill, make, setText } from "./shared/dom.js";

const short = (name) => name.replace(/\.pos$/, ""); // as LeRobot's names end
const plain = (name) => short(name).toLowerCase();
const figure = (value, largest) => value.toFixed(largest < 10 ? 3 : largest < 1000 ? 1 : 0);
const unitOf = ({ unit }, column) => (Array.isArray(unit) ? unit[column] : unit);

/** Finds a state's column in its command: by name, or by place if no names agree. */
function columnIn(command, state, column) {
  const names = command.names.map(plain);
  const isNamed = state.names.some((name) => names.includes(plain(name)));
  if (isNamed) return names.indexOf(plain(state.names[column]));
  return names.length === state.names.length ? column : -1;
}

/** One value of one stream. `range` is its limits, or else what has been seen. */
function cell(tone, stream, spec, column, range) {
  return { stream, spec, column, range, text: make(`span.${tone}`, "-"), mark: make(`i.${tone}`) };
}

export class Joints {
  #cells = [];
  #captured_ms = {};

  get wanted() {
    return $("joints").checkVisibility()
      ? [...new Set(this.#cells.map(({ stream }) => stream))]
      : [];
  }

  setSpecs(specs) {
    this.#cells = [];
    const streams = Object.entries(specs);
    const groups = streams.flatMap(([name, spec]) => {
      const command = streams.find(
        ([, other]) => other.role === "command" && other.drives === name,
      );
      const isJoints = ["joints", "gripper"].includes(spec.kind) && !spec.drives;
      if (!command && !isJoints) return [];
      const heads = [
        make("b", name),
        make("span", spec.role),
        make("span.info", command && "command"),
      ];
      return [
        make("div.joint.dim", heads),
        spec.names.map((_, column) => this.#row([name, spec], command, column)),
      ];
    });
    fill($("joints"), groups);
  }

  #row([stream, spec], command, column) {
    const name = spec.names[column];
    const range = [...(spec.limits[name] ?? spec.urdf_limits[name] ?? [Infinity, -Infinity])];
    const cells = [cell("state", stream, spec, column, range)];
    const sent = command ? columnIn(command[1], spec, column) : -1;
    if (sent >= 0) {
      const isAlike = unitOf(command[1], sent) === unitOf(spec, column);
      cells.push(cell("info", ...command, sent, isAlike ? range : [Infinity, -Infinity]));
    }
    this.#cells.push(...cells);
    const label = make("span", short(name), make("span.dim", ` ${unitOf(spec, column)}`));
    return make(
      "div.joint",
      { dataset: { joint: `${stream}/${name}` } },
      label,
      cells.map(({ text }) => text),
      cells.map(({ mark }) => mark),
    );
  }

  show(numbers) {
    for (const { stream, captured_ms, values } of numbers) {
      this.#captured_ms[stream] = captured_ms;
      for (const { column, range, text, mark } of this.#cells.filter(
        (cell) => cell.stream === stream,
      )) {
        const value = values[column];
        if (value === null) {
          setText(text, "NaN");
          continue;
        }
        [range[0], range[1]] = [Math.min(range[0], value), Math.max(range[1], value)];
        setText(text, figure(value, Math.max(-range[0], range[1])));
        const share = range[1] > range[0] ? (value - range[0]) / (range[1] - range[0]) : 0.5;
        mark.style.setProperty("--place", `${Math.round(100 * share)}%`);
      }
    }
  }

  /** A stream of events holds its last value for as long as the rig runs. */
  judge(isRunning) {
    for (const { stream, spec, text, mark } of this.#cells) {
      const isOld = spec.rate_hz
        ? isStale(this.#captured_ms[stream] ?? -Infinity, spec)
        : !isRunning;
      for (const element of [text, mark]) element.classList.toggle("stale", isOld);
    }
  }
}
