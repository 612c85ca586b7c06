"""A report as plain JSON. The terminal, the CSV and the page only show it."""

from collections import Counter

from rig.catalog.listing import Listing
from rig.catalog.row import plain_text
from rig.catalog.selection import Selection, select
from rig.report.agreement import agreement, audit
from rig.report.consistency import disagreements
from rig.report.coverage import coverage
from rig.report.drift import drift, read_checks
from rig.report.flags import flags
from rig.report.groups import Row, grouped
from rig.report.hours import hours, rejections
from rig.report.trends import interventions, jerk
from rig.storage.location import Location


def build_report(folder: Location, listing: Listing, selection: Selection) -> Row:
    selected = select(listing.episodes, selection)
    takes, entries = grouped(selected), selected.matching
    checks, damaged_checks = read_checks(folder, (entry.path for entry in listing.episodes))
    checks = [
        check
        for check in checks
        if selection.covers(check.t_ns)
        and (not selection.rig or plain_text(check.rig or "") in selection.rig)
    ]
    report = {
        "folder": str(folder),
        "since": selection.since,
        "until": selection.until,
        **hours(takes),
        "awaiting_review": sum(entry.status.awaiting_review for entry in entries),
        "left_out": dict(selected.counts().most_common()),
        "advice": selected.advice(),
        "unchecked": sum(not it.verdict for it in entries),
        "origins": dict(Counter(it.origin or "unknown" for it in entries).most_common()),
        "copies": sum(len(row.copies) for row in entries),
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
