// What is known and said of the episode. The buttons above it never move.

import { SPANS, episodes, inWords, percent, reasonTitle } from "./edits.js";
import { $, joined, make, redraw, setText, when } from "./shared/dom.js";

const section = (title, children) =>
  children.length > 0 && make("section", make("h3", title), children);

function state({ blind, unusable, review, reason, verdict }) {
  if (blind) {
    const why = "Other reviewers' labels and the operator's outcome are withheld until you decide.";
    return make("div.box.info", { id: "state" }, make("b", "Blind review"), make("span", why));
  }
  const decision = review ? inWords({ kind: "review", value: review, reason }) : "not reviewed";
  return make(
    `div.box.${unusable.length ? "bad" : "good"}`,
    { id: "state" },
    make("b", unusable.length ? "Not usable" : "Usable"),
    make(
      "span",
      unusable.length
        ? joined(...unusable, review === "accept" && decision, reason && reasonTitle(reason))
        : joined(decision, `verdict ${verdict ?? "not checked"}`),
    ),
  );
}

function predicted({ prediction: { outcome, probability, abstained }, doubted }) {
  const chance = probability !== 0.5 && `${percent(probability)} likely a success`;
  const words = `Classifier: ${joined(outcome ?? abstained, chance)}.`;
  return doubted ? make("small.warn", `${words} Give the outcome: S or F.`) : make("small", words);
}

function notes(episode) {
  const { outcome, claimed_outcome, unusable_if_accepted: lasting } = episode;
  const isFaulty = episode.interrupted || episode.verdict === "fail";
  const ifAccepted = lasting.length
    ? `Even if accepted, it stays out of exports: ${joined(...lasting)}.`
    : isFaulty && "Accepting puts it in exports, despite its fault.";
  return [
    claimed_outcome &&
      claimed_outcome !== outcome &&
      make("small", `The operator said ${claimed_outcome}.`),
    episode.prediction && predicted(episode),
    !episode.review && !episode.blind && ifAccepted && make("small.warn", ifAccepted),
    !episode.verdict && make("small", "`rig check --save` runs the checks on it."),
  ];
}

function conflict(kind, rivals, commands) {
  return make(
    "div.box.warn.conflict",
    make("b", `Conflict over the ${kind === "review" ? "decision" : kind}`),
    rivals.map((label) =>
      make(
        "button",
        { onclick: () => commands.settle(label), dataset: { kind: "settle" } },
        `${label.by ?? "rig"}: ${inWords(label.edit)}`,
      ),
    ),
    make("span", "Choose one, or label it anew."),
  );
}

function group(id, ids) {
  const button = (dataset, key, text) => make("button", { dataset }, make("kbd", key), ` ${text}`);
  return make(
    "div.box.warn",
    make("b", `${episodes(ids.length)} with this cause`),
    make(
      "div.choice",
      button({ key: "shift+a", kind: "review" }, "⇧A", "Accept all"),
      button({ key: "shift+r", kind: "review" }, "⇧R", "Reject all"),
    ),
    button({ key: "n" }, "N", `See the next (this is ${ids.indexOf(id) + 1})`),
  );
}

function finding({ severity = "review", text, remedy, start_s, end_s }, player) {
  const timed = start_s !== undefined;
  return make(
    `button.finding.${severity}`,
    { onclick: () => timed && player.seek(start_s) },
    make("span", text),
    make("small", joined(timed && `${start_s.toFixed(1)}–${end_s.toFixed(1)} s`, remedy)),
  );
}

function historyLine(label, commands) {
  const byline = joined(label.by, when(label.written_ms), label.together && "with its group");
  return make(
    `li.${label.undone ? "undone" : "live"}`,
    make("span", inWords(label.edit), make("small", byline)),
    label.undoable &&
      make("button", { onclick: () => commands.undo(label) }, label.together ? "Undo all" : "Undo"),
  );
}

function details(episode, groupIds, { commands, player }) {
  const interruption = episode.interrupted && {
    text: `interrupted: ${episode.interrupted}`,
    severity: "fail",
  };
  const findings = [interruption, ...episode.flags, ...episode.findings].filter(Boolean);
  const history = episode.history.toReversed().map((label) => historyLine(label, commands));
  return [
    Object.entries(episode.conflicts).map(([kind, rivals]) => conflict(kind, rivals, commands)),
    make("section", state(episode), notes(episode)),
    groupIds.length > 0 && group(episode.id, groupIds),
    section(
      "Findings",
      findings.map((found) => finding(found, player)),
    ),
    history.length > 0 && section("Labels", [make("ul", { id: "history" }, history)]),
  ];
}

function drawHeader(episode) {
  const remarks = episode.marks.filter(({ t_s }) => t_s === null);
  setText($("instruction"), episode.instruction || "No instruction");
  const facts = joined(
    ...[episode.operator, episode.rig, episode.start_ms && when(episode.start_ms)],
    ...[episode.origin !== "live" && episode.origin, episode.dataset, episode.scene],
    ...Object.entries(episode.tags).map((tag) => tag.join("=")),
    ...remarks.map(({ text }) => `marked “${text}”`),
    episode.id,
  );
  setText($("facts"), facts);
  $("facts").title = episode.path;
}

export function drawPanel(review) {
  const { episode } = review;
  const groupIds = Object.keys(review.group);
  if (episode) drawHeader(episode);
  redraw($("details"), [episode, groupIds], () => episode && details(episode, groupIds, review));
  for (const button of document.querySelectorAll("[data-kind]")) {
    const { kind, value } = button.dataset;
    button.disabled = !episode || Boolean(review.bar(kind));
    if (value) button.ariaPressed = `${episode?.[kind]}` === value;
  }
  for (const [kind, { noun }] of Object.entries(SPANS))
    $(noun).ariaPressed = review.halfMarked?.kind === kind;
}
