"""A report's figures. The terminal, the CSV and the page only show them."""

from collections import Counter

from msgspec.structs import asdict

from rig.analysis.rollouts.evaluation import evaluations
from rig.catalog.listing import Listing
from rig.catalog.row import day_of, plain_text
from rig.catalog.selection import Selection, select
from rig.report.agreement import agreement, audit
from rig.report.consistency import disagreements
from rig.report.coverage import coverage
from rig.report.drift import drift, read_checks
from rig.report.flags import flags
from rig.report.groups import grouped
from rig.report.hours import finest_groups, groups_by_key, last_week, totals
from rig.report.model import Report, Unreadable
from rig.report.rejections import rejections
from rig.report.trends import interventions, jerk
from rig.storage.location import Location


def build_report(folder: Location, listing: Listing, selection: Selection) -> Report:
    selected = select(listing.episodes, selection)
    episodes, rows = grouped(selected), selected.matching
    checks, damaged_checks = read_checks(folder, (row.path for row in listing.episodes))
    checks = [
        check
        for check in checks
        if selection.covers(check.t_ns)
        and (not selection.rig or plain_text(check.rig or "") in selection.rig)
    ]
    by_date = selection.since or selection.until
    report = Report(
        folder=str(folder),
        since=selection.since,
        until=selection.until,
        **asdict(totals(episodes)),
        last_week=last_week(episodes),
        by=groups_by_key(episodes),
        hours=finest_groups(episodes),
        awaiting_review=sum(row.status.awaiting_review for row in rows),
        left_out=dict(selected.counts().most_common()),
        advice=selected.advice(),
        unchecked=sum(not row.verdict for row in rows),
        undated=sum(not day_of(row.start_ns) for row in (listing.episodes if by_date else rows)),
        origins=dict(Counter(row.origin for row in rows).most_common()),
        copies=sum(len(row.copies) for row in rows),
        damaged=[Unreadable(*damage) for damage in (*listing.damaged, *damaged_checks)],
        rejections=rejections(episodes),
        interventions=interventions(episodes),
        evaluations=evaluations(rows),
        jerk=jerk(episodes),
        drift=drift(checks),
        coverage=coverage(episodes, listing.episodes),
        agreement=agreement(episodes),
        audit=audit(episodes),
        disagreements=disagreements(episodes),
    )
    report.flags = flags(report)
    return report
