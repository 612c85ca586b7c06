"""A report as plain JSON. The terminal, the CSV and the page only show it."""

from collections import Counter

from rig.catalog.listing import Listing
from rig.report.agreement import agreement, audit
from rig.report.consistency import disagreements
from rig.report.coverage import coverage
from rig.report.drift import drift, read_checks
from rig.report.flags import flags
from rig.report.groups import Row, day_of, grouped
from rig.report.hours import hours, rejections
from rig.report.trends import interventions, jerk
from rig.storage.location import Location


def build_report(
    folder: Location, listing: Listing, since: str | None = None, until: str | None = None
) -> Row:
    """`since` and `until` are local days, as YYYY-MM-DD, and both are included."""
    distinct = listing.episodes
    takes = grouped(distinct)
    checks, damaged_checks = read_checks(folder, (entry.path for entry in listing.episodes))
    if since or until:
        first, last = since or "0", until or "9"
        takes = [it for it in takes if first <= (it.day or "") <= last]
        checks = [it for it in checks if first <= (day_of(it.t_ns) or "") <= last]
    entries = [take.entry for take in takes]
    awaiting = [it for it in entries if it.status.awaiting_review]
    report = {
        "folder": str(folder),
        "since": since,
        "until": until,
        **hours(takes),
        "awaiting_review": len(awaiting),
        "usable_hours_awaiting_review": sum(it.kept_s for it in awaiting if it.status.usable)
        / 3600,
        "unchecked": sum(not it.verdict for it in entries),
        "origins": dict(Counter(it.origin or "unknown" for it in entries).most_common()),
        "copies": sum(len(row.copies) for row in distinct),
        "damaged": [it._asdict() for it in (*listing.damaged, *damaged_checks)],
        "rejections": rejections(takes),
        "interventions": interventions(takes),
        "jerk": jerk(takes),
        "drift": drift(checks),
        "coverage": coverage(takes),
        "agreement": agreement(takes),
        "audit": audit(takes),
        "disagreements": disagreements(takes),
    }
    return report | {"flags": flags(report)}
