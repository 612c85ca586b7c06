"""Records robot teleoperation rigs, and reads what they recorded."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rig.catalog.dataset import Dataset
    from rig.catalog.episode import Episode, open_episode

__all__ = ["Dataset", "Episode", "open_episode"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `rig.tap` and the command line start without NumPy and the codecs.
    if name not in __all__:
        raise AttributeError(f"module 'rig' has no attribute {name!r}")
    module = "rig.catalog.dataset" if name == "Dataset" else "rig.catalog.episode"
    return getattr(import_module(module), name)
