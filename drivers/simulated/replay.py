"""The `replay` driver: plays a recording in a loop, with its original timing."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationError

from rig.driver import DeviceError, Origin, Readings
from rig.drivers.simulated.pacer import PacedDriver
from rig.drivers.simulated.tracks import Recorded, Track
from rig.errors import RigError
from rig.settings import ConfigPath, nearest, problems
from rig.streams import Name, Rate, StreamSpec

if TYPE_CHECKING:
    from rig.drivers.simulated.recordings import Channel, Recording


class Replay(PacedDriver):
    source: ConfigPath
    channels: list[Name] | None = Field(default=None, min_length=1)
    episode: int = Field(default=0, ge=0)
    rate_hz: Rate = 30
    scale_m: float = Field(default=0.001, gt=0)

    @property
    def origin(self) -> Origin:
        return "replayed"

    def declare(self) -> dict[str, StreamSpec]:
        return {
            name: channel.spec.model_copy(update={"time_source": "device"})
            for name, channel in self._chosen(self._recording()).items()
        }

    def tracks(self, stack: ExitStack) -> dict[str, Track]:
        import cv2

        cv2.setNumThreads(0)
        recording = self._recording()
        tracks: dict[str, Track] = {}
        for name, (_, times_ns, samples) in self._chosen(recording).items():
            if hasattr(samples, "close"):
                stack.callback(samples.close)
            tracks[name] = Recorded(times_ns, recording.loop_ns, samples.__getitem__)
        return tracks

    def read(self) -> Readings:
        try:
            yield from super().read()
        except RigError as error:
            raise DeviceError(str(error)) from None

    def _recording(self) -> Recording:
        from rig.drivers.simulated import recordings

        source = self.source
        load: Callable[..., Recording]
        keys: dict[str, Any] = {}
        if source.is_file():
            kind, load = "a video file", recordings.video_file
        elif (source / "meta/info.json").is_file():
            kind, load = "a LeRobot dataset", recordings.lerobot_episode
            keys = {"episode": self.episode}
        elif (source / "data.zarr").is_dir():
            kind, load = "an episode", recordings.own_episode
        elif source.is_dir():
            kind, load = "a folder of depth images", recordings.depth_folder
            keys = {"rate_hz": self.rate_hz, "scale_m": self.scale_m}
        else:
            raise RigError(f"there is no file or folder {source}; correct the key 'source'")
        recording = self._checked(partial(load, source, *keys.values()))
        if stray := sorted(self.model_fields_set & {"episode", "rate_hz", "scale_m"} - set(keys)):
            raise RigError(f"{source} is {kind}, which takes no {' or '.join(stray)}; remove it")
        return recording

    def _chosen(self, recording: Recording) -> dict[str, Channel]:
        chosen = {}
        for name in self.channels or recording.channels:
            if name not in recording.channels:
                hint = nearest(name, recording.channels)
                raise RigError(f"{self.source} has no channel {name!r}; {hint}")
            try:
                chosen[name] = self._checked(recording.channels[name])
            except RigError as error:
                raise RigError(f"{error}; leave {name!r} out with the key 'channels'") from None
        if not chosen:
            raise RigError(f"{self.source} has no camera, state or action; name another source")
        return chosen

    def _checked[T](self, load: Callable[[], T]) -> T:
        try:
            return load()
        except ValidationError as error:
            beyond = "; ".join(problems(error, StreamSpec))
            raise RigError(f"{self.source} is beyond what a stream can hold ({beyond})") from None
