"""The operator's part of the status, in words."""

from rig.control.status import BlockStatus, ComparisonStatus, SeriesStatus, TaskStatus


def span_text(seconds: float) -> str:
    """Returns a duration that reads well, and speaks well."""
    count, unit = (round(seconds / 60), "minute") if seconds >= 90 else (round(seconds), "second")
    return f"{max(1, count)} {unit}{'s' * (count > 1)}"


def block_text(block: BlockStatus | None) -> str:
    if not block:
        return "rested"
    if block.on_break:
        return f"on a break for {span_text(block.break_left_s)} more"
    if not block.seconds_to_break:
        return "break after this take"
    return f"break in {span_text(block.seconds_to_break)}"


def series_text(series: SeriesStatus, recording: bool) -> str:
    what = "recording" if recording else "starts"
    if series.waiting_for:
        what = f"waiting, because {series.waiting_for}"
    return f"take {min(series.done + 1, series.takes)} of {series.takes}: {what}"


def comparison_text(comparison: ComparisonStatus | None) -> str:
    if not comparison:
        return "no comparison has begun"
    if comparison.over:
        result = f"{comparison.best} is best" if comparison.best else "no policy is clearly best"
        return f"the comparison is over after {comparison.trials} trials: {result}"
    number = comparison.round or comparison.rounds
    return (
        f"comparing {', '.join(comparison.policies)}: round {number} of at most {comparison.rounds}"
    )


def task_lines(task: TaskStatus | None) -> list[str]:
    if not task:
        return []
    count = f"{task.usable} of {task.target}" if task.target else task.usable
    scene = [f"scene: {task.prompt}"] if task.prompt else []
    return [f"task {task.id} ({count} usable): {task.instruction}", *scene]
