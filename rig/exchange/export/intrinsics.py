"""The intrinsics that a camera reported, for its images at their exported size."""

from typing import Annotated

import msgspec
from msgspec import Struct

from rig.episode.stream import Stream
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


def reported_intrinsics(
    stream: Stream, spec: StreamSpec | None = None
) -> ReportedIntrinsics | None:
    """Returns them for images of the size of `spec`, or else as they were reported."""
    try:
        own = msgspec.convert(
            stream.metadata.info.get("intrinsics"), ReportedIntrinsics, strict=False
        )
    except ValueError:  # a publisher may state anything
        return None
    own.model = own.model if own.model in (*ROS_MODELS, "ftheta") else "other"
    if spec and (spec.width, spec.height) != (own.width, own.height):
        across, down = spec.width / own.width, spec.height / own.height
        own.width, own.height, own.fx, own.fy = (
            spec.width,
            spec.height,
            own.fx * across,
            own.fy * down,
        )
        own.cx, own.cy = (own.cx + 0.5) * across - 0.5, (own.cy + 0.5) * down - 0.5  # pixel centres
    return own
