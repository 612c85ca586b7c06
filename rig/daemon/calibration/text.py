"""A check in words, for the command line and the screen."""

from collections.abc import Iterator

from rig.daemon.calibration.records import CheckOutcome


def check_rows(check: CheckOutcome) -> Iterator[tuple[str, str, str]]:
    """Yields the verdict, the stream, and what was found."""
    for name, result in check.results.items():
        figures = check.cameras[name].figures if name in check.cameras else ""
        yield result.verdict, name, f"{figures}: {result.text}" if figures else result.text
    for name, rest in check.arms.items():
        yield "", name, rest.text


def check_notes(check: CheckOutcome) -> Iterator[str]:
    for name, result in check.latest.items():
        if result.verdict != "pass" and result.t_ns != check.t_ns:
            yield f"the earlier result of {name} stands: {result.verdict}, {result.text}"
    if count := len(check.sent_to_review):
        yield f"sent to `rig review`: {count} episode{'s' * (count > 1)} since the last good check"
    if check.picture:
        yield f"picture: {check.picture}"
    refusal = "; takes are refused until a check passes or is overridden" * check.blocks
    yield f"result: {check.verdict}{refusal}"
