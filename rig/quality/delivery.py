"""Judges another recorder's episodes against each other, as they have no rig's baselines."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from rig.episode.qa import Baselines, QaResult
from rig.episode.reader import EpisodeReader
from rig.errors import RigError
from rig.jobs.mapper import Workers
from rig.quality.lag import pooled
from rig.quality.summary import TakeSummary, usual_view
from rig.quality.verdict import Assessment, assess, save_qa

_MOST_VIEWS = 100
_LAG_NEIGHBOURS = 8


def _datasets(assessments: Sequence[Assessment]) -> list[list[int]]:
    """Returns the places of the episodes of each dataset; of single files, of each folder."""
    by_path = defaultdict(list)
    for place, assessment in enumerate(assessments):
        source = assessment.metadata.imported_from
        by_path[Path(source.path if source else ""), assessment.metadata.robot].append(place)
    datasets: dict[object, list[int]] = defaultdict(list)
    for (path, robot), places in by_path.items():
        datasets[path if len(places) > 1 else path.parent, robot] += places
    return list(datasets.values())


def _baselines(summaries: list[TakeSummary]) -> list[Baselines]:
    """Returns for each episode what the others come to."""
    baselines = [Baselines() for _ in summaries]
    for camera in {name for summary in summaries for name in summary.cameras}:
        views = {at: one.views[camera] for at, one in enumerate(summaries) if camera in one.views}
        if len(views) == 2:  # there is no majority to say which is right
            for place, other in permutations(views):
                baselines[place].views[camera] = views[other]
        elif len(views) > 2:
            usual = usual_view(list(views.values())[:: 1 + len(views) // _MOST_VIEWS])
            for place in views:
                baselines[place].views[camera] = usual
        # Only its neighbours, so that a lag that began on the way is noticed.
        for place, own in enumerate(baselines):
            first = max(0, min(place - _LAG_NEIGHBOURS // 2, len(summaries) - _LAG_NEIGHBOURS - 1))
            around = summaries[first:place] + summaries[place + 1 : first + _LAG_NEIGHBOURS + 1]
            if curves := [other.lags[camera].curve for other in around if camera in other.lags]:
                own.lag_curves[camera] = pooled(curves)
    return baselines


def judge_together(assessments: Sequence[Assessment]) -> list[QaResult]:
    """Returns a result for each. Give them in the order in which they were recorded."""
    results = {}
    for places in _datasets(assessments):
        baselines = _baselines([assessments[place].summary for place in places])
        for place, own in zip(places, baselines, strict=True):
            results[place] = assessments[place].result(own)
    return [results[place] for place in range(len(assessments))]


def _assess_stored(path: Path) -> Assessment:
    return assess(EpisodeReader(path), verify=False)


def judge_imported(paths: Sequence[Path], workers: Workers) -> None:
    """Stores new verdicts in those episodes of an import that have only been judged alone."""
    if len(paths) < 2:
        return
    done = workers.map(_assess_stored, paths, lambda path: [path], light=True)
    sound = {
        path: one for path, one in zip(paths, done, strict=True) if isinstance(one, Assessment)
    }
    for path, qa in zip(sound, judge_together(list(sound.values())), strict=True):
        with suppress(RigError):  # one that is damaged or freed keeps the verdict that it has
            stored = (episode := EpisodeReader(path)).qa
            if stored and not stored.judged_ns and stored.baselines == Baselines() != qa.baselines:
                save_qa(episode, qa)
