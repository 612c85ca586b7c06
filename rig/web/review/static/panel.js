// What is known and said of the episode, and a button for each key.

import { session } from "./api.js";
import { $, fill, joined, make, seconds, when } from "./dom.js";

const percent = (share) => `${Math.round(100 * share)}%`;
const reasonOf = (key) => session.rubric[key]?.title ?? key;
const spanOf = (it) => `${it.start_s.toFixed(2)} to ${seconds(it.stop_s)}`;

export function inWords({ kind, value, reason }) {
  const words = {
    review: () => (value === "accept" ? "accepted" : joined("rejected", reasonOf(reason))),
    outcome: () => `outcome ${value}`,
    grade: () => `grade ${percent(value)}`,
    instruction: () => `instruction “${value}”`,
    trim: () => `keep ${spanOf(value)}`,
    phases: () =>
      `phases: ${value.map((it) => `${it.name} ${seconds(it.start_s)}`).join(", ") || "none"}`,
    recoveries: () => `recoveries: ${value.map(spanOf).join(", ") || "none"}`,
    discarded: () => (value ? "discarded" : "restored"),
    flag: () => `flagged: ${value.text}`,
  };
  return words[kind]?.() ?? kind;
}

function key(name, text, pressed = null, kind = "plain") {
  const shown = name.length > 1 ? `⇧${name.at(-1)}` : name;
  const properties = { dataset: { key: name }, ariaPressed: pressed };
  return make(`button.${kind}`, properties, make("kbd", shown.toUpperCase()), text);
}

const section = (title, ...children) => make("section", make("h3", title), children);

function state(sheet) {
  if (sheet.blind) {
    const why = "Other reviewers' labels and the operator's outcome are withheld until you decide.";
    return make("div.box.info", { id: "state" }, make("b", "Blind review"), make("span", why));
  }
  const withReason = (fault) =>
    sheet.reason && fault.startsWith("rejected") ? `rejected: ${reasonOf(sheet.reason)}` : fault;
  const usable = !sheet.unusable.length;
  const why = usable
    ? joined(
        sheet.review ? "accepted" : "not reviewed",
        `verdict ${sheet.verdict ?? "not checked"}`,
      )
    : joined(...sheet.unusable.map(withReason));
  const title = make("b", usable ? "Usable" : "Not usable");
  return make(`div.box.${usable ? "good" : "bad"}`, { id: "state" }, title, make("span", why));
}

function conflict(kind, rivals, commands) {
  return make(
    "div.box.warn.conflict",
    make("b", `Conflict over the ${kind === "review" ? "decision" : kind}`),
    rivals.map((it) =>
      make("button", { onclick: () => commands.settle(it) }, `${it.by ?? "rig"}: ${inWords(it)}`),
    ),
    make("span", "Choose one, or label it anew."),
  );
}

function group(sheet, ids) {
  return make(
    "div.box.warn",
    make("b", `${ids.length} episodes with this cause`),
    make("div.choice", key("shift+a", "Accept all"), key("shift+r", "Reject all")),
    key("n", `See the next (this is ${ids.indexOf(sheet.id) + 1})`),
  );
}

function finding(it, commands) {
  const timed = "start_s" in it;
  return make(
    `button.finding.${it.severity ?? "review"}`,
    { onclick: () => timed && commands.seek(it.start_s) },
    make("span", it.text),
    make("small", joined(timed && `${it.start_s.toFixed(1)}–${it.end_s.toFixed(1)} s`, it.remedy)),
  );
}

function decision(sheet) {
  const spoilt = sheet.outcome === "failure" || sheet.interrupted || sheet.verdict === "fail";
  const corrected = sheet.claimed_outcome && sheet.claimed_outcome !== sheet.outcome;
  const is = (kind, value) => sheet[kind] === value;
  const grade = (it) =>
    make("button", { dataset: { key: it }, ariaPressed: is("grade", it / 4) }, percent(it / 4));
  return [
    section(
      "At the cursor",
      make("div.choice", key("i", "Trim start"), key("o", "Trim end")),
      make("div.choice", key("p", "Phase"), key("c", "Recovery"), key("x", "Clear")),
    ),
    section(
      "Outcome",
      make(
        "div.choice",
        key("s", "Success", is("outcome", "success")),
        key("f", "Failure", is("outcome", "failure")),
      ),
      corrected && make("small", `The operator said ${sheet.claimed_outcome}.`),
    ),
    section(
      ["Grade", make("kbd", "0 to 4")],
      make("div.choice.grades", [0, 1, 2, 3, 4].map(grade)),
    ),
    section(
      "Decision",
      make(
        "div.choice",
        key("a", "Accept", is("review", "accept"), "accept"),
        key("r", "Reject", is("review", "reject"), "reject"),
      ),
      spoilt &&
        !sheet.review &&
        make("small.warn", "Accepting puts it in exports, despite its fault."),
    ),
  ];
}

function history(sheet, commands) {
  const line = (it) =>
    make(
      `li.${it.undone ? "undone" : "live"}`,
      make(
        "span",
        inWords(it),
        make(
          "small",
          joined(it.by, when(it.written_ms), it.stance === "together" && "with its group"),
        ),
      ),
      !it.undone &&
        it.action &&
        it.by === session.reviewer &&
        make(
          "button",
          { onclick: () => commands.undo({ action: it.action, ids: [sheet.id] }) },
          "Undo",
        ),
    );
  return (
    sheet.history.length > 0 &&
    section("Labels", make("ul", { id: "history" }, sheet.history.toReversed().map(line)))
  );
}

export function drawPanel(sheet, groupIds, unseen, commands) {
  const interruption = sheet.interrupted && {
    text: `interrupted: ${sheet.interrupted}`,
    severity: "fail",
  };
  const findings = [interruption, ...sheet.flags, ...sheet.findings].filter(Boolean);
  const remarks = sheet.marks.filter((it) => !("t_s" in it)).map((it) => `marked “${it.value}”`);
  const origin = sheet.origin !== "live" && sheet.origin;
  $("instruction").textContent = sheet.instruction || "No instruction";
  $("facts").textContent = joined(
    ...[sheet.operator, sheet.rig, sheet.start_ms > 0 && when(sheet.start_ms), origin],
    ...[sheet.scene, ...remarks, sheet.id],
  );
  $("facts").title = sheet.path;
  fill(
    $("panel"),
    state(sheet),
    Object.entries(sheet.conflicts).map(([kind, rivals]) => conflict(kind, rivals, commands)),
    decision(sheet),
    groupIds.length > 1 && group(sheet, groupIds),
    findings.length > 0 &&
      section(
        "Findings",
        findings.map((it) => finding(it, commands)),
      ),
    history(sheet, commands),
  );
  $("panel").querySelector(".accept").disabled = unseen;
}
