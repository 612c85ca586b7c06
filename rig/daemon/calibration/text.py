"""A check in words, for the command line and the screen."""

from collections.abc import Iterator

from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.state import results_of


def _figures(result: Entry) -> str:
    if result.get("displacement_mm") is None:
        return ""
    return (
        f"{result['displacement_mm']:.2f} mm, {result['rotation_deg']:.2f} deg "
        f"(noise floor {result['floor_mm']:.2f} mm, {result['floor_deg']:.2f} deg): "
    )


def check_rows(check: Entry) -> Iterator[tuple[str, str, str]]:
    """The verdict, the stream, and what was found."""
    for name, result in results_of(check).items():
        yield result["verdict"], name, _figures(result) + result["reason"]
    for name, rest in check["arms"].items():
        yield "", name, rest["text"]


def check_notes(check: Entry) -> Iterator[str]:
    for name, it in check["standing"].items():
        if it["verdict"] != "pass" and it["t_ns"] != check["t_ns"]:
            yield f"the earlier result of {name} stands: {it['verdict']}, {it['reason']}"
    if count := len(check["sent_to_review"]):
        yield f"sent to `rig review`: {count} episode{'s' * (count > 1)} since the last good check"
    if check["picture"]:
        yield f"picture: {check['picture']}"
    refusal = "; takes are refused until a check passes or is overridden" * check["blocks"]
    yield f"result: {check['verdict']}{refusal}"
