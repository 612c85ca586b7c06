// Starts the page, and keeps it in step with the rig.

import { CameraPanel } from "./camera.js";
import { checkCameras, closeCheck } from "./check.js";
import { commandsFor, showButtons } from "./commands.js";
import { follow } from "./feed.js";
import { Joints } from "./joints.js";
import { bindKeys, showHelp } from "./keys.js";
import { showOperatorView } from "./operator.js";
import { Overlay } from "./overlay.js";
import { Replay } from "./replay.js";
import { get } from "./shared/api.js";
import { cancelAsking } from "./shared/dialog.js";
import { $ } from "./shared/dom.js";
import { warn } from "./shared/toasts.js";
import { Stage } from "./stage.js";

const POLL_MS = 200;
const JUDGE_MS = 100;
const PATIENCE_MS = 1500;

const [stage, joints] = [new Stage(), new Joints()];
const [overlay, replay] = [new Overlay(stage), new Replay(stage)];
const camera = new CameraPanel(() => stage.focus(null));
let view = { word: "WAIT", timer: "", status: null, absence: "Looking for the rig" };
let commands = [];
let unsavedId = null;
let [asked, answered] = [0, 0];

/** Until a stopped take is judged, the status still has the one before it as its last. */
const lastTake = () => (unsavedId ? { id: unsavedId, isSaving: true } : view.status?.recent.at(-1));

function judge() {
  stage.judge(view.status?.alerts ?? []);
  joints.judge(Boolean(view.status));
}

function draw() {
  const { status } = view;
  commands = commandsFor(status, lastTake(), {
    isReplaying: replay.isPlaying,
    replay: (take) => (closeCheck(), replay.isPlaying ? replay.stop() : replay.start(take)),
    check: checkCameras,
  });
  showOperatorView(view, lastTake());
  showButtons(commands);
  camera.follow(stage.focused, status);
  overlay.follow(status);
  judge();
}

async function refresh() {
  const [number, absent] = [
    ++asked,
    ({ message }) => ({ word: "OFF", timer: "", status: null, absence: message }),
  ];
  const fresh = await get("view", {}, PATIENCE_MS).catch(absent);
  if (number < answered) return;
  const began = fresh.status?.take && fresh.status.take.id !== view.status?.take?.id;
  [answered, view] = [number, fresh];
  if (!view.status || view.status.recent.some(({ id }) => id === unsavedId)) unsavedId = null;
  unsavedId = view.status?.take?.id ?? unsavedId;
  if (began) {
    // A pedal may start a take at any time. Nothing may then hide it, or swallow the key that stops it.
    cancelAsking();
    closeCheck();
    replay.stop();
  }
  draw();
}

function goBack() {
  if (!$("check").hidden) closeCheck();
  else if (replay.isPlaying) replay.stop();
  else stage.focus(null);
}

const viewing = new Map([
  ["v", () => overlay.toggle()],
  ["shift+v", () => overlay.choose()],
  ["h", () => stage.toggle("highlights")],
  ["z", () => stage.toggle("zoomed")],
  ["e", () => stage.toggle("depth")],
  ["?", showHelp],
  ["Escape", goBack],
]);

function actionOf(key) {
  const tile = /^[1-9]$/.test(key) && stage.listed[key - 1];
  if (tile) return () => stage.focus(tile === stage.focused ? null : tile);
  return viewing.get(key) ?? commands.find((command) => command.key === key)?.act;
}

async function run(action) {
  try {
    const done = action();
    draw();
    await done;
  } catch ({ message }) {
    warn(message);
  }
  refresh();
}

stage.onChange = draw;
stage.update();
bindKeys(actionOf, run);
follow({
  wish: () => ({ streams: [...stage.wanted, ...joints.wanted], highlights: stage.highlights }),
  setSpecs: (specs) => (replay.stop(), joints.setSpecs(specs), stage.setSpecs(specs)),
  showPicture: (picture, bitmap) => stage.showPicture(picture, bitmap),
  showNumbers: (numbers) => joints.show(numbers),
});
setInterval(judge, JUDGE_MS);
addEventListener("visibilitychange", judge);
while (true) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
