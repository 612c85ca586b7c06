// What each key does. The buttons press these keys too.

import { labellingKeys } from "./labels.js";
import { ask } from "./shared/dialog.js";
import { $, make } from "./shared/dom.js";
import { warn } from "./shared/toasts.js";
import { momentsOf } from "./timeline.js";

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
  ["T", "a person takes over from the policy here; again where they hand back"],
  ["X", "clear the recovery, intervention, trim or phase under the cursor"],
  ["Z", "undo, or give up what is not saved"],
  ["L", "label all episodes in the list"],
];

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

function moving(review) {
  const { list, player } = review;

  function go(direction) {
    const [id] = list.following(direction);
    if (id) review.open(id);
    else warn("There is no other episode in this list.");
  }

  function nextOfGroup() {
    const ids = Object.keys(review.group);
    if (ids.length) review.open(ids[(ids.indexOf(review.episode.id) + 1) % ids.length]);
  }

  function nextMoment() {
    const all_s = review.episode ? momentsOf(review.episode, review.playback.losses_s) : [];
    const next_s = player.steps_s[player.step + 1];
    if (all_s.length) player.seek(all_s.find((t_s) => t_s >= next_s) ?? all_s[0]);
  }

  const help = HELP.map(([keys, what]) => [make("dt", keys), make("dd", what)]);
  return {
    j: () => go(1),
    k: () => go(-1),
    n: nextOfGroup,
    g: nextMoment,
    "/": () => $("search").focus(),
    "?": () => ask({ title: "Keys", content: make("dl", help), confirm: "OK" }),
  };
}

export function bindKeys(labeller) {
  const repeating = watching(labeller.review);
  const keys = { ...repeating, ...moving(labeller.review), ...labellingKeys(labeller) };
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    // By Shift, not by case: Caps Lock must not turn one decision into a group's.
    const plain = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const name = event.shiftKey && `shift+${plain}` in keys ? `shift+${plain}` : plain;
    if (event.repeat && name === "Enter") event.preventDefault(); // it would press a button again
    if (!Object.hasOwn(keys, name)) return;
    event.preventDefault();
    if (!event.repeat || name in repeating) keys[name]();
  };
  document.onclick = (event) => {
    const name = event.target.closest("[data-key]")?.dataset.key;
    if (name) keys[name]();
  };
  // A clicked button takes no focus, or a later Enter would press it again.
  document.onmousedown = (event) => {
    if (!event.target.closest("button") || event.target.closest("dialog")) return;
    event.preventDefault();
    document.activeElement.blur();
  };
}
