"""What the user asked of an export. The command line imports this, so it stays light."""

import pkgutil
import re
from dataclasses import dataclass
from pathlib import Path

from rig.errors import RigError

NEXT_STATE = "next-state"
FORMATS = {
    re.sub(r"(?<=\d)_(?=\d)", ".", module.name).replace("_", "-"): module.name
    for module in pkgutil.iter_modules([Path(__file__).with_name("formats")])
}
"""The module of `formats` for each `--format`: `lerobot_v2_1` for `lerobot-v2.1`."""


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
    rename: tuple[str, ...] = ()
    """Each as OLD=NEW."""

    def __post_init__(self) -> None:
        if self.next_state and len(self.action) > 1:
            raise RigError(f"--action {NEXT_STATE} cannot be combined with other actions")

    @property
    def next_state(self) -> bool:
        """Whether the action is the state that is measured next."""
        return NEXT_STATE in self.action
