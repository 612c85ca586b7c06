"""The review page, as a test drives it."""

import base64
import re

import cv2
import numpy as np
from playwright.sync_api import expect

import rig
from rig.catalog.status import in_force

expect.set_options(timeout=30_000)
VIDEOS = "[...document.querySelectorAll('video')]"
# Each camera's pixels as the browser has decoded them, once nothing is seeking.
PICTURES = f"""async () => {{
  do await new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)));
  while ({VIDEOS}.some((video) => video.seeking || video.readyState < 2));
  return {VIDEOS}.map((video) => {{
    const size = {{ width: video.videoWidth, height: video.videoHeight }};
    const canvas = Object.assign(document.createElement('canvas'), size);
    canvas.getContext('2d').drawImage(video, 0, 0);
    return canvas.toDataURL().split(',')[1];
  }});
}}"""


def decoded(pictures):
    files = [np.frombuffer(base64.b64decode(png), np.uint8) for png in pictures]
    return [cv2.imdecode(png, cv2.IMREAD_COLOR_RGB) for png in files]


def status(episode):
    return rig.open_episode(episode.path).standing


def kinds(episode):
    """Returns the kinds of the reviewers' labels that are in force."""
    return [label.kind for label in in_force(rig.open_episode(episode.path).labels) if label.stance]


class ReviewPage:
    def __init__(self, page):
        self.page, self.at = page, page.locator

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def answer(self, key, text):
        self.press(key)
        self.at(":focus").fill(text)
        self.press("Enter")

    def shows(self, episode):
        expect(self.at("#episode")).to_have_attribute("data-id", episode.id)
        expect(self.at(".accept")).to_be_enabled()

    def saved(self, words):
        expect(self.at("#history li.live").first).to_contain_text(words)

    def says(self, words):
        expect(self.at("#messages")).to_contain_text(words)

    def settled(self):
        expect(self.at("#unsaved")).to_be_empty()

    def click(self, text):
        self.page.get_by_role("button", name=text).last.click()

    def seek(self, whole_s):
        self.press("Home", *["Shift+ArrowRight"] * whole_s)

    def step(self):
        self.pictures()
        return int(re.search(r"step (\d+)", self.at("#clock").inner_text())[1])

    def click_time(self, share):
        box = self.page.evaluate("document.querySelector('.lane').getBoundingClientRect().toJSON()")
        self.page.mouse.click(box["x"] + share * box["width"], box["y"] + 5)
        return self.step()

    def pictures(self):
        return decoded(self.page.evaluate(PICTURES))

    def video_times_s(self):
        return self.page.evaluate(f"{VIDEOS}.map((video) => video.currentTime)")
