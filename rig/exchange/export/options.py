"""What the user asked of an export. The command line imports this, so it stays light."""

import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rig.errors import RigError

Fit = Literal["stretch", "crop", "pad"]
NEXT_STATE = "next-state"
ALL_CAMERAS = ""
FORMATS = {
    re.sub(r"(?<=\d)_(?=\d)", ".", module.name).replace("_", "-"): module.name
    for module in pkgutil.iter_modules([Path(__file__).with_name("formats")])
}
"""The module of `formats` for each `--format`: `lerobot_v2_1` for `lerobot-v2.1`."""


@dataclass(frozen=True)
class Options:
    format: str
    rate_hz: float | None = None
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Width and height, by stream, by device or for `ALL_CAMERAS`."""
    streams: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    real_names: bool = False
    rename: tuple[str, ...] = ()
    """Each as OLD=NEW."""
    fits: Mapping[str, Fit] = field(default_factory=dict)
    """By the same keys as `sizes`."""
    depth: bool = False
    urdf: str | None = None
    flanges: tuple[str, ...] = ()
    rotation: str | None = None
    relative: bool = False
    correct_lag: bool = False
    corrections: bool = False
    lead_in_s: float = 0.0

    def __post_init__(self) -> None:
        if self.next_state and len(self.action) > 1:
            raise RigError(f"--action {NEXT_STATE} cannot be combined with other actions")
        if (self.flanges or self.rotation) and not self.urdf:
            raise RigError("--flange and --rotation are for poses; give --urdf too")
        if self.lead_in_s and not self.corrections:
            raise RigError("--lead-in is the time before each correction; give --corrections too")

    @property
    def next_state(self) -> bool:
        """Whether the action is the state that is measured next."""
        return NEXT_STATE in self.action
