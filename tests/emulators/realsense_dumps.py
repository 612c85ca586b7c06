"""The metadata of a colour and a depth frame from two real cameras, as `rs-save-to-disk` wrote it.

It is from the public repositories AcSg999/tron2_deployment_on_dc and Plankson/Evo-RL.
"""

from typing import NamedTuple


class Metadata(NamedTuple):
    counter: int | None
    frame_us: int
    sensor_us: int | None
    backend_ms: int
    arrival_ms: int


FULL_METADATA = {  # at 15 Hz
    "color": Metadata(31, 4189559724, 4189559641, 1790062748633, 1790062748696),
    "depth": Metadata(29, 4189559603, 4189527143, 1790062748637, 1790062748692),
}
NO_COUNTER = {  # at 30 Hz
    "color": Metadata(None, 579980111, None, 1784875534313, 1784875534345),
    "depth": Metadata(None, 579980093, None, 1784875534314, 1784875534321),
}
