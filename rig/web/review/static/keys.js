// What each key does. The buttons press these keys too.

import { session } from "./api.js";
import { $, ask, choose, make, tell, write } from "./dom.js";

const HELP = [
  ["Space", "play or pause"],
  ["← →", "one step; with Shift, one second"],
  ["Home End", "the beginning, the end"],
  ["- +", "slower, faster"],
  ["G", "go to the next finding or mark"],
  ["D", "show or hide depth"],
  ["J K", "the next, the previous in the list"],
  ["N", "the next of the same standing cause"],
  ["/", "search all episodes"],
  ["A R", "accept; reject with a reason. With Shift, the whole group"],
  ["S F", "the outcome: success, failure"],
  ["0 to 4", "grade partial success: 0%, 25%, 50%, 75%, 100%"],
  ["E", "edit the instruction"],
  ["I O", "trim: keep from here, keep up to here"],
  ["P", "a phase begins here"],
  ["C", "a recovery begins here; again where it ends"],
  ["X", "clear the recovery, trim or phase under the cursor"],
  ["Z", "undo"],
];

function chooseReason(title) {
  const reasons = Object.entries(session.rubric);
  return choose(
    title,
    reasons.map(([value, it]) => ({ value, title: it.title })),
  );
}

const starts = (phases) => phases.map(({ name, start_s }) => ({ name, start_s }));

function watching({ player }) {
  return {
    " ": () => player.toggle(),
    ArrowLeft: () => player.stepBy(-1),
    ArrowRight: () => player.stepBy(1),
    "shift+ArrowLeft": () => player.seek(player.t_s - 1),
    "shift+ArrowRight": () => player.seek(player.t_s + 1),
    Home: () => player.seek(0),
    End: () => player.seek(player.duration_s),
    "-": () => player.changeSpeed(-1),
    "+": () => player.changeSpeed(1),
    "=": () => player.changeSpeed(1),
    d: () => player.toggleDepth(),
  };
}

function moving(desk) {
  const go = (direction) =>
    desk.run(() => {
      const [id] = desk.list.others(direction);
      return id ? desk.open(id) : tell("There is no other episode in this list.");
    });
  return {
    j: () => go(1),
    k: () => go(-1),
    n: () =>
      desk.onThisEpisode(({ id }) => {
        const ids = desk.groupIds;
        return ids.length > 1 && desk.open(ids[(ids.indexOf(id) + 1) % ids.length]);
      }),
    g: () =>
      desk.onThisEpisode(({ findings, marks }) => {
        const all_s = [...findings.map((it) => it.start_s), ...marks.flatMap((it) => it.t_s ?? [])];
        const { player } = desk;
        const next_s = player.steps_s[player.step + 1];
        all_s.sort((a, b) => a - b);
        if (all_s.length) player.seek(all_s.find((t_s) => t_s >= next_s) ?? all_s[0]);
      }),
    "/": () => $("search").focus(),
    "?": () =>
      ask({ title: "Keys", content:
        make(
          "dl",
          HELP.map(([keys, what]) => [make("dt", keys), make("dd", what)]),
        ),
      }),
  };
}

function labelling(desk) {
  const { player } = desk;
  const typedPhases = new Set();
  /** `change` gets the sheet, and the moment at which the key was pressed. */
  const label = (change, t_s = player.moment_s) =>
    desk.onThisEpisode((sheet) => {
      const said = change(sheet, t_s);
      return said ? desk.save(said) : desk.draw();
    });

  async function together(review) {
    const ids = desk.groupIds;
    if (ids.length < 2) return tell("This episode is in no group.");
    const reason =
      review === "reject" ? await chooseReason(`Reject all ${ids.length}: why?`) : undefined;
    if (reason !== null) desk.onThisEpisode(() => desk.saveTogether({ review, reason }, ids));
  }

  async function phase() {
    const resume = player.playing;
    player.pause();
    const [t_s, { phase_names, phases }] = [player.moment_s, desk.sheet];
    const known = phase_names.length
      ? phase_names
      : [...typedPhases, ...phases.map((it) => it.name)];
    const options = [...new Set(known)].map((name) => ({ value: name, title: name }));
    let name = options.length
      ? await choose("Which phase begins here?", [...options, { value: "", title: "Another…" }])
      : "";
    if (name === "") name = await write("The name of the phase that begins here");
    player.playing = resume;
    if (!name) return;
    typedPhases.add(name);
    const others = (sheet) => starts(sheet.phases).filter((it) => it.start_s !== t_s);
    label((sheet) => ({ phases: [...others(sheet), { name, start_s: t_s }] }));
  }

  function recovery(sheet, t_s) {
    const first_s = desk.openRecovery_s;
    desk.openRecovery_s = first_s === null ? t_s : null;
    if (first_s === null || first_s === t_s) return null;
    const span = { start_s: Math.min(first_s, t_s), stop_s: Math.max(first_s, t_s) };
    return { recoveries: [...sheet.recoveries, span] };
  }

  function clear({ recoveries, trim, phases, duration_s }, t_s) {
    const under = (spans) => spans.findLast((it) => it.start_s <= t_s && t_s <= it.stop_s);
    const without = (spans) => spans.filter((it) => it !== under(spans));
    if (under(recoveries)) return { recoveries: without(recoveries) };
    if (t_s < trim.start_s) return { trim: { ...trim, start_s: 0 } };
    if (t_s > trim.stop_s) return { trim: { ...trim, stop_s: duration_s } };
    if (under(phases)) return { phases: starts(without(phases)) };
    return tell("There is no recovery, trim or phase under the cursor.");
  }

  const grades = [0, 1, 2, 3, 4].map((it) => [it, () => label(() => ({ grade: it / 4 }))]);
  return {
    a: () => desk.unseen || label(() => ({ review: "accept" })),
    r: async () => {
      const reason = await chooseReason("Reject: why?");
      if (reason) label(() => ({ review: "reject", reason }));
    },
    "shift+a": () => desk.unseen || together("accept"),
    "shift+r": () => together("reject"),
    s: () => label(() => ({ outcome: "success" })),
    f: () => label(() => ({ outcome: "failure" })),
    ...Object.fromEntries(grades),
    e: async () => {
      const instruction = await write("The instruction", desk.sheet.instruction ?? "");
      if (instruction) label((sheet) => instruction !== sheet.instruction && { instruction });
    },
    i: () => label(({ trim }, start_s) => ({ trim: { ...trim, start_s } })),
    o: () => label(({ trim }, stop_s) => ({ trim: { ...trim, stop_s } })),
    p: phase,
    c: () => label(recovery),
    x: () => label(clear),
  };
}

export function bindKeys(desk) {
  const [repeating, needSheet] = [watching(desk), labelling(desk)];
  const keys = {
    ...repeating,
    ...moving(desk),
    ...needSheet,
    z: () => desk.run(() => desk.undo()),
  };
  const press = (name) => (desk.sheet || !(name in needSheet)) && keys[name]();
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input")) return;
    // By Shift, not by case: Caps Lock must not turn one decision into a group's.
    const plain = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const name = [event.shiftKey && `shift+${plain}`, plain].find((it) => Object.hasOwn(keys, it));
    if (!name) return;
    event.preventDefault();
    if (!event.repeat || name in repeating) press(name);
  };
  document.onclick = (event) => {
    const name = event.target.closest("[data-key]")?.dataset.key;
    if (event.detail) event.target.closest("button")?.blur(); // or Space would press it again
    if (name) press(name);
  };
}
