"""The live page's delay, rate and cost on three 640x480 cameras: [SECONDS] [FORMAT ...].

Each frame shows its number. The page reads that back from its canvas, for every tenth frame, so
the delay runs from the publisher's timestamp to the picture in the page, on one wall clock.
"""

import shutil
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import psutil

from tests.support.harness import Feed, Rig, numbered_frame
from tests.support.live_page import LivePage, browser_processes, browser_suspended
from tests.support.reviewing import PageServer, chromium

CAMERAS = "top", "left", "right"
DISTINCT_FRAMES = 64
STRIPES_PX = 32
COUNT_PICTURES = """
window.shown = [];
const transfer = ImageBitmapRenderingContext.prototype.transferFromImageBitmap;
ImageBitmapRenderingContext.prototype.transferFromImageBitmap = function (bitmap) {
  transfer.call(this, bitmap);
  const row = [this.canvas.closest("figure").dataset.stream];
  if (shown.push(row) % 10) return;
  const strip = new OffscreenCanvas(16, 1).getContext("2d", { willReadFrequently: true });
  strip.drawImage(this.canvas, 0, 4, 640, 4, 0, 0, 16, 1);
  const green = strip.getImageData(0, 0, 16, 1).data.filter((_, at) => at % 4 === 1);
  const number = green.reduce((sum, level, bit) => sum + ((level > 128) << bit), 0);
  requestAnimationFrame(() => row.push(number, Date.now()));
};
"""


def frames(form: str) -> list[np.ndarray]:
    """Returns a drifting texture with a sensor's noise, as costly to encode as a scene."""
    random = np.random.default_rng(0)
    texture = cv2.resize(random.uniform(30, 220, (30, 48, 3)), (640 + DISTINCT_FRAMES, 480))
    made = []
    for number in range(DISTINCT_FRAMES):
        frame = (texture[:, number:][:, :640] + random.normal(0, 2, (480, 640, 3))).astype(np.uint8)
        frame[:STRIPES_PX] = numbered_frame(number, 640, 480)[-STRIPES_PX:]
        yuyv = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_YUYV)
        made.append(cv2.imencode(".jpg", frame)[1] if form == "mjpeg" else yuyv)
    return made


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def take(rig: Rig, seconds: float, server: PageServer) -> str:
    groups = {
        "rig live": [psutil.Process(server.process.pid)],
        "daemon and recorder": [psutil.Process(rig.pid(name)) for name in ("daemon", "recorder")],
        "browser": browser_processes(),
    }
    rig.begin()
    before = {name: cpu_s(group) for name, group in groups.items()}
    time.sleep(seconds)
    costs = [f"{name} {(cpu_s(groups[name]) - before[name]) / seconds:.0%}" for name in groups]
    lost = sum(sum(stream.lost.values()) for stream in rig.end().streams.values())
    return f"{lost} samples lost; of a core: {', '.join(costs)}"


def delays(shown: list[list], feeds: dict[str, Feed], seconds: float) -> str:
    delays_ms = []
    for stream, number, at_ms in (row for row in shown if len(row) == 3):
        sent_ms = np.array(list(feeds[stream].sent.values()))[number::DISTINCT_FRAMES] / 1e6
        delays_ms.append(at_ms - sent_ms[sent_ms <= at_ms].max())
    rate_hz = min(sum(row[0] == stream for row in shown) for stream in feeds) / seconds
    median_ms, worst_ms = np.percentile(delays_ms, [50, 95])
    return f"{rate_hz:.1f} fps, delay {median_ms:.0f} ms (95%: {worst_ms:.0f} ms)"


def measure(folder: Path, form: str, seconds: float) -> None:
    color = f'{{ kind = "color", format = "{form}", width = 640, height = 480, rate_hz = 30 }}'
    tables = (f'[devices.{name}]\ndriver = "tap"\nstreams.color = {color}\n' for name in CAMERAS)
    made, rig = frames(form), Rig(folder, "".join(tables), env={"RIG_MUTE": "1"})
    rig.log_path.touch()
    server = PageServer("live", "--config", rig.config)
    try:
        rig.start()
        feeds = {
            f"{name}/color": rig.feed(
                f"{name}/color", 30, lambda n: made[n % DISTINCT_FRAMES], phase_s=place / 90
            )
            for place, name in enumerate(CAMERAS)
        }
        print(f"{form}, closed: {take(rig, seconds, server)}")
        with chromium(shutil.which("chromium") or "chromium") as browser:
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.add_init_script(COUNT_PICTURES)
            page.goto(server.address)
            LivePage(page).is_live("top/color")
            for state, held in ("open", nullcontext), ("suspended", browser_suspended):
                page.evaluate("shown = []")
                began_s = time.monotonic()
                with held():
                    print(f"{form}, {state}: {take(rig, seconds, server)}")
                if state == "open":
                    shown = page.evaluate("shown")
                    print(f"{form}, open: {delays(shown, feeds, time.monotonic() - began_s)}")
    finally:
        server.stop()
        rig.log_path.write_text("")
        rig.close()


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 12
    for form in sys.argv[2:] or ("yuyv", "mjpeg"):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), form, seconds)


if __name__ == "__main__":
    main()
