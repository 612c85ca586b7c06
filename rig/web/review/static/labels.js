// What the keys that label do.

import { SPANS, episodes, inWords } from "./edits.js";
import { get, session } from "./session.js";
import { ask, numbered } from "./shared/dialog.js";
import { make } from "./shared/dom.js";
import { complain, tell, warn } from "./shared/toasts.js";

const OUTCOMES = [
  { value: "success", title: "Success", key: "s" },
  { value: "failure", title: "Failure", key: "f" },
];

/** Resolves with a decision's edit, or with null if it is cancelled. */
async function askDecision(value, title) {
  if (value === "accept") return { kind: "review", value };
  const reasons = Object.entries(session.rubric).map(([value, title]) => ({ value, title }));
  const reason = await ask({ title, options: numbered(reasons) });
  return reason && { kind: "review", value, reason };
}

async function askInstruction(title, before) {
  const value = await ask({ title, field: { value: before, multiline: true }, confirm: "Save" });
  return value && value !== before ? { kind: "instruction", value } : null;
}

/** Labels all that the list shows, once the reviewer has seen how many that is. */
async function labelAll(labeller) {
  const { list, episode } = labeller.review;
  const all = `all ${episodes(list.count)} in this list`;
  const askEdit = await ask({
    title: `Label ${all}`,
    options: numbered([
      { title: "Accept", value: () => askDecision("accept") },
      { title: "Reject…", value: () => askDecision("reject", `Reject ${all}: why?`) },
      ...OUTCOMES.map(({ value }) => ({
        title: `Outcome ${value}`,
        value: () => ({ kind: "outcome", value }),
      })),
      { title: "Instruction…", value: () => askInstruction(`The instruction of ${all}`, "") },
    ]),
  });
  const edit = await askEdit?.();
  if (!edit) return;
  const counted = get("group", { ...list.query, kind: edit.kind, queued_only: !list.showsAll });
  const group = await Promise.race([
    ask({ title: "Counting the episodes…" }),
    counted.catch(complain),
  ]);
  if (!group) return;
  const ids = Object.keys(group.episodes);
  const notes = [
    [group.blind, "Left out, since they await your blind review"],
    [group.conflicting, "Left out, since their labels conflict"],
    [edit.kind === "review" && group.decided, "Decided already, and overruled by this"],
    [edit.value === "accept" && group.faulty, "Accepted although interrupted or failed by a check"],
  ];
  const confirmed = await ask({
    title: `${episodes(ids.length)}, unseen: ${inWords(edit)}`,
    content: notes.map(([count, text]) => count > 0 && make("p.warn", `${text}: ${count}.`)),
    confirm: ids.length > 0 && `Label ${episodes(ids.length)}`,
  });
  const shown = ids.includes(episode?.id) ? episode.id : ids[0];
  if (confirmed) labeller.save({ episode: shown, edit, group: group.episodes }, inWords(edit));
}

export function labellingKeys(labeller) {
  const { review } = labeller;
  const { player } = review;
  const typedPhases = new Set();

  /** `command` gets the function that saves, the episode, and the moment of the key press. */
  const labelling = (kind, command) => () => {
    const save = labeller.bind(kind);
    if (save) command(save, labeller.expected, player.moment_s);
  };

  /** Even when it is ignored it opens a dialog, or what is typed next would run as keys. */
  const asking = (kind, command) => () => {
    const bar = review.bar(kind);
    if (bar)
      ask({
        title: "Ignored, and not saved",
        content: `That key came when ${bar}.`,
        confirm: "OK",
      });
    else labelling(kind, command)();
  };

  const decide = (value) => async (save, episode) => {
    if (review.holdsSpan()) return;
    const edit = await askDecision(value, "Reject: why?");
    if (edit && episode.blind && !episode.outcome) {
      const content = `A blind review needs it. Then this is saved too: ${inWords(edit)}.`;
      edit.outcome = await ask({ title: "What was the outcome?", content, options: OUTCOMES });
      if (!edit.outcome) return;
    }
    if (edit) save(edit);
  };

  const decideGroup = (value) => async (save) => {
    const { group } = review;
    const count = Object.keys(group).length;
    if (!count) return warn("This episode is in no group. L labels all in the list.");
    if (review.holdsSpan()) return;
    const edit = await askDecision(value, `Reject all ${count}: why?`);
    if (edit) save(edit, inWords(edit), group);
  };

  async function phase(save, { phase_names, phases }, start_s) {
    const wasPlaying = player.playing;
    player.pause();
    const option = (name) => ({ value: name, title: name });
    const typed = new Set([...typedPhases, ...phases.map(({ name }) => name)]);
    const name = await ask({
      title: "Which phase begins here?",
      field: { placeholder: "A new name" },
      // Only the task's own phases have digits, since a name may begin with one.
      options: [
        ...numbered(phase_names.map(option)),
        ...[...typed.difference(new Set(phase_names))].map(option),
      ],
      confirm: "Save",
    });
    player.playing = wasPlaying;
    if (!name) return;
    typedPhases.add(name);
    save({ kind: "phases", add: [{ start_s, name }] });
  }

  function halfMark(span) {
    review.halfMarked = span;
    review.draw();
  }

  const spanning = (kind) =>
    labelling(kind, (save, _, t_s) => {
      if (!review.halfMarked) return halfMark({ kind, start_s: t_s });
      if (review.halfMarked.kind !== kind) return review.holdsSpan();
      const [first_s, { noun, key }] = [review.halfMarked.start_s, SPANS[kind]];
      if (first_s === t_s)
        return warn(`The ${noun} begins here. Move to its end, and press ${key} again.`);
      halfMark(null);
      save({ kind, add: [{ start_s: Math.min(first_s, t_s), stop_s: Math.max(first_s, t_s) }] });
    });

  function clear(save, episode, t_s) {
    const { trim, phases, duration_s } = episode;
    // A mark lies between two steps, and the cursor on one.
    const [before_s = -Infinity, , after_s = Infinity] = [-1, 0, 1].map(
      (away) => player.steps_s[player.step + away],
    );
    for (const kind of Object.keys(SPANS)) {
      const span = episode[kind].findLast((one) => one.start_s < after_s && before_s < one.stop_s);
      if (span) return save({ kind, remove: [span] });
    }
    const phase = phases.findLast(({ start_s }) => start_s <= t_s);
    if (t_s < trim.start_s) save({ kind: "trim", start_s: 0 });
    else if (t_s > trim.stop_s) save({ kind: "trim", stop_s: duration_s });
    else if (phase) save({ kind: "phases", remove: [phase] });
    else warn("There is no recovery, intervention, trim or phase under the cursor.");
  }

  /** While a span is half marked, the key takes back that mark and nothing else. */
  const unlessHalfMarked = (command) => () => {
    if (!review.halfMarked) return command?.();
    tell(`Given up: the half-marked ${SPANS[review.halfMarked.kind].noun}.`);
    halfMark(null);
  };

  const setting = (kind, value) => labelling(kind, (save) => save({ kind, value }));
  return {
    a: labelling("review", decide("accept")),
    r: asking("review", decide("reject")),
    "shift+a": labelling("review", decideGroup("accept")),
    "shift+r": asking("review", decideGroup("reject")),
    s: setting("outcome", "success"),
    f: setting("outcome", "failure"),
    ...Object.fromEntries([0, 1, 2, 3, 4].map((digit) => [digit, setting("grade", digit / 4)])),
    e: asking("instruction", async (save, { instruction }) => {
      const edit = await askInstruction("The instruction", instruction ?? "");
      if (edit) save(edit);
    }),
    i: labelling("trim", (save, _, start_s) => save({ kind: "trim", start_s })),
    o: labelling("trim", (save, _, stop_s) => save({ kind: "trim", stop_s })),
    p: asking("phases", phase),
    c: spanning("recoveries"),
    t: spanning("interventions"),
    x: unlessHalfMarked(labelling("recoveries", clear)),
    z: unlessHalfMarked(() => labeller.undoLast()),
    Escape: unlessHalfMarked(),
    l: () => review.holdsSpan() || labelAll(labeller),
  };
}
