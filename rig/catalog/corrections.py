"""Cuts rollouts to the spans in which a person had taken over."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rig.catalog.row import CatalogRow
from rig.episode.labels import Span
from rig.episode.layout import Times
from rig.errors import RigError


def cut_to_corrections(rows: Sequence[CatalogRow], lead_in_s: float = 0) -> list[CatalogRow]:
    """Returns a row for each correction, trimmed to it.

    A lead-in reaches back no further than the episode's trim, or the correction before.
    """
    if not 0 <= lead_in_s < math.inf:
        raise RigError(f"the lead-in is {lead_in_s} s; give 0 or more")
    cut = []
    for row in rows:
        earliest_ns = row.status.kept_ns[0]
        for span in row.status.corrections:
            # A trim includes its stop, and a correction does not.
            kept_ns = max(earliest_ns, span.start_ns - round(lead_in_s * 1e9)), span.stop_ns - 1
            cut.append(replace(row, status=replace(row.status, kept_ns=kept_ns)))
            earliest_ns = span.stop_ns
    return cut


def inside(t_ns: Times, spans: Iterable[Span]) -> NDArray[np.bool_]:
    mask = np.zeros(len(t_ns), bool)
    for span in spans:
        mask |= (t_ns >= span.start_ns) & (t_ns < span.stop_ns)
    return mask


def human_commands(sent_ns: Times, index: Times, t_ns: Times, span: Span) -> Times:
    """Returns `index` with commands from within the correction for its steps.

    At either end, the command next to a step may still be the policy's.
    """
    if not len(own := np.flatnonzero(inside(sent_ns, [span]))):
        raise RigError("no command was sent during it; correct its ends in `rig review`")
    return np.where(inside(t_ns, [span]) & (index >= 0), index.clip(own[0], own[-1]), index)
