// What the operator reads from two metres away. All of it is the daemon's status.

import { typedFor } from "./instruction.js";
import { $, joined, make, redraw, setText } from "./shared/dom.js";

const SOON_MINUTES = 10;
const ROOM_CHARS = 90;
const LEAST_SCALE = 0.78;
const TONES = {
  pass: "good",
  review: "warn",
  warning: "warn",
  warn: "warn",
  fail: "bad",
  fault: "bad",
};

export const toned = (tone, ...children) => make(`p.${TONES[tone] ?? "dim"}`, children);
const advice = ({ text, remedy }) => [make("b", text), remedy && make("span", ` → ${remedy}`)];

function showTask(status) {
  const { take, series, comparison, recent, usable_today } = status ?? {};
  const isTimed = series && !series.over;
  // A take may have been started with an instruction of its own, and so may a series.
  const model = take ?? (isTimed && series.started > 0 && recent.at(-1));
  const task = !model || model.task === status.task?.id ? status?.task : null;
  const typed = status && !take && typedFor(status);
  const instruction = task?.instruction || model?.task || typed || "No task";
  const scene = task?.prompt ? `${take ? "Scene" : "Next scene"}: ${task.prompt}` : "";
  setText($("instruction"), status ? instruction : "");
  setText($("scene"), typed ? "Only for takes that this page starts" : scene);
  const length = $("task").textContent.length; // a long text must leave room for the pictures
  $("task").style.setProperty("--scale", Math.max(LEAST_SCALE, Math.min(1, ROOM_CHARS / length)));
  let count = task ? [task.usable, task.target, "usable"] : [usable_today, null, "usable today"];
  if (isTimed) count = [series.done, series.takes, "timed takes"];
  if (comparison?.round) count = [comparison.round, comparison.rounds, "rounds at most"];
  const [done, target, what] = count;
  redraw(
    $("count"),
    count,
    () => status && [target ? `${done} / ${target}` : done, make("small", ` ${what}`)],
  );
  Object.assign($("toward"), { hidden: !target, max: target ?? 1, value: done ?? 0 });
}

function showBreak(block) {
  const minutes = Math.ceil(block?.seconds_to_break / 60);
  const due = block?.on_break ? "on break" : "break due";
  setText($("break"), block ? (minutes > 0 ? `break in ${minutes} min` : due) : "");
  $("break").className = minutes > SOON_MINUTES ? "dim" : "warn";
}

function verdictLine(take) {
  if (!take) return null;
  if (take.isSaving) return toned(null, "Last take: no verdict yet");
  const flags = ["discarded", "interrupted"].filter((flag) => take[flag]);
  const causes = take.findings.filter(({ severity }) => severity === take.verdict);
  const more = causes.length > 1 && make("span.dim", ` (and ${causes.length - 1} more)`);
  const facts = joined(take.outcome, ...flags, `${take.duration_s.toFixed(1)} s`);
  return toned(
    take.discarded ? null : take.verdict,
    make("b", `Last take: ${take.verdict?.toUpperCase() ?? "not judged"}`),
    make("span", ` · ${facts}`),
    causes.length > 0 && [make("span", " · "), advice(causes[0]), more],
  );
}

/** `view` has the `word` and the `timer`, and the `status` or else the reason of its `absence`. */
export function showOperatorView({ word, timer, status, absence }, last) {
  $("headline").dataset.word = word;
  setText($("word"), word);
  setText($("timer"), timer);
  document.title = joined(word, status?.rig, "rig live");
  showTask(status);
  showBreak(status?.block);
  redraw($("verdict"), (!status?.take && last) || null, verdictLine);
  const alerts = status?.alerts.filter((alert) => !alert.of_last_take) ?? [
    { severity: "fault", text: absence },
  ];
  redraw($("alerts"), alerts, () => alerts.map((alert) => toned(alert.severity, advice(alert))));
}
