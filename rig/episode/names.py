"""The names in a data folder. Apart from `layout`, so that listing needs no NumPy."""

from collections.abc import Container

from rig.storage.location import Location, RemotePath

STORE, MANIFEST, LABELS, QA = "data.zarr", "manifest.json", "labels", "qa.json"
IMPORTING = ".importing"
"""In a data folder: where imports are built. Nothing in it is an episode yet."""
PURGED = "purged"
"""In a data folder: a file for each episode that `rig purge` has deleted."""


def is_whole(names: Container[str]) -> bool:
    """Whether a remote folder with these names is an episode. An upload ends with the manifest."""
    return MANIFEST in names and (STORE in names or QA in names)


def is_episode(folder: Location) -> bool:
    """Whether a folder is an episode; on a disk also one that has lost its manifest."""
    if isinstance(folder, RemotePath):
        return is_whole(folder.entries())
    return (folder / STORE).is_dir() or ((folder / MANIFEST).exists() and (folder / QA).exists())
