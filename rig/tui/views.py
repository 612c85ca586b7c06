"""The daemon's status as lines of text. Whatever a user or a device wrote passes `printable`."""

import math
import time
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from rig.catalog.status import Exclusion
from rig.control.status import Alert, Status, StreamStatus
from rig.daemon.calibration.records import CheckOutcome
from rig.daemon.calibration.text import check_notes, check_rows
from rig.errors import printable

GROUND, INK, DIM = "#14171c", "#e6e9ee", "#8d96a3"
GREEN, AMBER, RED, BLUE = "#56d364", "#f0b849", "#ff7b72", "#79b8ff"
_COLOURS = {
    **dict.fromkeys(("pass", "ok"), GREEN),
    **dict.fromkeys(("review", "warning", "expired"), AMBER),
    **dict.fromkeys(("fail", "fault", "failed"), RED),
}
_TICKS: dict[str | None, tuple[str, str]] = {
    None: ("✓ ", GREEN),
    Exclusion.UNREVIEWED: ("✓ ", AMBER),
    Exclusion.ROLLOUT: ("✓ ", DIM),
}
"""By why a take is left out of the training data, where the operator need not repeat it."""
_SLOW = 0.9  # of the declared rate
_CONSOLE = Console()


def line(*pieces: str | tuple[object, str]) -> Text:
    """Joins texts, and pairs of a text and its style."""
    pairs = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def _wrapped(text: Text, width: int, most: int) -> list[Text]:
    lines = list(text.wrap(_CONSOLE, width))
    if len(lines) > most:
        lines[most - 1].truncate(width - 1)
        lines[most - 1].append("…", DIM)
    return lines[:most]


def _spread(left: Text, right: Text, width: int) -> Text:
    left.truncate(max(1, width - right.cell_len - 2), overflow="ellipsis", pad=True)
    return Text.assemble(left, "  ", right)


def header(status: Status, width: int) -> list[Text]:
    operator = (status.operator, "bold") if status.operator else ("not logged in", AMBER)
    facts: list[tuple[object, str]] = []
    if (block := status.block) and block.seconds_to_break > 0:
        minutes = math.ceil(block.seconds_to_break / 60)
        facts += [("break in ", DIM), (f"{minutes} min  ", AMBER if minutes <= 10 else "")]
    elif block:
        facts += [("on break  " if block.on_break else "break due  ", AMBER)]
    state, hours = status.calibration.state, status.disk_hours_left
    word = {
        "none": "not set up",
        "ok": f"ok, {(status.calibration.age_s or 0) / 3600:.0f} h old",
    }
    facts += [
        ("calibration ", DIM),
        (word.get(state, state), _COLOURS.get(state, "")),
        ("  disk ", DIM),
        (f"{hours:.{1 if hours < 10 else 0}f} h", AMBER if hours < 1 else ""),
    ]
    return [_spread(line((status.rig, DIM), "  ", operator), line(*facts), width)]


def task(status: Status, width: int) -> list[Text]:
    chosen, take = status.task, status.take
    if take and (not chosen or take.task != chosen.id):
        chosen = None  # started with a task of its own
    count = line((status.usable_today, "bold"), (" usable today", DIM))
    if not chosen:
        hint = "No task; t chooses one" if status.tasks else "No task"
        what = (take.task, "bold") if take and take.task else (hint, DIM)
        return [_spread(line(what), count, width)]
    usable, target = chosen.usable, chosen.target
    count = line((usable, "bold"), (f" of {target} usable" if target else " usable", DIM))
    if target:
        full = min(10, 10 * usable // target)
        count = line(("━" * full, GREEN), ("─" * (10 - full), DIM), " ") + count
    instruction = line((" ".join(chosen.instruction.split()), "bold"))
    first, *lines = _wrapped(instruction, max(10, width - count.cell_len - 2), 2)
    if chosen.prompt:
        scene = line(("Scene: " if take else "Next scene: ", DIM), (chosen.prompt, BLUE))
        lines += _wrapped(scene, width, 2)
    return [_spread(first, count, width), *lines]


def _ails(stream: StreamStatus) -> bool:
    return not stream.up or stream.rate_hz < _SLOW * (stream.declared_hz or 0)


def streams(status: Status, width: int, height: int) -> list[Text]:
    """Lists the streams. Where they do not all fit, those in trouble come first."""
    every, named = status.streams, {name for alert in status.alerts for name in alert.streams}
    names, more = list(every), []
    if len(names) >= height:
        names.sort(key=lambda name: (every[name].up, name not in named))
        names = names[: max(0, height - 2)]
        more = [line((f"  and {len(every) - len(names)} more; ? lists all", DIM))]
    lines = [_spread(line(("STREAM", DIM)), line(("   Hz  lost offset", DIM)), width)]
    for name in names:
        stream, delay_ms = every[name], status.delays_ms.get(name)
        lost, colour = sum(stream.lost.values()), RED if not stream.up else AMBER
        numbers = line(
            (f"{stream.rate_hz:5.1f}" if stream.up else " down", colour if _ails(stream) else ""),
            (f"{lost:6}", AMBER if lost else DIM),
            f"{round(delay_ms):4} ms" if stream.up and delay_ms is not None else "      -",
        )
        dot = ("● ", colour if name in named or not stream.up else GREEN)
        lines.append(_spread(line(dot, name), numbers, width))
    return lines + more


def recent(status: Status, height: int) -> list[Text]:
    lines = [line(("RECENT TAKES", DIM))]
    for take in reversed(status.recent):
        notes = [flag for flag in ("discarded", "interrupted") if getattr(take, flag)]
        notes += ["failure"] * (take.outcome == "failure")
        notes += [found.text for found in take.findings if found.severity == take.verdict][:1]
        lines.append(
            line(
                _TICKS.get(take.left_out, ("✗ ", RED)),
                (time.strftime("%H:%M", time.localtime(take.start_ns / 1e9)), DIM),
                f"{take.duration_s:6.1f} s ",
                (f"{take.verdict or 'none':7}", _COLOURS.get(take.verdict or "", "")),
                ", ".join(notes),
            )
        )
    return (lines if status.recent else [*lines, line(("none yet", DIM))])[:height]


def _alert(alert: Alert) -> Text:
    colour = _COLOURS[alert.severity]
    label = (f" {alert.severity.upper()} ", f"bold {GROUND} on {colour}")
    return line(label, " ", (alert.text, f"bold {colour}"), alert.remedy and f" → {alert.remedy}")


def alerts(status: Status) -> list[Text]:
    lines = list(map(_alert, status.alerts))
    if (series := status.series) and series.done < series.takes:
        lines.append(line((f"Timed takes: {series.done} of {series.takes} are done", BLUE)))
    return lines


def check(result: CheckOutcome) -> list[Text]:
    """Returns the drift check's page."""
    lines = [line(("CALIBRATION CHECK", DIM))]
    for verdict, name, text in check_rows(result):
        lines += [
            Text(),
            line((name, "bold"), "  ", (verdict, _COLOURS.get(verdict, AMBER))),
            line(text),
        ]
    return [*lines, Text(), *map(line, check_notes(result))]


def fitted(texts: list[Text], width: int, height: int) -> list[Text]:
    """Returns whole texts, so that none loses its remedy, and a count of the rest."""
    lines: list[Text] = []
    for number, text in enumerate(texts):
        wrapped, left = _wrapped(text, width, height - 1), len(texts) - number
        if len(lines) + len(wrapped) + (left > 1) > height:
            return [*lines, line((f"and {left} more; ? lists all", DIM))]
        lines += wrapped
    return lines


def keys(pairs: Iterable[tuple[str, str]]) -> Text:
    return line(
        *(piece for key, what in pairs for piece in ((key, f"bold {BLUE}"), (f" {what}  ", DIM)))
    )
