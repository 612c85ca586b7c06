// The lanes of findings, marks and phases, and the cursor that crosses them and the plots.

import { $, fill, make, seconds } from "./dom.js";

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
  const gap_s = gaps_s.find((it) => duration_s / it <= 12) ?? 1800;
  return Array.from({ length: Math.ceil((0.97 * duration_s) / gap_s) }, (_, place) =>
    make("span.tick", { style: { left: percent(place * gap_s) } }, +(place * gap_s).toFixed(1)),
  );
}

/** Findings that overlap get a lane each. */
function stacked(findings) {
  const lanes = [];
  for (const it of findings.toSorted((a, b) => a.start_s - b.start_s)) {
    const free = lanes.find((taken) => taken.at(-1).end_s < it.start_s);
    if (free) free.push(it);
    else lanes.push([it]);
  }
  return lanes;
}

export function drawLanes(sheet, openRecovery_s) {
  duration_s = sheet.duration_s || 1;
  const marks = sheet.marks.filter((it) => "t_s" in it && !sheet.phase_names.includes(it.value));
  fill(
    $("lanes"),
    lane("seconds", ruler()),
    stacked(sheet.findings).map((findings, place) =>
      lane(
        place ? "" : "findings",
        findings.map((it) => span(it.severity, it.start_s, it.end_s, it.text)),
      ),
    ),
    lane(
      "marks",
      marks.map((it) => span("mark", it.t_s, it.t_s, it.value)),
    ),
    lane(
      "phases",
      sheet.phases.map((it) => span("phase", it.start_s, it.stop_s, it.name)),
    ),
    lane("recoveries", [
      ...sheet.recoveries.map((it) => span("recovery", it.start_s, it.stop_s, "recovery")),
      ...(openRecovery_s === null
        ? []
        : [span("mark", openRecovery_s, openRecovery_s, "C again where it ends")]),
    ]),
  );
  $("cut-before").style.width = percent(sheet.trim.start_s);
  $("cut-after").style.width = percent(sheet.duration_s - sheet.trim.stop_s);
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
