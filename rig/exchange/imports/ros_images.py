"""Makes a colour or depth stream of a bag's pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from av import VideoFrame
from numpy.typing import NDArray

from rig.exchange.imports.ros_series import BagContent, Series
from rig.ros.images import ImageDecoder, encoding_of, intrinsics_of, rgb_of, video_codec
from rig.ros.messages import Message, MessageError
from rig.ros.topics import camera_info_topics

type Reads = Sequence[Callable[[], Message]]


class Pictures(NamedTuple):
    kept: list[int]
    """The messages that the frames stand for."""
    frames: Iterator[NDArray[Any] | None]
    """None for one that does not decode."""
    shape: tuple[int, ...]
    encoding: str
    is_video: bool = False


def pictures_of(series: Series, decoder: ImageDecoder) -> Pictures:
    """Decodes one frame now, and the rest when asked. Raises MessageError if none decodes."""
    reads: Reads = series.samples
    encoding = encoding_of(reads[0]())
    if video_codec(reads[0]()):
        # Only decoding shows which messages give a picture: none does before a key frame.
        sizes = {frame.pts or 0: (frame.height, frame.width, 3) for frame in _video(reads)}
        if not sizes:
            raise MessageError("is video without a key frame that decodes")
        shape = sizes[min(sizes)]
        return Pictures(sorted(sizes), map(rgb_of, _video(reads)), shape, encoding, is_video=True)
    refusal = MessageError("has no picture")
    for read in reads:
        try:
            for picture in ImageDecoder().decode(read()):
                frames = (_still(read, decoder) for read in reads)
                return Pictures(list(range(len(reads))), frames, picture.pixels.shape, encoding)
        except MessageError as error:
            refusal = error
    raise refusal


def _still(read: Callable[[], Message], decoder: ImageDecoder) -> NDArray[Any] | None:
    with suppress(MessageError, IndexError):
        return decoder.decode(read())[0].pixels
    return None


def _video(reads: Reads) -> Iterator[VideoFrame]:
    """In the order of display, each with the number of its message as its `pts`."""
    decoder = ImageDecoder()
    for number, read in enumerate(reads):
        with suppress(MessageError):
            yield from decoder.video_frames(read(), number)
    with suppress(MessageError):
        yield from decoder.flush()


def intrinsics(topic: str, shape: Sequence[int], content: BagContent) -> dict[str, Any] | None:
    """Those of the camera's `CameraInfo`, if it is for pictures of this size."""
    for name in camera_info_topics(topic):
        lens = content.realsense.intrinsics.get(name)
        if name in content.camera_infos:
            with suppress(MessageError):
                lens = intrinsics_of(content.camera_infos[name], topic)
        if lens and (lens["height"], lens["width"]) == tuple(shape[:2]):
            return lens
    return None
