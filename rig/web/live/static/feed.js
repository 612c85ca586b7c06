// Pictures and joints. The next are asked for when the last are drawn, so none ever queues.

import { url } from "./shared/api.js";

const ASKS_UNDER_WAY = 2; // the server encodes while the page decodes
const RETRY_MS = 500;
const LATE_MS = 500;

/** Whether a sample is too old to pass for the present. */
export const isStale = (captured_ms, spec) =>
  performance.now() - captured_ms > LATE_MS + 1000 / (spec.rate_hz ?? 2);

/** `page` gives `wish()`, and takes `setSpecs`, `showPicture` and `showNumbers`. */
export function follow(page) {
  let socket = null;

  async function show(buffer) {
    let at = 4 + new DataView(buffer).getUint32(0);
    const { specs, pictures, numbers } = JSON.parse(new TextDecoder().decode(buffer.slice(4, at)));
    if (specs) page.setSpecs(specs);
    if (numbers.length) page.showNumbers(numbers);
    const shown = pictures.map(async (picture) => {
      const bytes = new Uint8Array(buffer, at, picture.size_bytes);
      at += picture.size_bytes;
      const jpeg = new Blob([bytes], { type: "image/jpeg" });
      const bitmap = await createImageBitmap(jpeg).catch(() => null); // the old one goes stale
      if (bitmap) page.showPicture(picture, bitmap);
    });
    await Promise.all(shown);
  }

  function connect() {
    if (socket || document.hidden) return;
    const own = (socket = new WebSocket(url("feed").replace("http", "ws")));
    const ask = () => {
      if (own.readyState !== WebSocket.OPEN) return;
      own.send(JSON.stringify({ page_ms: performance.now(), ...page.wish() }));
    };
    own.binaryType = "arraybuffer";
    own.onopen = () => Array.from({ length: ASKS_UNDER_WAY }, ask);
    own.onmessage = ({ data }) => show(data).finally(ask);
    own.onclose = () => {
      socket = null;
      setTimeout(connect, RETRY_MS);
    };
  }

  addEventListener("visibilitychange", () => (document.hidden ? socket?.close() : connect()));
  connect();
}
