"""What the daemon and its children send each other: declared types, as length-prefixed msgpack."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

_LENGTH = struct.Struct("<I")


class Message(msgspec.Struct, tag=True):
    """The base of all messages. The class name is sent too, so a union of them can be decoded."""


class Request[Result](Message, kw_only=True):
    """A message that the child answers with a `Result`, or refuses."""

    request_id: int = 0
    """Filled in by `Child.ask`."""


class Reply(Message):
    request_id: int
    result: msgspec.Raw
    refusal: str | None = None


class HangLimit(Message):
    """How long the child may be silent from now on, or None for the usual limit."""

    seconds: int | None


def _to_builtin(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()  # NumPy's arrays and scalars


def _from_builtin(kind: type, value: Any) -> Any:
    return kind(value)


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_builtin)


def decode(body: bytes | msgspec.Raw, kind: Any) -> Any:
    return msgspec.msgpack.decode(body, type=kind, dec_hook=_from_builtin)


def frame(message: Message) -> bytes:
    body = encode(message)
    return _LENGTH.pack(len(body)) + body


def take_frames(buffer: bytearray) -> Iterator[bytes]:
    """Removes each whole frame from the front of `buffer`, and yields its body."""
    while len(buffer) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        if len(buffer) < end:
            return
        body = bytes(buffer[_LENGTH.size : end])
        del buffer[:end]
        yield body
