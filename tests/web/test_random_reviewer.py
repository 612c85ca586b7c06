"""Random keys and clicks in two tabs, while the server is slow, suspended, killed and restarted.

RIG_REVIEW_SEEDS=20 runs more seeds.
"""

import os
import random
import re
import signal
from collections import Counter

import pytest

import rig
from rig.catalog.rubric import RUBRIC
from rig.catalog.status import in_force
from tests.support.harness import wait_for
from tests.support.reviewed import LATE, flagged, judged
from tests.support.reviewing import Tunnel

STEPS = 260
KEYS = [*"aaarrsf01234eeiioppccxxzzzjjknl ", "Shift+A", "Home", "End", *["Shift+ArrowRight"] * 6]
# Notes each message, and which episode was on the screen at the input that led to each action.
WITNESS = """() => {
  const note = (...record) => localStorage.setItem(`witness ${uuid()}`, JSON.stringify(record));
  const uuid = crypto.randomUUID.bind(crypto);
  let shown;
  const look = () => {
    if (!document.querySelector('dialog')) shown = document.getElementById('episode').dataset.id;
  };
  for (const input of ['keydown', 'click']) addEventListener(input, look, true);
  crypto.randomUUID = () => {
    const id = uuid();
    note('action', id, shown);
    return id;
  };
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((change) => [...change.addedNodes])) {
      if (node.matches?.('.toast')) note('said', node.textContent);
    }
  }).observe(document, { childList: true, subtree: true });
}"""
BUTTON = """(share) => {
  const within = document.querySelector('dialog') ?? document;
  const boxes = [...within.querySelectorAll('aside button, dialog button, .row')]
    .map((button) => button.getBoundingClientRect())
    .filter((box) => box.height && box.bottom < innerHeight);
  const box = boxes[Math.floor(share * boxes.length)];
  return [box.x + box.width / 2, box.y + box.height / 2];
}"""
STORED = """(prefix) => Object.keys(localStorage).filter((key) => key.startsWith(prefix))
  .map((key) => JSON.parse(localStorage[key]))"""
MESSAGE = re.compile(r"(Saved|Undone): (.*?)(?: \((\w{8})\)|, for (\d+) episodes?)\.")
TIMELINE = {"trim": "trim", "phase": "phases", "recovery": "recoveries"}
TIMELINE["intervention"] = "interventions"


def act(page, chance, number):
    dialog, has_field = page.evaluate(
        "['dialog', 'dialog :is(input, textarea)'].map((s) => !!document.querySelector(s))"
    )
    roll = chance.random()
    if roll < 0.25:
        place = page.evaluate(BUTTON, chance.random())
        page.mouse.click(*place, click_count=chance.choice([1, 1, 2]))
    elif has_field and roll < 0.9:
        page.keyboard.type(f"far {number}\n")
    else:
        key = chance.choice(["1", "3", "Enter", "Escape"] if dialog else KEYS)
        for _ in range(chance.choice([1, 1, 1, 2])):
            page.keyboard.press(key)
    page.wait_for_timeout(chance.choice([0, 0, 0, 10, 30, 100, 300]))


def in_words(label):
    """Returns what the page says of a label; of one on the timeline, only the kind."""
    match label.kind:
        case "review":
            return f"rejected · {RUBRIC[label.reason].title}" if label.reason else "accepted"
        case "outcome":
            return f"outcome {label.value}"
        case "grade":
            return f"grade {label.value:.0%}"
        case "instruction":
            return f"instruction “{label.value}”"
    return label.kind


def said_to_be_saved(messages):
    """Counts by episode and words; for groups, over all episodes."""
    counts = {"Saved": Counter(), "Undone": Counter()}
    for found in filter(None, map(MESSAGE.fullmatch, messages)):
        verb, words, short_id, count = found.groups()
        first_word = words.removeprefix("cleared ").split()[0]
        counts[verb][short_id, TIMELINE.get(first_word, words)] += int(count or 1)
    return counts["Saved"] - counts["Undone"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RIG_REVIEW_SEEDS", "1"))))
def test_the_disk_holds_what_the_page_said_on_the_episode_it_showed(
    open_tab, serve, tmp_path, seed
):
    episodes = flagged(tmp_path, 3, qa=judged(LATE)) + flagged(tmp_path, 12, first=3)
    chance, server = random.Random(seed), serve("--sample=100")
    with Tunnel(server) as tunnel:
        tabs = [open_tab(tunnel.address) for _ in range(2)]
        for tab in tabs:
            tab.add_init_script(f"({WITNESS})()")
            tab.reload()
            tab.wait_for_selector("#episode")

        def restart():
            server.start()
            tunnel.delay_s = 0
            tabs[0].goto(tunnel.address)
            tabs[0].wait_for_selector("#rows > *", state="attached")

        mishaps = [
            lambda: setattr(tunnel, "delay_s", 0.15),
            lambda: server.process.send_signal(signal.SIGSTOP),
            lambda: server.process.send_signal(signal.SIGCONT),
            server.kill,
            restart,
        ]
        steps = sorted(chance.sample(range(40, STEPS - 60, 20), len(mishaps)))
        page, plan = tabs[0], dict(zip(steps, mishaps, strict=True))
        for step in range(STEPS):
            if step in plan:
                plan[step]()
            if chance.random() < 0.15:
                page = chance.choice(tabs)
            act(page, chance, step)
        unsaved = f"({STORED})('[\"unsaved\"').flat().every((entry) => entry.refusal)"
        wait_for(lambda: page.evaluate(unsaved), "all to be saved or refused", 60)
        records = page.evaluate(STORED, "witness")
        for tab in tabs:
            tab.close()

    shown = {record[1]: record[2] for record in records if record[0] == "action"}
    messages = [record[1] for record in records if record[0] == "said"]
    on_disk = Counter()
    for episode in episodes:
        labels = [label for label in rig.open_episode(episode.path).labels if label.kind != "undo"]
        assert all(
            shown[label.action] == episode.id for label in labels if label.stance == "independent"
        )
        live = in_force(rig.open_episode(episode.path).labels)
        for label in {label.action: label for label in live if label.action}.values():
            on_disk[None if label.stance == "together" else episode.id[-8:], in_words(label)] += 1
        for phase in rig.open_episode(episode.path).standing.phases:
            said = [
                text
                for text in messages
                if f": phase “{phase.name}”" in text and episode.id[-8:] in text
            ]
            assert sum(text.startswith("Saved") - text.startswith("Undone") for text in said) > 0
    assert on_disk == said_to_be_saved(messages)
    assert on_disk.total() >= 10
    print("MESSAGES", Counter(text.partition(":")[0] for text in messages), on_disk.total())
