"""The intrinsics of a camera, for its images at their exported size."""

from typing import Annotated

import msgspec
from msgspec import Struct

from rig.catalog.episode import Episode
from rig.episode.stream import Stream
from rig.exchange.export.framing import framing
from rig.exchange.export.options import Fit
from rig.streams import StreamSpec

# RealSense's variants of Brown-Conrady differ from OpenCV's only in applying the small tangential
# terms after the radial ones, so its own ROS driver calls them all `plumb_bob` too.
ROS_MODELS = {
    **dict.fromkeys(("none", "plumb_bob", "brown_conrady"), ("plumb_bob", 5)),
    **dict.fromkeys(("modified_brown_conrady", "inverse_brown_conrady"), ("plumb_bob", 5)),
    **dict.fromkeys(("equidistant", "kannala_brandt4"), ("equidistant", 4)),
    "rational_polynomial": ("rational_polynomial", 8),
}
"""ROS's name for each model of distortion that it has, and the number of coefficients."""
Pixels = Annotated[int, msgspec.Meta(gt=0)]


class ReportedIntrinsics(Struct):
    width: Pixels
    height: Pixels
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "none"
    coeffs: list[float] = []


def reported_intrinsics(stream: Stream) -> ReportedIntrinsics | None:
    try:
        own = msgspec.convert(
            stream.metadata.info.get("intrinsics"), ReportedIntrinsics, strict=False
        )
    except ValueError:  # a publisher may state anything
        return None
    own.model = own.model if own.model in (*ROS_MODELS, "ftheta") else "other"
    return own


def calibrated_intrinsics(episode: Episode, stream: Stream) -> ReportedIntrinsics | None:
    """Returns those that `rig calibrate` measured."""
    record = episode.metadata.calibration
    if not (own := record and record.camera(stream.name).intrinsics):
        return None
    model = "rational_polynomial" if len(own.distortion) > 5 else "plumb_bob"
    pinhole = own.fx, own.fy, own.cx, own.cy
    return ReportedIntrinsics(own.width, own.height, *pinhole, model, list(own.distortion))


def _moved(
    focal: float, centre: float, scale: float, source: tuple[int, int], target: tuple[int, int]
) -> tuple[float, float]:
    """Works along one axis. `source` and `target` are each a first pixel and a length."""
    zoom = target[1] / source[1]
    # A whole number is the centre of a pixel, half a pixel from its edge.
    return focal * scale * zoom, ((centre + 0.5) * scale - source[0]) * zoom + target[0] - 0.5


def fitted(
    own: ReportedIntrinsics | None, recorded: StreamSpec, exported: StreamSpec, fit: Fit
) -> ReportedIntrinsics | None:
    """Returns the intrinsics of the exported images. Distortion does not depend on the size."""
    if not own or (recorded.shape, own.width, own.height) == (
        exported.shape,
        *exported.shape[1::-1],
    ):
        return own
    source, target = framing(recorded, exported, fit)
    fx, cx = _moved(own.fx, own.cx, recorded.width / own.width, source[::2], target[::2])
    fy, cy = _moved(own.fy, own.cy, recorded.height / own.height, source[1::2], target[1::2])
    size = exported.width, exported.height
    return ReportedIntrinsics(*size, fx, fy, cx, cy, own.model, own.coeffs)
