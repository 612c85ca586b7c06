"""What the user asked of an export. The command line imports this, so it stays light."""

from dataclasses import dataclass
from typing import NamedTuple

from rig.errors import RigError

NEXT_STATE = "next-state"


class Format(NamedTuple):
    module: str
    """Of this package. It has `write_episode`, `merge` and `remarks`."""
    extra: str
    """What to install for its libraries."""
    has_rows: bool
    """All streams share one constant rate, and all episodes one layout."""
    has_depth: bool


FORMATS = {
    "lerobot-v3": Format("lerobot", "lerobot", has_rows=True, has_depth=False),
    "lerobot-v2.1": Format("lerobot", "lerobot", has_rows=True, has_depth=False),
    "aloha-hdf5": Format("aloha", "hdf5", has_rows=True, has_depth=True),
    "diffusion-policy": Format("diffusion_policy", "", has_rows=True, has_depth=False),
    "mcap": Format("ros_bag", "ros", has_rows=False, has_depth=True),
}


@dataclass(frozen=True)
class Options:
    format: str
    rate_hz: float | None = None
    size: tuple[int, int] | None = None
    """Width and height."""
    streams: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    real_names: bool = False

    def __post_init__(self) -> None:
        if self.next_state and len(self.action) > 1:
            raise RigError(f"--action {NEXT_STATE} cannot be combined with other actions")

    @property
    def next_state(self) -> bool:
        """Whether the action is the state that is measured next."""
        return NEXT_STATE in self.action
