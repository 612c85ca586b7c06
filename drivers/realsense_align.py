"""Depth as the colour sensor would see it."""

from typing import Any

from rig.drivers.camera import WAIT_MS


class Aligner:
    """Runs the SDK's alignment, which takes a frameset but needs only the colour's profile."""

    def __init__(self, rs: Any) -> None:
        frames: list[Any] = []

        def bundle(_: Any, source: Any) -> None:
            source.frame_ready(source.allocate_composite_frame(frames))

        self._frames, self._align = frames, rs.align(rs.stream.color)
        self._bundler, self._framesets = rs.processing_block(bundle), rs.frame_queue(1)
        self._bundler.start(self._framesets)

    def aligned(self, depth: Any, color: Any) -> Any:
        self._frames[:] = depth, color
        self._bundler.invoke(depth)
        frameset = self._framesets.wait_for_frame(WAIT_MS).as_frameset()
        return self._align.process(frameset).get_depth_frame()
