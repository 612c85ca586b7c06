"""The pose of one frame in another, from the links that /tf and /tf_static publish."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rig.ros.messages import Message, MessageError, converts, stamp_ns
from rig.ros.numbers import numbers_of
from rig.settings import nearest

type Pose = NDArray[np.float64]
"""x, y, z, qx, qy, qz, qw."""


class Link(NamedTuple):
    parent: str
    child: str
    stamp_ns: int
    pose: Pose


@converts
def links_of(message: Message) -> list[Link]:
    return [
        Link(
            link.header.frame_id.lstrip("/"),  # tf2 ignores the slash that ROS 1 often wrote
            link.child_frame_id.lstrip("/"),
            stamp_ns(link),
            numbers_of(link)[0].values,
        )
        for link in message.transforms
    ]


def is_static(topic: str) -> bool:
    return topic.endswith("_static")


def _product(left: Pose, right: Pose) -> Pose:
    """The Hamilton product of two quaternions."""
    (x, y, z, w), (i, j, k, r) = left.tolist(), right.tolist()
    return np.array([
        w * i + x * r + y * k - z * j,
        w * j - x * k + y * r + z * i,
        w * k + x * j - y * i + z * r,
        w * r - x * i - y * j - z * k,
    ])  # fmt: skip


def _rotated(quaternion: Pose, point: Pose) -> Pose:
    return _product(_product(quaternion, np.append(point, 0)), quaternion * (-1, -1, -1, 1))[:3]


def _composed(outer: Pose, inner: Pose) -> Pose:
    return np.append(outer[:3] + _rotated(outer[3:], inner[:3]), _product(outer[3:], inner[3:]))


def _inverse(pose: Pose) -> Pose:
    back = pose[3:] * (-1, -1, -1, 1)
    return np.append(-_rotated(back, pose[:3]), back)


class FrameTracker:
    """Follows `frame` in `parent_frame`, by the latest message about each link between them."""

    def __init__(self, parent_frame: str, frame: str) -> None:
        self._ends = parent_frame.lstrip("/"), frame.lstrip("/")
        self._links: dict[str, Link] = {}
        self._stamp_ns = 0

    def update(self, topic: str, message: Message) -> Link | None:
        """The new pose, if the message has later news of a link between the two frames."""
        news = {link.child: link for link in links_of(message)}
        self._links |= news
        if is_static(topic):
            return None
        up, down = map(self._to_root, self._ends)
        while up and down and up[-1] is down[-1]:
            del up[-1], down[-1]
        tops = [
            path[-1].parent if path else end
            for path, end in zip((up, down), self._ends, strict=True)
        ]
        if tops[0] != tops[1]:
            raise self._why_apart()
        stamps_ns = [link.stamp_ns for link in up + down if link.child in news]
        # Links of other publishers may lag a little, whereas a clock that was reset goes far back.
        if not stamps_ns or (max(stamps_ns) and 0 <= self._stamp_ns - max(stamps_ns) < 10**9):
            return None
        self._stamp_ns = max(stamps_ns)
        poses = [*(_inverse(link.pose) for link in up), *(link.pose for link in reversed(down))]
        return Link(*self._ends, self._stamp_ns, reduce(_composed, poses))

    def _to_root(self, frame: str) -> list[Link]:
        path: list[Link] = []
        while frame in self._links and len(path) < len(self._links):  # a faulty tree has loops
            path.append(self._links[frame])
            frame = path[-1].parent
        return path

    def _why_apart(self) -> MessageError:
        known = {*self._links, *(link.parent for link in self._links.values())}
        for frame in self._ends:
            if frame not in known:
                return MessageError(f"has no frame {frame!r}", nearest(frame, known))
        return MessageError(
            f"does not connect {' and '.join(self._ends)}", "choose frames of one tree"
        )
