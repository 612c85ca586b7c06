"""The keys of a stream of the `ros2` driver: those of any stream, and where to find it in ROS."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rig.ros.topics import absolute
from rig.streams import StreamSpec

TopicName = Annotated[str, Field(min_length=1), AfterValidator(absolute)]
Paths = Annotated[
    list[str], BeforeValidator(lambda paths: [paths] if type(paths) is str else paths)
]


class TopicStream(StreamSpec):
    topic: TopicName
    field: Paths = []
    """The part of the message to record, or several whose numbers are joined."""
    joints: list[str] = []
    """The message's name for each of `names`, where they differ."""
    scale: float = 1.0
    frame: str = ""
    parent_frame: str = ""
    camera_info: TopicName | None = None

    @model_validator(mode="before")
    @classmethod
    def _depth_in_millimetres(cls, table: Any) -> Any:
        is_depth = isinstance(table, dict) and str(table.get("kind")).strip().lower() == "depth"
        return {"scale_m": 0.001, **table} if is_depth else table

    @model_validator(mode="after")
    def _fits_its_topic(self) -> Self:
        if self.is_image:
            allowed = {"camera_info"}
        elif self.frame or self.parent_frame or self.topic.endswith("/tf"):
            allowed = {"frame", "parent_frame"}
            if not (self.frame and self.parent_frame and self.kind == "pose"):
                raise ValueError('a stream from /tf needs kind = "pose", frame and parent_frame')
            if self.frame == self.parent_frame:
                raise ValueError("frame and parent_frame must differ")
        else:
            allowed = {"field", "joints", "scale"}
        if stray := sorted(self.model_fields_set & _ROS_KEYS - allowed - {"topic"}):
            raise ValueError(f"this {self.kind} stream has no {' or '.join(stray)}")
        if self.joints and len(self.joints) != len(self.names):
            raise ValueError(f"give one of joints for each of the {len(self.names)} names")
        return self

    def spec(self) -> StreamSpec:
        """Each message states its own `format`, and the driver turns all of them into RGB."""
        return StreamSpec(**self.model_dump(exclude_unset=True, exclude={*_ROS_KEYS, "format"}))


_ROS_KEYS = TopicStream.model_fields.keys() - StreamSpec.model_fields.keys()
