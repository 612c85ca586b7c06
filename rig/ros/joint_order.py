"""Finds the joints that an unnamed array commands: their order is in the controller's config."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

_COMPARED_ROWS = 500
_NEAR = 0.1
"""About how far a joint at rest may be from its command, in radians."""


def _natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts joint2 before joint10."""
    return [(len(part) * (place % 2), part) for place, part in enumerate(re.split(r"(\d+)", name))]


def sorted_joints(names: Iterable[str], commanded: Mapping[str, int]) -> list[str]:
    """In the order of the commands, so that the columns of a state and its action agree."""
    return sorted(names, key=lambda name: (commanded.get(name, np.inf), _natural_key(name)))


def followed_columns(
    command_ns: NDArray[np.int64],
    command: NDArray[np.float64],
    state_ns: NDArray[np.int64],
    state: NDArray[np.float64],
) -> list[int] | None:
    """For each column of the command, that of the state which clearly follows it; or None."""
    if not 1 < command.shape[1] <= state.shape[1]:
        return None
    rows = np.unique(np.linspace(0, len(command) - 1, _COMPARED_ROWS).astype(int))
    measured = state[np.searchsorted(state_ns, command_ns[rows]).clip(max=len(state) - 1)]
    columns = []
    with np.errstate(all="ignore"):
        for asked in command[rows].T:
            errors = np.nan_to_num(np.abs(measured - asked[:, None]).mean(axis=0), nan=np.inf)
            best, second = np.argsort(errors)[:2].tolist()
            if not errors[best] < min(errors[second] / 2, max(_NEAR, asked.std() / 2)):
                return None
            columns.append(best)
    return columns if len(set(columns)) == len(columns) else None
