"""Measures the success classifier on Push-T rollouts and on real frames.

python -m tools.classifier_trials DATA [--keep FOLDER]

It needs gym-pusht, installed as tools/curation/closed_loop.py says.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from rig.analysis.classifier.encoder import Encoder, find_weights
from rig.analysis.classifier.model import LEAST_OF_EACH, Classifier
from rig.cli.classify import DEFAULT_MODEL
from tools.curation.pusht import COVERAGE, STEPS, Policy, PushTEnv

GOAL = (256, 256, np.pi / 4)
ROLLOUTS, CHANGED, DRAWS = 500, 100, 20
NEAR_MISS = 0.6
CHANGES = {
    "half the light": lambda frame: frame // 2,
    "camera moved by 5%": lambda frame: np.roll(frame, 11, 1),
    "camera moved by 1%": lambda frame: np.roll(frame, 2, 1),
    "another table": lambda frame: np.where(
        frame.min(2, keepdims=True) > 250, np.uint8([200, 170, 120]), frame
    ),
}


def rollout(policy, seed, enough):
    """Returns the last frame and the goal's coverage. It ends once that is `enough`."""
    env = PushTEnv(observation_width=224, observation_height=224)
    state, _ = env.reset(seed=seed)
    targets = []
    for _ in range(STEPS):
        targets = targets or list(policy(state[None])[0])
        state, _, _, _, info = env.step(targets.pop(0))
        if info["coverage"] > enough:
            break
    return env._render(), info["coverage"]


def pusht(data, enough):
    saved = np.load(data / "curation/pusht/pusht206.npz")
    parts = (np.split(saved[key].astype(float), saved["ends"][:-1]) for key in ("state", "action"))
    policy = Policy(list(zip(*parts, strict=True)), GOAL)
    frames, coverage = zip(
        *(rollout(policy, 20_000 + n, enough) for n in range(ROLLOUTS)), strict=True
    )
    return np.array(frames), np.array(coverage)


def real(data, robot, which):
    paths = sorted((data / "curation/end_frames" / robot).glob(f"*_{which}.jpg"))
    return [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths]


def report(title, draws):
    """Each draw has the labelled features and outcomes, and then those to be predicted."""
    calls, truths = [], []
    for labelled, outcomes, later, truth in draws:
        if min(outcomes.sum(), (~outcomes).sum()) < LEAST_OF_EACH:
            calls += [None] * len(truth)
        else:
            calls += [one.outcome for one in Classifier(labelled, outcomes).predict(later)]
        truths += list(truth)
    calls, truths = np.array(calls), np.array(truths)
    success, failure = calls == "success", calls == "failure"
    right, called = (success & truths) | (failure & ~truths), success | failure
    false, abstained = (success & ~truths).sum(), 1 - called.mean()
    print(
        f"{title}: accuracy {right.sum() / (called.sum() or np.nan):.1%}, "
        f"precision {(success & truths).sum() / (success.sum() or np.nan):.1%} "
        f"({false} false of {success.sum()}), abstained {abstained:.0%}",
        flush=True,
    )


def pusht_draws(features, successes, labels, later=None):
    """The last rollouts are never labelled. They are predicted alone if `later` replaces them."""
    chance = np.random.default_rng(0)
    for _ in range(DRAWS):
        taught = chance.choice(ROLLOUTS - CHANGED, labels, replace=False)
        rest = np.setdiff1d(np.arange(ROLLOUTS), taught)
        tested = (
            (features[rest], successes[rest]) if later is None else (later, successes[-CHANGED:])
        )
        yield features[taught], successes[taught], *tested


def real_draws(last, middle, labels):
    """An episode that is cut off at 60% stands in for a failure. Later ones are tried both ways."""
    chance = np.random.default_rng(1)
    later = np.concatenate([last[labels:], middle[labels:]])
    for _ in range(DRAWS):
        outcomes = chance.random(labels) < 0.6
        taught = np.where(outcomes[:, None, None, None], last[:labels], middle[:labels])
        yield taught, outcomes, later, np.arange(len(later)) < len(later) / 2


def trials(data, kept):
    encoder = Encoder(find_weights(DEFAULT_MODEL))

    def remembered(name, make):
        if not (path := kept / f"{name}.npz").exists():
            np.savez_compressed(path, *make())
        return list(np.load(path).values())

    def encoded(name, frames):
        return remembered(name, lambda: [np.array([[encoder(frame)] for frame in frames])])[0]

    for robot in ("cr5", "g1"):
        last, middle = (encoded(robot + end, real(data, robot, end)) for end in ("last", "mid"))
        for labels in (20, 50):
            report(f"{robot}, {labels} labels", real_draws(last, middle, labels))
    for enough in (COVERAGE, 0.9):
        name = f"Push-T ending at {enough:.0%}"
        frames, coverage = remembered(name, lambda enough=enough: pusht(data, enough))
        features, successes = encoded(f"{name}, encoded", frames), coverage > COVERAGE
        near = (~successes & (coverage > NEAR_MISS)).sum()
        print(f"{name}: {successes.sum()} successes, {(~successes).sum()} failures, {near} near")
        for labels in (20, 50, 200):
            report(f"  {labels} labels", pusht_draws(features, successes, labels))
    shuffled = np.random.default_rng(0).permutation(successes)
    report("  200 labels, shuffled", pusht_draws(features, shuffled, 200))
    for change, changed in CHANGES.items():
        later = encoded(change, map(changed, frames[-CHANGED:]))
        report(f"  200 labels, {change}", pusht_draws(features, successes, 200, later))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the frames and features")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials(options.data, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
