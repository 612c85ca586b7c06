"""One task's classifier: kernel ridge regression, calibrated and validated in time order.

Features have the shape (episode, camera, stage, number). Labelled episodes come oldest first.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit, softmax

from rig.episode.labels import CONFIDENT, Prediction

PRECISION = 0.95
LEAST_OF_EACH = 2
"""Successes, and failures, from which the next episode can be predicted."""
_LEAST_SHOWN = 5
"""The failures, and the calls of success, that the validation must hold."""
_RIDGE, _MISLABELLED = 0.02, 0.01
_NOVELTY = 1.5
"""A picture is of a new scene if it is this much farther from its like than labelled ones are."""
_NEAR = 0.6
"""Nor is it new within this share of the mean distance, however alike the labelled ones are."""
_USUAL, _NEIGHBOURS, _BATCH = 0.95, 10, 256
_SLOPES, _MIDDLES = (
    axis.reshape(-1, 1) for axis in np.meshgrid(np.geomspace(0.5, 40, 24), np.linspace(0, 1, 41))
)

type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type Features = NDArray[np.float16]


class Validation(Struct, frozen=True):
    """Each labelled episode was predicted from those before it."""

    episodes: int = 0
    accuracy: float | None = None
    """Had it never abstained."""
    precision: float | None = None
    """Of those that it would call a success."""
    abstained: float | None = None


class _Calibration:
    """Averages logistic curves from score to probability, so that few labels leave it unsure."""

    def __init__(self, scores: Floats, successes: Flags) -> None:
        log_odds = np.log((successes.sum() + 1) / ((~successes).sum() + 1))
        curves = expit(_SLOPES * (scores - _MIDDLES) + log_odds)
        curves = _MISLABELLED + (1 - 2 * _MISLABELLED) * curves
        self._weights = softmax(np.log(np.where(successes, curves, 1 - curves)).sum(1))
        # Demonstrations mostly succeed, which says nothing for a rollout.
        self._log_odds = min(log_odds, 0)

    def __call__(self, scores: Floats) -> Floats:
        probabilities: Floats = self._weights @ expit(
            _SLOPES * (scores - _MIDDLES) + self._log_odds
        )
        return probabilities


def _threshold(probabilities: Floats, successes: Flags) -> float:
    """Returns the least probability from which on PRECISION is shown; infinity if there is none."""
    if (~successes).sum() < _LEAST_SHOWN:
        return np.inf
    for threshold in (CONFIDENT, *np.sort(probabilities[probabilities > CONFIDENT])):
        called = successes[probabilities >= threshold]
        if len(called) >= _LEAST_SHOWN and called.mean() >= PRECISION:
            return float(threshold)
    return np.inf


def _share(hits: Flags) -> float | None:
    return float(hits.mean()) if len(hits) else None


class Classifier:
    def __init__(self, features: Features, successes: Flags) -> None:
        """It needs LEAST_OF_EACH of each outcome."""
        self._successes, self._mean = successes, features.mean(0, dtype=np.float32)
        spread = features.var(0, dtype=np.float32).sum(-1, keepdims=True)
        self._scale = np.sqrt(2 * spread + 1e-3)  # so that squared distances are 1 on average
        self._labelled = self._scaled(features)
        kernel, self._apart = self._compare(features)
        self._factor = cholesky(kernel + _RIDGE * np.eye(len(kernel)), lower=True)
        self._coefficients = cho_solve((self._factor, True), successes.astype(float))

        self._apart[:, *np.diag_indices(len(kernel))] = np.inf  # no episode is its own neighbour
        self._farthest = {outcome: self._limit(outcome) for outcome in (True, False)}
        self.validation = self._validate()

    def _scaled(self, features: Features) -> NDArray[np.float32]:
        """Also puts the episodes' axis after the stages'."""
        scaled: NDArray[np.float32] = (features - self._mean) / self._scale
        return np.moveaxis(scaled, 0, 2)

    def _compare(self, features: Features) -> tuple[Floats, Floats]:
        """Returns the kernel with the labelled episodes, and each camera's distances to them."""
        own, labelled = self._scaled(features), self._labelled
        squares = (own**2).sum(-1)[..., None] + (labelled**2).sum(-1)[:, :, None]
        distances = np.maximum(squares - 2 * own @ labelled.mT, 0)
        return np.exp(-distances / 2).mean((0, 1), dtype=float), distances.mean(1)

    def _nearest(self, apart: Floats, outcome: bool) -> Floats:
        nearest: Floats = apart[:, :, self._successes == outcome].min(2)
        return nearest

    def _limit(self, outcome: bool) -> Floats:
        """Returns how far, for each camera, an episode may be from the nearest of its outcome."""
        usual = self._nearest(self._apart, outcome)[:, self._successes == outcome]
        return _NOVELTY * np.quantile(usual, _USUAL, 1, keepdims=True) + 0.05

    def _validate(self) -> Validation:
        # The Cholesky factor whitens each label against those before it: one solve predicts all.
        successes, factor = self._successes, self._factor
        errors = solve_triangular(factor, successes.astype(float), lower=True) * np.diag(factor)
        seen = [np.cumsum(side) - side for side in (successes, ~successes)]
        validated = np.minimum(*seen) >= LEAST_OF_EACH
        scores, successes = (successes - errors)[validated], successes[validated]
        self._calibration = _Calibration(scores, successes)
        probabilities = self._calibration(scores)
        self._threshold = _threshold(probabilities, successes)
        called, failed = probabilities >= self._threshold, probabilities <= 1 - CONFIDENT
        return Validation(
            len(scores),
            accuracy=_share((scores > 0.5) == successes),
            precision=_share(successes[called]),
            abstained=_share(~(called | (failed & self.is_precise))),
        )

    @property
    def is_precise(self) -> bool:
        return self._threshold < np.inf

    def _predictions(self, scores: Floats, apart: Floats, moved: Flags) -> list[Prediction]:
        is_near = {
            outcome: (self._nearest(apart, outcome) <= np.maximum(farthest, _NEAR)).all(0) & ~moved
            for outcome, farthest in self._farthest.items()
        }
        predictions = []
        for number, probability in enumerate(self._calibration(scores).round(4).tolist()):
            if not (is_near[True][number] or is_near[False][number]):
                prediction = Prediction(abstained="new scene")
            elif not is_near[probability > 0.5][number]:
                prediction = Prediction(abstained="uncertain")
            elif not self.is_precise:
                prediction = Prediction(None, probability, "precision not shown")
            elif probability >= self._threshold:
                prediction = Prediction("success", probability)
            elif probability <= 1 - CONFIDENT:
                prediction = Prediction("failure", probability)
            else:
                prediction = Prediction(None, probability, "uncertain")
            predictions.append(prediction)
        return predictions

    def _has_moved(self, features: Features, apart: Floats) -> Flags:
        """Finds episodes that are much more like their neighbours in time than any labelled one.

        Failures vary so widely that, to a camera that has moved, a success passes for one of them.
        """
        own, to_labelled = self._scaled(features), apart.min(2)
        to_neighbours = np.full(to_labelled.shape, np.inf)
        for gap in range(1, _NEIGHBOURS + 1):
            distances = ((own[:, :, gap:] - own[:, :, :-gap]) ** 2).sum(-1).mean(1)
            for side in (to_neighbours[:, gap:], to_neighbours[:, :-gap]):
                np.minimum(side, distances, out=side)
        tightest = np.minimum(*self._farthest.values())
        moved: Flags = (to_labelled > np.maximum(_NOVELTY * to_neighbours, tightest)).any(0)
        return moved

    def predict(self, features: Features) -> list[Prediction]:
        """The episodes come oldest first."""
        predictions = []
        for batch in np.array_split(features, len(features) // _BATCH + 1):
            kernel, apart = self._compare(batch)
            moved = self._has_moved(batch, apart)
            predictions += self._predictions(kernel @ self._coefficients, apart, moved)
        return predictions

    def second_opinions(self) -> list[Prediction]:
        """Predicts each labelled episode from all the others."""
        inverse = cho_solve((self._factor, True), np.eye(len(self._factor)))
        scores = self._successes - self._coefficients / np.diag(inverse)
        return self._predictions(scores, self._apart, np.zeros(len(scores), bool))
