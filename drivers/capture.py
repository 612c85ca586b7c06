"""Keeps what a device sent, with its timing, and plays it back beneath the real driver.

A capture is a run of msgpack arrays `[mono_ns, kind, data]`, each written as it happens, so a
killed process loses at most the last one. Three kinds belong to the format: "rig-capture" comes
first, "opened" begins each attempt to read the device, and "failed" holds the error that ended one.
"""

import itertools
import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgpack
import msgspec
from pydantic import PrivateAttr, model_validator

from rig.driver import DeviceError, DeviceRetiredError, Driver, Origin
from rig.settings import ConfigPath

VERSION = 1
MAX_FILE_BYTES = 2 << 30
_HEADER, _OPENED, _FAILED = "rig-capture", "opened", "failed"
_LONGEST_SLEEP_S = 0.2

log = logging.getLogger(__name__)


class Record(NamedTuple):
    mono_ns: int
    """When it arrived. Playback shifts this, so `data` holds other host times as ages."""
    kind: str
    data: Any = None
    """Bytes (any contiguous buffer), numbers, text, and lists, maps and Structs of them."""

    def decoded[Data](self, kind: type[Data]) -> Data:
        """Returns `data` as the Struct that it was before a capture made a map of it."""
        try:
            return msgspec.convert(self.data, kind)
        except msgspec.ValidationError as error:
            raise DeviceRetiredError(f"the capture is damaged ({error}); make another") from error


Records = Generator[Record | None]
"""None says that nothing has come for a while."""


def read_capture(path: Path) -> Generator[Record]:
    """Yields every whole record of a capture, with its original time."""
    try:
        with path.open("rb") as file:
            records = (Record(*fields) for fields in msgpack.Unpacker(file))
            header = next(records, None)
            if header is None or header.kind != _HEADER or header.data["version"] != VERSION:
                raise ValueError("no header")
            yield header
            for record in records:
                yield record._replace(mono_ns=int(record.mono_ns))
    except OSError as error:
        raise DeviceError(f"cannot read {path}: {error.strerror}; check `playback`") from error
    except (ValueError, TypeError, KeyError, msgpack.UnpackException) as error:
        raise DeviceRetiredError(
            f"{path} is damaged or is not a capture; make one with the `capture` key"
        ) from error


class _Writer:
    """Appends to a new file. A full file or disk ends the capture, never the live data."""

    def __init__(self, wanted: Path, driver: str) -> None:
        self._room_bytes = MAX_FILE_BYTES
        try:
            wanted.parent.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(1):
                self.path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
                try:
                    self.path.touch(exist_ok=False)
                    break
                except FileExistsError:
                    continue
        except OSError as error:
            raise DeviceError(f"cannot make {wanted}: {error.strerror}; check `capture`") from error
        self.keep(Record(time.monotonic_ns(), _HEADER, {"version": VERSION, "driver": driver}))

    def keep(self, record: Record) -> None:
        if self._room_bytes < 0:
            return
        packed = msgpack.packb(record, default=msgspec.structs.asdict)
        self._room_bytes -= len(packed)
        try:
            if self._room_bytes < 0:
                raise OSError(f"it has reached the limit of {MAX_FILE_BYTES} bytes")
            with self.path.open("ab") as file:
                file.write(packed)
        except OSError as error:
            self._room_bytes = -1
            log.warning("stopped capturing to %s: %s", self.path, error)


class Capturable(Driver):
    """A driver with the keys `capture` and `playback`.

    Most need only `records`. One that converses with its device uses `capturing` and `played`.
    """

    capture: ConfigPath | None = None
    playback: ConfigPath | None = None
    _writer: _Writer | None = PrivateAttr(None)
    _attempts_played: int = PrivateAttr(0)

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.capture and self.playback:
            raise ValueError("give capture or playback, not both")
        return self

    @property
    def origin(self) -> Origin:
        return "replayed" if self.playback else "live"

    def records(self, live: Callable[[], Records]) -> Records:
        """Yields the records of `live()`, captured if asked, or else those of `playback`."""
        source = self.played() if self.playback else live()
        with self.capturing() as keep, closing(source):
            for record in source:
                if record is not None:
                    keep(record)
                yield record

    @contextmanager
    def capturing(self) -> Iterator[Callable[[Record], None]]:
        """Spans one attempt to read the device. All attempts of a process share one file."""
        if self.capture is None:
            yield lambda record: None
            return
        writer = self._writer = self._writer or _Writer(self.capture, type(self).__name__)
        writer.keep(Record(time.monotonic_ns(), _OPENED))
        try:
            yield writer.keep
        except (DeviceError, OSError) as error:
            writer.keep(Record(time.monotonic_ns(), _FAILED, str(error)))
            raise

    def played(self) -> Records:
        """Yields the capture's next attempt at its own pace, moved to the present.

        It always ends by raising: the error that was captured, or DeviceRetiredError after the
        last attempt, since playing samples again would give old values new timestamps.
        """
        if self.playback is None:
            raise DeviceError("there is nothing to play; set `playback`")
        attempt, wanted, shift_ns = 0, self._attempts_played + 1, 0
        with closing(read_capture(self.playback)) as records:
            maker = next(records).data.get("driver")
            if maker != type(self).__name__:
                raise DeviceRetiredError(
                    f"{self.playback} was captured by the {maker!r} driver; play it with that one"
                )
            self._attempts_played = wanted
            for record in records:
                if record.kind == _OPENED:
                    attempt += 1
                    shift_ns = time.monotonic_ns() - record.mono_ns
                    if attempt > wanted:
                        raise DeviceError("the device was reopened here in the capture")
                elif attempt == wanted:
                    due_ns = record.mono_ns + shift_ns
                    while (wait_s := (due_ns - time.monotonic_ns()) / 1e9) > _LONGEST_SLEEP_S:
                        yield None
                        time.sleep(_LONGEST_SLEEP_S)
                    time.sleep(max(wait_s, 0))
                    if record.kind == _FAILED:
                        raise DeviceError(record.data)
                    yield record._replace(mono_ns=due_ns)
        raise DeviceRetiredError(f"{self.playback} has ended; restart the rig to play it again")
