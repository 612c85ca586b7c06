// What the operator asks of the rig, and the buttons that offer it.

import { setTyped, typedFor } from "./instruction.js";
import { post } from "./shared/api.js";
import { ask, numbered } from "./shared/dialog.js";
import { $, make, redraw } from "./shared/dom.js";
import { tell, warn } from "./shared/toasts.js";

const SLOW_MS = 120_000;

async function send(command, fields = {}) {
  const reply = await post("command", { command, ...fields }, {}, SLOW_MS);
  if (reply?.error) warn(reply.error);
  return reply;
}

async function login({ operator }) {
  const options = operator ? [{ value: false, title: `Log ${operator} out` }] : [];
  const name = await ask({ title: "Your name", field: {}, options, confirm: "Log in" });
  if (name !== null) await (name ? send("login", { name }) : send("logout"));
}

async function chooseTask({ tasks, task }) {
  const options = tasks.map((id) => ({
    value: { id },
    title: id,
    note: id === task?.id && "draws another scene",
  }));
  const field = { placeholder: "Any instruction, for the takes that this page starts" };
  const answer = await ask({ title: "Task", options: numbered(options), field });
  if (!answer) return;
  await send("task", { id: answer.id ?? null });
  setTyped(answer.id ? "" : answer);
}

async function override({ calibration: { blocks } }) {
  const title = blocks ? "Why record without a good check?" : "Why must the break wait?";
  const reason = await ask({ title, field: {} });
  if (reason) await send(blocks ? "calibration_override" : "override", { reason });
}

async function discard(take) {
  await send("discard", { id: take.id }); // by its id: a pedal may have started another since
  tell("Discarded. U undoes that.");
}

/** Returns the buttons, each `{key, caption, act}`. One without `act` can do nothing now. */
export function commandsFor(status, last, { isReplaying, replay, check }) {
  if (!status) return [{ key: " ", caption: "Start" }];
  const { take, task, recent, operator, calibration, block } = status;
  if (take) {
    return [
      { key: " ", caption: "Stop: success", act: () => send("stop", { outcome: "success" }) },
      { key: "f", caption: "Stop: failure", act: () => send("stop", { outcome: "failure" }) },
      { key: "d", caption: "Discard", act: () => discard(take) },
      {
        key: "i",
        caption: take.intervening ? "End intervention" : "Intervention",
        act: () => send("intervention", { active: !take.intervening }),
      },
      task?.phases.length > 0 && {
        key: "p",
        caption: "Next phase",
        act: async () => tell(`Phase: ${(await send("phase")).phase}`),
      },
    ].filter(Boolean);
  }
  const discarded = recent.findLast(({ discarded }) => discarded);
  const value = last?.outcome === "failure" ? "success" : "failure";
  const isRefused = calibration.blocks || Boolean(block?.on_break);
  return [
    { key: " ", caption: "Start", act: () => send("start", { task: typedFor(status) }) },
    { key: "f", caption: `Was a ${value}`, act: last && (() => send("outcome", { value })) },
    { key: "d", caption: "Discard", isHidden: last?.discarded, act: last && (() => discard(last)) },
    {
      key: "u",
      caption: "Undo discard",
      isHidden: !last?.discarded,
      act: discarded && (() => send("restore", { id: discarded.id })),
    },
    {
      key: "r",
      caption: isReplaying ? "End replay" : "Replay",
      act: last && !last.isSaving && (() => replay(last)),
    },
    { key: "t", caption: "Task", act: () => chooseTask(status) },
    { key: "l", caption: operator ?? "Log in", act: () => login(status) },
    { key: "c", caption: "Check cameras", act: check },
    { key: "o", caption: "Override", isHidden: !isRefused, act: () => override(status) },
  ];
}

export function showButtons(commands) {
  const shown = [...commands, { key: "?", caption: "Keys", act: true }]
    .filter(({ isHidden }) => !isHidden)
    .map(({ key, caption, act }) => ({ key, caption, disabled: !act }));
  const button = ({ key, caption, disabled }) =>
    make(
      key === " " ? "button.primary" : "button",
      { disabled, dataset: { key } },
      make("kbd", key === " " ? "Space" : key.toUpperCase()),
      ` ${caption}`,
    );
  redraw($("buttons"), shown, () => shown.map(button));
}
