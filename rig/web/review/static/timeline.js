// The lanes of findings, marks and phases, and the cursor that crosses them and the plots.

import { SPANS } from "./edits.js";
import { $, make, redraw, seconds } from "./shared/dom.js";

let duration_s = 1;

const percent = (t_s) => `${100 * Math.min(Math.max(t_s / duration_s, 0), 1)}%`;

function span(kind, start_s, stop_s, text) {
  const style = { left: percent(start_s), width: percent(stop_s - Math.max(start_s, 0)) };
  const title = `${seconds(start_s)}: ${text}`;
  return make(`div.span.${kind}`, { style, title, dataset: { at: start_s } }, text);
}

const lane = (name, spans) =>
  spans.length > 0 && make("div.track", make("span.name", name), make("div.lane", spans));

function ruler() {
  const gaps_s = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600];
  const gap_s = gaps_s.find((gap_s) => duration_s / gap_s <= 12) ?? 1800;
  return Array.from({ length: Math.ceil((0.97 * duration_s) / gap_s) }, (_, place) =>
    make("span.tick", { style: { left: percent(place * gap_s) } }, +(place * gap_s).toFixed(1)),
  );
}

/** Returns where a finding lies: each place of scattered losses, or else its one span. */
function placesOf({ cause, streams, start_s, end_s }, losses_s) {
  const losses = cause.startsWith("lost") ? streams.flatMap((name) => losses_s[name] ?? []) : [];
  return losses.length ? losses : [[start_s, end_s]];
}

/** Returns where each finding and mark begins, in order. */
export function momentsOf({ findings, marks }, losses_s) {
  const places = findings.flatMap((finding) => placesOf(finding, losses_s));
  const moments_s = [
    ...places.map(([start_s]) => start_s),
    ...marks.flatMap(({ t_s }) => t_s ?? []),
  ];
  return moments_s.sort((a, b) => a - b);
}

/** Findings that overlap get a lane each. */
function stacked(findings) {
  const lanes = [];
  for (const finding of findings.toSorted((a, b) => a.start_s - b.start_s)) {
    const free = lanes.find((taken) => taken.at(-1).end_s < finding.start_s);
    if (free) free.push(finding);
    else lanes.push([finding]);
  }
  return lanes;
}

function lanes(episode, losses_s, halfMarked) {
  const { findings, marks, phases, phase_names } = episode;
  const spansOf = (finding) =>
    placesOf(finding, losses_s).map((place) => span(finding.severity, ...place, finding.text));
  const mark = ({ t_s, text }) => span("mark", t_s, t_s, text);
  const inOwnLanes = [...phase_names, "intervention", "intervention_end"];
  const timed = marks.filter(({ t_s, text }) => t_s !== null && !inOwnLanes.includes(text));
  const phase = ({ start_s, name }, place) =>
    span("phase", start_s, phases[place + 1]?.start_s ?? duration_s, name);
  const spanLane = ([kind, { noun, key }]) => {
    const spans = episode[kind].map(({ start_s, stop_s }) =>
      span(noun, start_s, stop_s, start_s < stop_s ? noun : `${noun} without an end`),
    );
    if (halfMarked?.kind === kind)
      spans.push(mark({ t_s: halfMarked.start_s, text: `${key} again where it ends` }));
    return lane(kind, spans);
  };
  return [
    lane("seconds", ruler()),
    stacked(findings).map((apart, place) => lane(place ? "" : "findings", apart.flatMap(spansOf))),
    lane("marks", timed.map(mark)),
    lane("phases", phases.map(phase)),
    Object.entries(SPANS).map(spanLane),
  ];
}

export function drawLanes(episode, losses_s, halfMarked) {
  duration_s = episode.duration_s || 1;
  redraw($("lanes"), [episode, halfMarked], () => lanes(episode, losses_s, halfMarked));
  $("cut-before").style.width = percent(episode.trim.start_s);
  $("cut-after").style.width = percent(episode.duration_s - episode.trim.stop_s);
}

export function moveCursor(t_s) {
  $("cursor").style.left = percent(t_s);
}

/** A click or a drag seeks. On a finding or a mark, a click goes to its beginning. */
export function onSeek(seek) {
  const under = (event) => {
    const { left, width } = $("lanes").querySelector(".lane").getBoundingClientRect();
    return ((event.clientX - left) / width) * duration_s;
  };
  $("tracks").onpointerdown = (event) => {
    if (event.button || !event.target.closest(".lane, canvas")) return;
    if (event.target.dataset.at) return seek(Number(event.target.dataset.at));
    $("tracks").setPointerCapture(event.pointerId);
    seek(under(event));
  };
  $("tracks").onpointermove = (event) => {
    if ($("tracks").hasPointerCapture(event.pointerId)) seek(under(event));
  };
}
