"""The dataset card of a LeRobot export: `README.md`, as the Hugging Face Hub shows it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from rig.exchange.export.manifest import EpisodeEntry, Summary

CARD = "README.md"
_MOST_TASKS = 50
_FRONT_MATTER = """\
---
task_categories:
- robotics
tags:
- LeRobot
- teleop-rig
configs:
- config_name: default
  data_files: data/*/*.parquet
---
"""


def _text(value: object) -> str:
    """Keeps users' text from being read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))


def _table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield f"\n## {heading}\n"
    yield f"| {' | '.join(columns)} |"
    yield "|---" * len(columns) + "|"
    yield from (f"| {' | '.join(map(_text, row))} |" for row in rows)


def _tally(values: Iterable[str | None], absent: str = "not stated") -> str:
    counts = Counter(value or absent for value in values)
    return ", ".join(f"{value}: {count}" for value, count in counts.most_common()) or "none"


def _length(episodes: Sequence[EpisodeEntry]) -> str:
    seconds = sum(episode.duration_s for episode in episodes)
    return f"{seconds / 3600:.2f} hours ({seconds / 60:.1f} minutes)"


def _quality(summary: Summary, episodes: Sequence[EpisodeEntry]) -> Iterator[tuple[str, object]]:
    yield "Verdicts of the checks", _tally((own.verdict for own in episodes), "never checked")
    yield "Checks that found a fault", _tally(check for own in episodes for check in own.faults)
    yield "Decisions of reviewers", _tally((own.review for own in episodes), "not reviewed")
    yield "Awaiting review", summary.awaiting_review
    if scores := [own.score for own in episodes if own.score is not None]:
        yield "Score, from 0 to 1", f"median {median(scores):.2f}, lowest {min(scores):.2f}"
    share = summary.repeated_rows / summary.rows
    yield "Rows in which a sample repeats", f"{summary.repeated_rows} ({share:.2%})"
    yield "Episodes left out", _tally(Counter(summary.left_out).elements())
    yield "Episodes that could not be exported", len(summary.failed)


def dataset_card(summary: Summary, episodes: Sequence[EpisodeEntry], software: str) -> str:
    """Says nothing that the manifest does not, so it is as private as that."""
    if not (layout := summary.layout):
        return ""
    tasks: dict[str, list[EpisodeEntry]] = {}
    for episode in episodes:
        tasks.setdefault(episode.instruction or "(no instruction)", []).append(episode)
    commonest = sorted(tasks.items(), key=lambda task: -len(task[1]))[:_MOST_TASKS]
    contents = {
        "Robot": layout.robot or "not stated",
        "Episodes": summary.exported,
        "Length": _length(episodes),
        "Rows": f"{summary.rows} at {layout.rate_hz:g} Hz",
        "Tasks": len(tasks),
        "Operators": len({own.operator for own in episodes} - {None}) or "not stated",
        "Source": _tally(own.source for own in episodes),
        "Origin": _tally(own.origin for own in episodes),
        "Outcome": _tally(own.outcome for own in episodes),
    }
    features = [(name, f"{w}x{h}") for name, (w, h) in layout.image_sizes.items()]
    for key, vector in layout.vectors.items():
        named = zip(vector.names, vector.units, strict=True)
        columns = ", ".join(f"{name} ({unit})" if unit else name for name, unit in named)
        features.append((key, "; ".join(filter(None, [columns, vector.convention]))))
    by_task = ((task, len(own), _length(own)) for task, own in commonest)
    lines = [
        _FRONT_MATTER,
        f"A dataset in the format {summary.format}, exported by {software}. `manifest.json` lists "
        "its episodes and files, and `provenance/` has each episode's calibration, labels and "
        "checks.",
        *_table("Contents", ["", ""], contents.items()),
        *_table("Tasks", ["Instruction", "Episodes", "Length"], by_task),
        *_table("Features", ["Name", "Content"], features),
        *_table("Quality", ["", ""], _quality(summary, episodes)),
        "\n## Notes\n",
        *(f"- {_text(note.replace('`', ''))}" for note in summary.notes),
    ]
    return "\n".join(lines) + "\n"
