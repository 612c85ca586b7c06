// Plays the last take in place of the live pictures, once.

import { url } from "./shared/api.js";
import { make } from "./shared/dom.js";
import { warn } from "./shared/toasts.js";

export class Replay {
  #stage;

  constructor(stage) {
    this.#stage = stage;
  }

  get isPlaying() {
    return this.#stage.replaying !== null;
  }

  async start(take) {
    const stage = this.#stage;
    const tiles = stage.colours.includes(stage.focused) ? [stage.focused] : stage.colours;
    const loading = tiles.map((tile) => {
      const src = url(`episodes/${take.id}/video`, { stream: tile.name });
      const video = make("video", { src, muted: true, playsInline: true, preload: "auto" });
      tile.setVideo(video);
      return new Promise((resolve) => {
        video.onloadedmetadata = () => resolve(video);
        video.onerror = () => resolve(null);
      });
    });
    stage.replaying = tiles;
    stage.update();
    const videos = (await Promise.all(loading)).filter(Boolean);
    if (stage.replaying !== tiles) return;
    if (!videos.length) warn("The last take has no video that this browser plays.");
    const played = videos.map(
      (video) =>
        new Promise((resolve) => {
          video.onended = video.onerror = resolve;
          video.play().catch(resolve);
        }),
    );
    await Promise.all(played);
    if (stage.replaying === tiles) this.stop();
  }

  stop() {
    if (!this.isPlaying) return;
    for (const tile of this.#stage.replaying) tile.setVideo(null);
    this.#stage.replaying = null;
    this.#stage.update();
  }
}
