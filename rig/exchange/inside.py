"""Keeps the paths that a dataset names within the dataset."""

from pathlib import Path

from rig.exchange.source_errors import OutsideError


def inside(root: Path, relative: Path | str) -> Path:
    """`root / relative`, unless `..`, an absolute path or a link takes it elsewhere."""
    home, path = root.resolve(), root / relative
    # Hugging Face's cache links each file of a snapshot to a blob.
    blobs = [up.with_name("blobs") for up in home.parents if up.name == "snapshots"]
    if Path(relative).is_absolute() or not any(map(path.resolve().is_relative_to, [home, *blobs])):
        raise OutsideError(
            f"{str(relative)!r} leads outside the dataset {root}; "
            "move the file inside it, and correct the path or link that names it"
        )
    return path
