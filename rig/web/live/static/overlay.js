// An earlier take's first frame over each camera, to put things back where they were.

import { get, url } from "./shared/api.js";
import { ask } from "./shared/dialog.js";
import { $, joined, make, setText, when } from "./shared/dom.js";

const title = (take) => joined(when(take.start_ms), take.task);

export class Overlay {
  #stage;
  #isOn = false;
  /** The take that the operator chose; without one, the overlay follows the last good take. */
  #chosen = null;
  #shownFor = "";

  constructor(stage) {
    this.#stage = stage;
    $("opacity").oninput = ({ target }) =>
      $("stage").style.setProperty("--overlay-opacity", target.value / 100);
    $("difference").onclick = ({ target }) =>
      ($("opacity").disabled = target.ariaPressed = $("stage").classList.toggle("difference"));
  }

  toggle() {
    this.#isOn = !this.#isOn;
  }

  async choose(search = "") {
    const { matching } = await get("episodes", { search });
    const options = matching.map((take) => ({
      value: take,
      title: title(take),
      note: joined(take.id.slice(-8), take.operator, !take.good && "not a good take"),
    }));
    const answer = await ask({
      title: "Overlay the first frame of",
      content: !matching.length && "No episode matches.",
      field: { placeholder: "Search by task, operator, day or id" },
      confirm: "Search",
      options: [{ value: { id: null }, title: "The last good take of this task" }, ...options],
    });
    if (typeof answer === "string") return this.choose(answer);
    if (answer) [this.#isOn, this.#chosen] = [true, answer.id && answer];
  }

  /** It is hidden during a take, where it would only hide the robot. */
  async follow(status) {
    $("overlay-switch").ariaPressed = this.#isOn;
    $("overlay").hidden = !this.#isOn;
    const isShown = this.#isOn && status && !status.take;
    const takes = status?.recent.map(({ id, left_out }) => [id, left_out]);
    const cameras = this.#stage.colours.map(({ name, spec }) => [name, spec]);
    const basis = JSON.stringify(
      isShown && [this.#chosen?.id ?? [status.task?.id, takes], cameras],
    );
    if (basis === this.#shownFor) return;
    this.#shownFor = basis;
    for (const tile of this.#stage.colours) tile.setOverlay(null);
    if (!isShown) return;
    try {
      const take = this.#chosen ?? (await get("episodes")).last_good;
      const images = await Promise.all(this.#stage.colours.map((tile) => take && load(take, tile)));
      if (basis === this.#shownFor) this.#show(take, images);
    } catch ({ message }) {
      setText($("overlaid"), message);
    }
  }

  #show(take, images) {
    if (!take) return setText($("overlaid"), "This task has no good take yet.");
    const tiles = this.#stage.colours;
    tiles.forEach((tile, place) => tile.setOverlay(images[place]));
    const lacking = tiles.filter((_, place) => !images[place]).map(({ name }) => name);
    const lack = lacking.length > 0 && `it has no picture like that of ${lacking.join(", ")}`;
    setText($("overlaid"), joined(title(take), take.id.slice(-8), lack));
  }
}

/** Resolves with null if the take lacks this camera, or has it at another size. */
async function load(take, { name, spec }) {
  const image = make("img", {
    src: url(`episodes/${take.id}/first-frame`, { stream: name }),
    alt: "",
  });
  await image.decode().catch(() => {});
  return image.naturalWidth === spec.width && image.naturalHeight === spec.height ? image : null;
}
