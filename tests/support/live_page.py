"""The live page, as a test or a benchmark drives it."""

import re
from contextlib import ExitStack, contextmanager, suppress

import cv2
import numpy as np
import psutil
from playwright.sync_api import expect

from tests.support.harness import wait_for

expect.set_options(timeout=30_000)
_STALE = re.compile(r"\bstale\b")


def browser_processes():
    """Returns the processes of the Chromium that this process started."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("chrom" in child.name())
    return found


@contextmanager
def browser_suspended():
    def resume(process):
        with suppress(psutil.NoSuchProcess):
            process.resume()

    with ExitStack() as stack:
        for process in browser_processes():
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                stack.callback(resume, process)
        yield


class LivePage:
    def __init__(self, page):
        self.page, self.at, self.press = page, page.locator, page.keyboard.press

    def tile(self, stream):
        return self.at(f'figure[data-stream="{stream}"]')

    def button(self, text):
        return self.page.get_by_role("button", name=text)

    def reads(self, selector, words):
        expect(self.at(selector)).to_contain_text(words)

    def is_live(self, stream):
        expect(self.tile(stream)).not_to_have_class(_STALE)

    def is_stale(self, stream):
        expect(self.tile(stream)).to_have_class(_STALE)
        expect(self.tile(stream).locator(".notice")).to_contain_text("Not live")

    def picture(self, stream):
        """Returns the RGB pixels on the screen, with all that lies over the camera's."""
        png = np.frombuffer(self.tile(stream).locator(".layers").screenshot(), np.uint8)
        return cv2.imdecode(png, cv2.IMREAD_COLOR_RGB)

    def shows(self, stream, rgb):
        """Waits for this colour in the middle of a tile."""

        def middle():
            picture = self.picture(stream)
            return picture[picture.shape[0] // 2, picture.shape[1] // 2].astype(int)

        wait_for(lambda: abs(middle() - rgb).max() < 10, f"{stream} to show {rgb}")

    def start(self):
        expect(self.button("Start")).to_be_enabled()
        self.press(" ")
        expect(self.button("Stop: success")).to_be_visible()
