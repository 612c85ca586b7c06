"""Decodes messages by the definitions that come with them, so that no ROS is needed."""

import re
from collections.abc import Buffer, Callable
from functools import lru_cache, wraps
from typing import Any, NamedTuple

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from rig.errors import RigError

type Message = Any
"""A dataclass that rosbags generates from a definition."""

_STANDARD_PACKAGES = re.compile(
    r"(std|sensor|geometry|nav|trajectory|tf2|foxglove|ffmpeg_image_transport)_msgs"
    r"|builtin_interfaces|tf"
)
_MAX_DEFINITION_CHARS = 1 << 20
_MAX_FIXED_ITEMS = 1024  # rosbags writes out code for each string or message of a fixed array
# A .db3 of ROS 2 Humble or earlier holds no definitions.
_COMMON_DEFINITIONS = {
    "interbotix_xs_msgs/msg/JointGroupCommand": "string name\nfloat32[] cmd",
    "interbotix_xs_msgs/msg/JointSingleCommand": "string name\nfloat32 cmd",
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
}


class MessageError(RigError):
    """A message gives no sample. `what` is said of its topic, and `remedy` of the config."""


class MalformedError(MessageError):
    """A message is of a kind that we read, but its bytes are wrong."""


class MessageType(NamedTuple):
    name: str
    """Such as `sensor_msgs/msg/Image`; ROS 1 leaves out the `msg`."""
    encoding: str
    """Of the messages: `cdr` or `ros1`, unless they are not ROS messages."""
    definition: str = ""
    definition_encoding: str = ""

    @property
    def short_name(self) -> str:
        return _short_name(self.name)


@lru_cache(maxsize=1024)
def _short_name(name: str) -> str:
    """A standard type goes without its package. Others keep it: turtlesim has a `Pose` too."""
    package, short = name.partition("/")[0], name.rpartition("/")[2]
    return short if not name or _STANDARD_PACKAGES.fullmatch(package) else f"{package}/{short}"


def type_of(message: Message) -> str:
    """The short name of the message's type; empty for a number, string or array."""
    return _short_name(getattr(message, "__msgtype__", ""))


def converts[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that reads standard fields, which a foreign definition may lack."""

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise MessageError("has fields that do not fit its type") from error

    return checked


@converts
def stamp_ns(message: Message) -> int:
    """The time in the message's header, or 0 where there is none."""
    fields = vars(getattr(message, "header", message))
    stamp = fields.get("stamp", fields.get("timestamp"))
    return nanoseconds(stamp) if type_of(stamp) == "Time" else 0


def nanoseconds(time: Message) -> int:
    return int(time.sec) * 10**9 + int(time.nanosec)


def decode(message_type: MessageType, content: Buffer) -> Message:
    store = compile_type(message_type)
    if isinstance(store, str):
        raise MessageError(store)
    name, view = normalize_msgtype(message_type.name), memoryview(content)
    try:
        if message_type.encoding == "cdr":
            return store.deserialize_cdr(view, name)
        # As in ROS 1 itself, bytes may follow: the RealSense SDK adds a field to `Image`.
        compiled = store.get_msgdef(name)
        return compiled.deserialize_ros1(view, 0, compiled.cls, store)[0]
    except Exception as error:  # generated code, run on foreign bytes
        raise MalformedError(f"has a message that is no {message_type.name}") from error


@lru_cache(maxsize=1024)
def compile_type(message_type: MessageType) -> Typestore | str:
    """A store for this type alone, since one bag may hold two versions; or why there is none."""
    if message_type.encoding not in ("cdr", "ros1"):
        return f"is encoded as {message_type.encoding or 'plain bytes'}, not as ROS messages"
    standard = get_typestore(
        Stores.ROS1_NOETIC if message_type.encoding == "ros1" else Stores.LATEST
    )
    store = Typestore()
    try:
        name = normalize_msgtype(message_type.name)
        store.register(_parse(name, message_type))
        store.fielddefs = standard.fielddefs | store.fielddefs
        store.types = standard.types | store.types
        if name not in store.types:
            return f"is a {name}, whose definition was not recorded (MCAP records them)"
        store.get_msgdef(name)
    except Exception:  # a parser and a compiler, run on foreign text
        return f"has a definition of {message_type.name} that is incomplete or malformed"
    return store


def _parse(name: str, message_type: MessageType) -> Typesdict:
    text = message_type.definition or _COMMON_DEFINITIONS.get(name, "")
    if len(text) > _MAX_DEFINITION_CHARS:
        raise ValueError("the definition is too long")
    types: Typesdict = {}
    if message_type.definition_encoding.endswith("idl"):
        for part in re.split(r"(?m)^={80}\nIDL: .*\n", text):
            types |= get_types_from_idl(part) if part.strip() else {}
    elif text:
        types = get_types_from_msg(text, name)
    for _, fields in types.values():
        for _, field in fields:
            if field[0] == Nodetype.ARRAY and field[1][1] > _MAX_FIXED_ITEMS:
                item = field[1][0]
                if item[0] == Nodetype.NAME or "string" in item[1][0]:
                    raise ValueError("a fixed array is too long")
    return types
