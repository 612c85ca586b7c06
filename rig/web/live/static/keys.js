// Keys, and the buttons that stand for them.

import { ask } from "./shared/dialog.js";
import { make } from "./shared/dom.js";

const HELP = [
  ["Space", "start a take, or stop it as a success"],
  ["F", "stop as a failure, or turn the last take into one and back"],
  ["D, U", "discard the running or the last take; undo that"],
  ["I", "mark that a person takes over from a policy, or hands back"],
  ["P", "mark the beginning of the task's next phase"],
  ["R", "replay the last take"],
  ["T, L", "choose the task; log in or out"],
  ["C", "check that the cameras have not moved"],
  ["O", "put off a break, or record despite the calibration"],
  ["1 to 9, Esc", "one camera, with its controls; all cameras"],
  ["Z", "show the pixels 1:1; drag to move"],
  ["H", "paint clipped highlights magenta"],
  ["E", "show or hide depth"],
  ["V, Shift+V", "overlay the last good take's first frame; choose another take"],
];

export const showHelp = () =>
  ask({
    title: "Keys",
    content: make(
      "dl",
      HELP.map(([keys, what]) => [make("dt", keys), make("dd", what)]),
    ),
    confirm: "OK",
  });

/** `actionOf(key)` gives what a key does now, if anything, and `run` does it. */
export function bindKeys(actionOf, run) {
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input[type=number]") && ![" ", "Escape"].includes(event.key)) return;
    const plain = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const action = (event.shiftKey && actionOf(`shift+${plain}`)) || actionOf(plain);
    if (action || plain === " ") event.preventDefault(); // Space would press the focused button
    if (action && !event.repeat) run(action);
  };
  document.onclick = (event) => {
    const action = actionOf(event.target.closest("[data-key]")?.dataset.key);
    if (action) run(action);
  };
}
