"""Whether a probe policy does worse on the others' held-out episodes for learning from a batch."""

import numpy as np
from msgspec import Struct

from rig.analysis.curation.comparison import Comparison, Places
from rig.quality.ranking.learning import Probe
from rig.quality.ranking.task import evenly, spread
from rig.quality.series import Floats

_FOLDS = 4
_MOST_EPISODES = 128
_MOST_RUNS = 6
_MATTERS_FROM = 0.03
_DRIFT_SPREADS = 3


class Harm(Struct, frozen=True):
    change: float
    """Of the probe's squared error on held-out episodes, as a share; above 0 is worse."""
    interval: tuple[float, float]
    """95%, by resampling the held-out episodes."""
    is_harmful: bool


class _CrossValidation:
    def __init__(self, probe: Probe, episodes: Places) -> None:
        self._probe, self._folds = probe, [episodes[first::_FOLDS] for first in range(_FOLDS)]
        sums = list(map(probe.sums, self._folds))
        self._training = [sum(sums) - own for own in sums]

    def errors(self, added: Floats | float = 0) -> Floats:
        """Returns each episode's error, by a probe that has learnt the other folds and `added`."""
        residuals = [
            self._probe.residuals(self._probe.fit(training + added), fold)
            for fold, training in zip(self._folds, self._training, strict=True)
        ]
        return np.asarray((np.concatenate(residuals) ** 2).mean(axis=(1, 2)) + 1e-9)


def _errors(probe: Probe, batch: Places, others: Places) -> tuple[Floats, Floats]:
    """Returns them without and with the batch, which keeps its share of the data."""
    kept = others[evenly(len(others), _MOST_EPISODES)]
    validation = _CrossValidation(probe, kept)
    share = len(kept) / len(others) * (_FOLDS - 1) / _FOLDS
    return validation.errors(), validation.errors(probe.sums(batch) * share)


def harm(probe: Probe, comparison: Comparison) -> Harm:
    without, with_it = _errors(probe, comparison.batch, comparison.others)
    draws = np.random.default_rng(0).integers(len(without), size=(1000, len(without)))
    changes = with_it[draws].sum(axis=1) / without[draws].sum(axis=1) - 1
    change, (low, high) = with_it.sum() / without.sum() - 1, np.quantile(changes, [0.025, 0.975])
    is_harmful = change > _MATTERS_FROM and low > 0
    if is_harmful and comparison.runs:
        usual = []
        for place in evenly(len(comparison.runs), _MOST_RUNS):
            run = comparison.runs[place]
            before, after = _errors(probe, run, np.setdiff1d(comparison.others, run))
            usual.append(after.sum() / before.sum() - 1)
        is_harmful = change > np.median(usual) + _DRIFT_SPREADS * spread(np.array(usual))
    interval = round(float(low), 3), round(float(high), 3)
    return Harm(round(float(change), 3), interval, bool(is_harmful))
