"""What a topic's name and times say: its stream's name, its role and its rate."""

import re

import numpy as np
from numpy.typing import ArrayLike

from rig.streams import MAX_RATE_HZ

_TRANSPORT = re.compile(r"/(compressed(Depth)?|theora|zstd|ffmpeg|foxglove|h26[45]|data)$")
_OF_IMAGES = re.compile(r"image.*|compressed.*|colou?r(_0)?|rgb|depth(_0)?|data|sensor_\d+", re.I)
_COMMAND = re.compile(r"(?<![a-z])(actions?|commands?|cmd|target|goal|joint_ctrl)(?![a-z])", re.I)
_REPORT = re.compile(r"/(status|feedback|result|cancel|state)$")
_CHATTER = re.compile(
    r"/(rosout(_agg)?|parameter_events|clock|file_version|events/.*|foxglove_bridge/.*)"
    r"|.*/(transition_event|parameter_(updates|descriptions)|_action/.*)"
)
_NOT_SAMPLES = re.compile(
    r"(action|actionlib|diagnostic|lifecycle|moveit|shape|statistics|tf2?|visualization)_msgs/.*"
    r"|(bond|dynamic_reconfigure|rcl_interfaces|rosgraph_msgs|tf|theora_image_transport)/.*"
    r"|nav_msgs/.*(?<!Odometry)|sensor_msgs/(?!.*(JointState|Imu|Joy)$).*"
    r"|.*/(String|Empty|Header|Metadata)"
)
_LEAST_INTERVALS = 5


def absolute(topic: str) -> str:
    return "/" + topic.strip().strip("/")


def stream_name(topic: str) -> tuple[str, str]:
    """The device and the channel: `/a/b/c` is `a_b` and `c`."""
    *folders, channel = topic.strip("/").split("/")
    return "_".join(folders) or "robot", channel


def camera_name(topic: str) -> str:
    words = base_topic(topic).split("/")
    return "_".join(word for word in words if word and not _OF_IMAGES.fullmatch(word)) or "camera"


def base_topic(image_topic: str) -> str:
    """The topic of the raw pictures, under which image_transport offers the compressed ones."""
    return _TRANSPORT.sub("", image_topic)


def camera_info_topics(image_topic: str) -> list[str]:
    """Where a picture's `CameraInfo` may be: by ROS's convention, or by the RealSense SDK's."""
    folder = base_topic(image_topic).rpartition("/")[0]
    return [f"{folder}/camera_info", f"{folder}/info/camera_info"]


def is_chatter(topic: str) -> bool:
    """Whether a topic is ROS's own housekeeping, which nobody misses."""
    return bool(_CHATTER.fullmatch(topic))


def holds_numbers(type_name: str) -> bool:
    """Whether a type is worth reading as numbers unasked: any but maps, scans, text and logs."""
    return not _NOT_SAMPLES.fullmatch(type_name)


def is_command(topic: str, short_type: str) -> bool:
    if short_type.endswith(("Command", "Cmd", "JointTrajectory")):
        return True
    return bool(_COMMAND.search(topic)) and not _REPORT.search(topic)


def measured_rate_hz(times_ns: ArrayLike) -> float | None:
    """The rate that a topic is published at, whatever was lost, late or sent in bursts."""
    ordered_ns = np.sort(times_ns)
    intervals = np.diff(ordered_ns).astype(float)
    if len(intervals) < _LEAST_INTERVALS or not intervals.any():
        return None
    period_ns = np.median(intervals) or np.inf
    on_beat = np.abs(intervals / period_ns - 1) < 0.2
    if on_beat.mean() > 0.7 and intervals[on_beat].sum() > intervals.sum() / 2:
        # Count the beats between the samples that were on time, so that lost ones count too.
        is_late = np.append(intervals < 0.8 * period_ns, False)
        intervals = np.diff(ordered_ns[~is_late]).astype(float)
        kept = intervals < 10 * period_ns
        beats = np.rint(intervals[kept] / period_ns).sum()
    else:
        kept = intervals <= 3 * np.quantile(intervals, 0.99, method="lower")  # but for outages
        beats = kept.sum()
    span_ns = intervals[kept].sum()
    return (
        float(f"{1e9 * beats / span_ns:.3g}") if 0 < beats * 1e9 <= MAX_RATE_HZ * span_ns else None
    )
