"""The rig's state in one word, and its timer, as every operator's screen shows them."""

import math

from rig.control.status import Status


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def headline(status: Status | None) -> tuple[str, str]:
    """Returns the word and the timer."""
    if status is None:
        return "OFF", ""
    faults = [alert for alert in status.alerts if alert.severity == "fault"]
    series = status.series
    countdown = clock(math.ceil(series.left_s)) if series and series.done < series.takes else ""
    if take := status.take:
        return "FAULT" if faults else "REC", countdown or clock(take.elapsed_s)
    if status.state != "ready":
        return "WAIT", ""
    if (block := status.block) and block.on_break:
        return "BREAK", clock(block.break_left_s)
    past = [alert for alert in faults if alert.check == "interrupted" or alert.of_last_take]
    if len(past) < len(faults) or status.refuses_takes:
        return "FAULT", ""
    return "REDO" if past else "READY", countdown
