"""What the user says of a source that does not say it itself."""

from msgspec import Struct

from rig.errors import RigError


class Description(Struct, frozen=True, omit_defaults=True):
    """The options of `rig import` of the same names, as they were typed."""

    state: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    depth_scale_m: float | None = None
    task: str | None = None
    instruction: str | None = None
    operator: str | None = None
    robot: str | None = None
    source: str | None = None
    tags: dict[str, str] = {}


UNDESCRIBED = Description()


class OptionError(RigError):
    """An option does not fit an episode, which may well be sound."""
