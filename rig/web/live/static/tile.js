// One camera: its picture, what lies over it, and whether it is live.

import { isStale } from "./feed.js";
import { make, setText } from "./shared/dom.js";

const PEAK_HALF_LIFE_MS = 30_000;
const CLIPPED_WARNING = 0.02;
const DRAG_PX = 6;

export class Tile {
  captured_ms = -Infinity;
  #peak = { sharpness: 0, at_ms: 0 };
  #canvas = make("canvas");
  #context = this.#canvas.getContext("bitmaprenderer");
  #layers = make("div.layers", this.#canvas);
  #viewport = make("div.viewport", this.#layers);
  #notice = make("p.notice");
  #meter = make("meter", { ariaLabel: "Sharpness, against its recent peak" });
  #sharpness = make("span.sharpness");
  #figures = make("span.figures");
  #overlay = null;
  #video = null;

  constructor(name, spec, onChoose) {
    Object.assign(this, { name, spec, device: name.split("/")[0] });
    Object.assign(this.#canvas, { width: spec.width, height: spec.height });
    const sharpness = spec.kind === "color" && [this.#sharpness, this.#meter];
    this.element = make(
      "figure.stale",
      { dataset: { stream: name } },
      make("figcaption", make("b", name.replace(/\/color$/, "")), sharpness, this.#figures),
      make("div.frame", this.#viewport, this.#notice),
    );
    this.#pansOrChooses(onChoose);
  }

  #pansOrChooses(onChoose) {
    let dragged_px = 0;
    this.#viewport.onpointerdown = () => (dragged_px = 0);
    this.#viewport.onpointermove = ({ buttons, pointerType, movementX, movementY }) => {
      if (!buttons || pointerType !== "mouse") return; // a finger scrolls by itself
      dragged_px += Math.hypot(movementX, movementY);
      this.#viewport.scrollBy(-movementX, -movementY);
    };
    this.element.onclick = () => dragged_px < DRAG_PX && onChoose(this);
  }

  show({ captured_ms, measures }, bitmap) {
    if (captured_ms < this.captured_ms) return bitmap.close(); // a later one decoded sooner
    this.captured_ms = captured_ms;
    this.#context.transferFromImageBitmap(bitmap);
    this.#showMeasures(measures);
  }

  #showMeasures({ sharpness, clipped, range_m }) {
    if (range_m)
      setText(this.#figures, `red ${range_m[0].toFixed(2)} m, blue ${range_m[1].toFixed(2)} m`);
    if (sharpness === undefined) return;
    const now_ms = performance.now();
    const faded = this.#peak.sharpness * 0.5 ** ((now_ms - this.#peak.at_ms) / PEAK_HALF_LIFE_MS);
    this.#peak = { sharpness: Math.max(faded, sharpness), at_ms: now_ms };
    this.#meter.value = (sharpness / (this.#peak.sharpness || 1)).toFixed(2);
    setText(this.#sharpness, `sharpness ${sharpness.toFixed(0)}`);
    setText(this.#figures, `clipped ${(100 * clipped).toFixed(0)}%`);
    this.#figures.classList.toggle("warn", clipped > CLIPPED_WARNING);
  }

  /** Greys the picture out unless it is of the present. `faults` are the rig's, of this stream. */
  judge(faults) {
    const isFrozen = faults.some(({ check }) => check === "frozen");
    const isOld = document.hidden || isStale(this.captured_ms, this.spec);
    const age_s = (performance.now() - this.captured_ms) / 1000;
    let notice = faults[0]?.text ?? "";
    if (isFrozen) notice = "Not live: frozen";
    if (isOld) notice = age_s < Infinity ? `Not live: ${Math.ceil(age_s)} s old` : "No picture";
    setText(this.#notice, this.#video ? "Replay" : notice);
    this.element.classList.toggle("stale", isOld || isFrozen);
  }

  /** At 1:1, a pixel of the camera is a pixel of the screen. It starts at the middle. */
  zoom(isZoomed) {
    for (const side of ["width", "height"]) {
      this.#layers.style.setProperty(`--${side}`, `${this.spec[side] / devicePixelRatio}px`);
    }
    if (isZoomed === this.element.classList.contains("zoomed")) return;
    this.element.classList.toggle("zoomed", isZoomed);
    const { scrollWidth, scrollHeight, clientWidth, clientHeight } = this.#viewport;
    this.#viewport.scrollTo((scrollWidth - clientWidth) / 2, (scrollHeight - clientHeight) / 2);
  }

  setOverlay(image) {
    this.#overlay?.remove();
    if ((this.#overlay = image)) this.#canvas.after(image);
  }

  setVideo(video) {
    this.#video?.removeAttribute("src");
    this.#video?.load(); // lets go of its connection
    this.#video?.remove();
    if ((this.#video = video)) this.#layers.append(video);
    this.element.classList.toggle("replaying", Boolean(video));
  }
}
