"""Cuts rollouts to the spans in which a person had taken over."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from rig.catalog.row import CatalogRow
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
