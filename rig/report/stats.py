"""The statistics of the report. Each is None where the data cannot tell."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

Z_95 = 1.959963984540054

Span = tuple[str, int, int]
"""A phase's name, start and end."""


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def cohens_kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Returns the agreement beyond chance, or None if both always gave the same answer."""
    count, agreed = len(pairs), sum(first == second for first, second in pairs)
    firsts, seconds = Counter(pair[0] for pair in pairs), Counter(pair[1] for pair in pairs)
    by_chance = sum(times * seconds[answer] for answer, times in firsts.items())
    return ratio(count * agreed - by_chance, count * count - by_chance)


def wilson_interval(hits: int, count: int) -> tuple[float, float] | None:
    """Returns the 95% interval of a share, which holds for few trials and near 1 too."""
    if not count:
        return None
    middle, scale = hits + Z_95**2 / 2, count + Z_95**2
    spread = Z_95 * math.sqrt(hits * (count - hits) / count + Z_95**2 / 4)
    return max(0, (middle - spread) / scale), min(1, (middle + spread) / scale)


def quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolates linearly between the sorted values."""
    below, part = divmod((len(ordered) - 1) * share, 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * part


def overlap(first: Sequence[Span], second: Sequence[Span]) -> float | None:
    """Returns the intersection over union of two people's phases, matched by name."""
    both = either = 0
    for name in {span[0] for span in (*first, *second)}:
        sides = [[span[1:] for span in spans if span[0] == name] for spans in (first, second)]
        for start, end in pairwise(sorted({t for side in sides for span in side for t in span})):
            inside = [any(a <= start and end <= b for a, b in side) for side in sides]
            both, either = both + (end - start) * all(inside), either + (end - start) * any(inside)
    return ratio(both, either)


def common_slope(groups: Iterable[Sequence[tuple[float, float]]]) -> tuple[float, float] | None:
    """Returns the least-squares slope and its standard error. Each group has its own level."""
    xx = xy = yy = 0.0
    freedom = -1
    for points in groups:
        mean_x, mean_y = (sum(values) / len(points) for values in zip(*points, strict=True))
        freedom += len(points) - 1
        for x, y in points:
            dx, dy = x - mean_x, y - mean_y
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    if freedom < 1 or xx < 1e-12:
        return None
    return xy / xx, math.sqrt(max(0, yy - xy * xy / xx) / freedom / xx)
