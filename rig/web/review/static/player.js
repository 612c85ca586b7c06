// All cameras on the take's own clock. No camera leads, since any of them may have gaps.

import { touchVideo, videoUrl } from "./session.js";
import { $, fill, make, setText } from "./shared/dom.js";

const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 4, 8];
const JUMP_S = 0.3; // a camera that is further off seeks; a nearer one catches up
const IN_STEP_S = 0.008;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The place of the last time that is not after `t_s`, or -1. */
function lastAt(times_s, t_s) {
  let [low, high] = [0, times_s.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times_s[middle] <= t_s) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

class Camera {
  constructor(id, facts) {
    Object.assign(this, facts);
    this.video = make("video", { muted: true, playsInline: true, preload: "auto" });
    this.notice = make("p.notice");
    this.caption = make("span");
    const range = this.range_m?.map((limit_m) => limit_m.toFixed(2));
    const note = range
      ? `red ${range[0]} m, blue ${range[1]} m`
      : this.preview && "preview; stored lossless";
    this.element = make(
      "figure",
      { dataset: { stream: this.name } },
      this.video,
      this.notice,
      make("figcaption", make("b", this.name), this.caption),
      note && make("p.scale", note),
    );
    this.video.onerror = async () => {
      this.error = "this browser cannot play the video (H.264)";
      await touchVideo(id, this.name).catch((error) => (this.error = error.message));
    };
    if (!this.error) this.video.src = videoUrl(id, this.name);
    this.say(-1);
  }

  get busy() {
    return (
      !this.error && (this.video.seeking || this.video.readyState < this.video.HAVE_CURRENT_DATA)
    );
  }

  say(frame) {
    const loading = !this.video.readyState && (this.preview ? "encoding a preview…" : "loading…");
    const notice = this.error || loading || (frame < 0 ? "no frame at this moment" : "");
    setText(this.notice, notice);
    setText(this.caption, frame < 0 ? "" : `frame ${frame}`);
  }

  /** The frame that the step names, which is the one that an export takes. */
  hold(step, t_s) {
    const frame = this.frame_of_step[step] ?? -1;
    this.say(frame);
    if (this.error || !this.video.readyState) return;
    this.video.pause();
    const shown = frame < 0 ? Math.max(0, lastAt(this.t_s.slice(0, -1), t_s)) : frame;
    if (this.held === shown || this.video.seeking) return;
    this.held = shown;
    // The middle of the frame, which no rounding can turn into its neighbour.
    this.video.currentTime = (this.t_s[shown] + this.t_s[shown + 1]) / 2 - this.t_s[0];
  }

  follow(t_s, speed, running) {
    if (this.error) return this.say(-1);
    const { video } = this;
    const frame = lastAt(this.t_s, t_s);
    const inside = frame >= 0 && frame < this.t_s.length - 1;
    this.say(inside && !(this.gap_s && t_s - this.t_s[frame] > this.gap_s) ? frame : -1);
    if (!video.readyState || video.seeking) return;
    const wanted_s = clamp(t_s, this.t_s[0], this.t_s.at(-1)) - this.t_s[0];
    const behind_s = wanted_s - video.currentTime;
    this.held = null;
    if (Math.abs(behind_s) > (video.paused ? 0.05 : JUMP_S) * Math.max(1, speed)) {
      video.pause();
      video.currentTime = wanted_s;
    } else if (!running || !inside || video.ended) {
      video.pause();
    } else {
      const nudge = Math.abs(behind_s) > IN_STEP_S ? Math.round((60 * behind_s) / speed) / 20 : 0;
      const rate = speed * (1 + clamp(nudge, -0.5, 0.5));
      if (video.playbackRate !== rate) video.playbackRate = rate;
      if (video.paused) video.play().catch(() => {}); // a pause may overtake it
    }
  }

  close() {
    this.video.onerror = null;
    this.video.removeAttribute("src");
    this.video.load(); // ends its download and frees its decoder
  }
}

export class Player {
  speed = 1;
  withDepth = false;
  playing = false;
  t_s = 0;
  duration_s = 0;
  steps_s = [];
  #cameras = [];
  #facts = [];
  #id;
  #last_ms = 0;

  constructor(onTime) {
    const tick = (now_ms) => {
      requestAnimationFrame(tick);
      // A hidden tab gets no frames; the take must not run on unseen.
      this.#advance(Math.min(now_ms - this.#last_ms, 500) / 1000);
      this.#last_ms = now_ms;
      onTime(this.t_s, this.step);
    };
    requestAnimationFrame(tick);
    new ResizeObserver(() => this.#arrange()).observe($("cameras"));
  }

  load(id, duration_s, { steps_s, cameras }) {
    Object.assign(this, { duration_s, steps_s, t_s: 0, playing: steps_s.length > 0 });
    [this.#id, this.#facts] = [id, cameras];
    $("episode").classList.toggle("no-cameras", !cameras.length);
    this.reconnect();
  }

  /** Fetches the videos anew. */
  reconnect() {
    this.#cameras.splice(0).forEach((camera) => camera.close());
    this.#mount();
  }

  /** Depth has to be encoded first, so it waits to be asked for. */
  wanted(cameras) {
    const colour = cameras.filter((camera) => camera.kind === "color");
    return this.withDepth || !colour.length ? cameras : colour;
  }

  toggleDepth() {
    this.withDepth = !this.withDepth;
    this.#mount();
  }

  #mount() {
    const before = this.#cameras;
    this.#cameras = this.wanted(this.#facts).map(
      (facts) => before.find((camera) => camera.name === facts.name) ?? new Camera(this.#id, facts),
    );
    before.filter((camera) => !this.#cameras.includes(camera)).forEach((camera) => camera.close());
    fill(
      $("cameras"),
      this.#cameras.map((camera) => camera.element),
    );
    $("depth").hidden = new Set(this.#facts.map((camera) => camera.kind)).size < 2;
    $("depth").ariaPressed = this.withDepth;
    this.#arrange();
  }

  /** As many columns as make the pictures largest. */
  #arrange() {
    const { clientWidth, clientHeight, style } = $("cameras");
    const count = this.#cameras.length;
    const shape = Math.max(...this.#cameras.map((camera) => camera.width / camera.height));
    const width = (columns) =>
      Math.min(clientWidth / columns, (clientHeight / Math.ceil(count / columns)) * shape);
    const options = this.#cameras.map((_, place) => place + 1);
    const columns = options.reduce((best, next) => (width(next) > width(best) ? next : best), 1);
    style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  }

  #advance(elapsed_s) {
    const running = this.playing && !this.#cameras.some((camera) => camera.busy);
    if (running) this.t_s += elapsed_s * this.speed;
    if (this.playing && this.t_s >= this.duration_s) this.pause();
    for (const camera of this.#cameras) {
      if (this.playing) camera.follow(this.t_s, this.speed, running);
      else camera.hold(this.step, this.t_s);
    }
    const place = this.steps_s.length ? `step ${this.step} of ${this.steps_s.length}` : "";
    setText($("clock"), `${this.t_s.toFixed(2)} / ${this.duration_s.toFixed(2)} s   ${place}`);
    setText($("play"), this.playing ? "Pause" : "Play");
    setText($("speed"), `${this.speed}×`);
  }

  /** The step nearest to now. */
  get step() {
    const before = Math.max(0, lastAt(this.steps_s, this.t_s));
    return before + (this.steps_s[before + 1] - this.t_s < this.t_s - this.steps_s[before]);
  }

  /** Where a label made now belongs. */
  get moment_s() {
    return clamp(this.steps_s[this.step] ?? 0, 0, this.duration_s);
  }

  seek(t_s) {
    this.t_s = t_s;
    this.pause();
  }

  pause() {
    this.playing = false;
    this.t_s = this.moment_s;
  }

  toggle() {
    if (this.playing) return this.pause();
    if (this.step >= this.steps_s.length - 1) this.t_s = 0;
    this.playing = true;
  }

  stepBy(count) {
    this.seek(this.steps_s[clamp(this.step + count, 0, this.steps_s.length - 1)] ?? 0);
  }

  changeSpeed(notches) {
    this.speed = SPEEDS[clamp(SPEEDS.indexOf(this.speed) + notches, 0, SPEEDS.length - 1)];
  }
}
