"""An episode as a Rerun recording."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from rig.catalog.episode import Episode
from rig.episode.stream import Stream
from rig.errors import RigError

TIMELINE = "take"
_QUALITY = (cv2.IMWRITE_JPEG_QUALITY, 90)


def _times(episode: Episode, t_ns: Any) -> list[rr.TimeColumn]:
    since = (np.asarray(t_ns, np.int64) - episode.metadata.start_ns).astype("timedelta64[ns]")
    return [rr.TimeColumn(TIMELINE, duration=since)]


def save(episode: Episode, path: Path) -> None:
    """Writes a file that gets its name only once it is whole."""
    draft = path.with_name(f".{path.name}.draft")
    recording = rr.RecordingStream("rig")
    try:
        recording.save(draft)
        try:
            _send(episode, recording)
            recording.flush()
        finally:
            recording.disconnect()
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def show(episode: Episode) -> None:
    recording = rr.RecordingStream("rig")
    try:
        recording.spawn()
        _send(episode, recording)
        recording.flush()
    except RuntimeError as error:
        raise RigError(f"Rerun did not open ({error}); give --save FILE.rrd instead") from None


def _send(episode: Episode, recording: rr.RecordingStream) -> None:
    """Sends every sample at its own time, counted from the start of the take."""
    pictures, plots = [], []
    for name, stream in episode.streams.items():
        if stream.spec.is_image:
            _send_pictures(episode, stream, recording)
            pictures.append(rrb.Spatial2DView(origin=name, name=name))
        elif len(stream):
            spec = stream.spec
            labels = [
                column if unit in ("", "unknown") else f"{column} ({unit})"
                for column, unit in zip(spec.names, spec.units, strict=True)
            ]
            recording.log(name, rr.SeriesLines(names=labels), static=True)
            columns = rr.Scalars.columns(scalars=stream[:])
            recording.send_columns(name, _times(episode, stream.t_ns), columns)
            plots.append(rrb.TimeSeriesView(origin=name, name=name))

    start_ns = episode.metadata.start_ns
    heading = (episode.id, episode.instruction, episode.outcome, episode.verdict)
    events = [(start_ns, "INFO", ", ".join(filter(None, heading)))]
    events += [(m.get("t_ns") or start_ns, "INFO", f"mark: {m['value']}") for m in episode.marks]
    for finding in episode.findings:
        level = {"fail": "ERROR", "review": "WARN"}.get(finding.severity, "INFO")
        events.append(
            (start_ns + round(finding.start_s * 1e9), level, f"{finding.text}: {finding.remedy}")
        )
    moments_ns, levels, texts = zip(*events, strict=True)
    columns = rr.TextLog.columns(text=list(texts), level=list(levels))
    recording.send_columns("events", _times(episode, moments_ns), columns)
    rows = [rrb.Grid(*views) for views in (pictures, plots) if views]
    layout = rrb.Vertical(*rows, rrb.TextLogView(origin="events"), row_shares=[*[3] * len(rows), 1])
    recording.send_blueprint(layout)


def _send_pictures(episode: Episode, stream: Stream, recording: rr.RecordingStream) -> None:
    # Rerun needs FFmpeg installed for H.264, and raw frames would fill the memory.
    name, scale_m = stream.name, stream.spec.scale_m
    for t_ns, frame in zip(stream.t_ns.tolist(), stream, strict=True):
        since = np.timedelta64(t_ns - episode.metadata.start_ns, "ns")
        recording.set_time(TIMELINE, duration=since)
        if scale_m:
            recording.log(name, rr.DepthImage(frame, meter=1 / scale_m))
        else:
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), _QUALITY)[1]
            recording.log(name, rr.EncodedImage(contents=jpeg.tobytes(), media_type="image/jpeg"))
