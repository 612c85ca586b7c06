// The calibration check, and its picture of the board.

import { toned } from "./operator.js";
import { post, url } from "./shared/api.js";
import { $, fill, make } from "./shared/dom.js";

const SLOW_MS = 240_000;
let isChecking = false;

export const closeCheck = () => ($("check").hidden = true);

function show(title, ...content) {
  const close = make("button", { onclick: closeCheck }, make("kbd", "Esc"), " Close");
  fill($("check"), make("h2", title, close), content);
}

export async function checkCameras() {
  $("check").hidden = false;
  if (isChecking) return;
  isChecking = true;
  show("Checking the cameras", make("p", "Keep the board and the arm still."));
  try {
    const { verdict, rows, notes, picture_id } = await post("check", null, {}, SLOW_MS);
    const alt = "Each camera's picture, with the board's corners at the baseline and now";
    show(
      toned(verdict, `Calibration check: ${verdict}`),
      picture_id && make("div.pictures", make("img", { src: url(`checks/${picture_id}`), alt })),
      rows.map(([verdict, name, text]) =>
        toned(verdict, make("b", `${name} ${verdict}`), ` ${text}`),
      ),
      notes.map((note) => make("p", note)),
    );
  } catch ({ message }) {
    show("The cameras were not checked", toned("warning", message));
  } finally {
    isChecking = false;
  }
}
