"""What can be wrong with another recorder's files, each with its true cause."""

from pathlib import Path

from rig.errors import RigError

_LFS_POINTER = b"version https://git-lfs."


class UnsupportedError(RigError):
    """The source cannot be read here. That says nothing of the quality of its data."""


class OutsideError(RigError):
    """A path or link leads out of the dataset that holds it."""


def require_content(path: Path) -> None:
    """Refuses a file that only stands in for its content."""
    if path.is_symlink() and not path.exists():
        raise UnsupportedError(
            f"{path} is a link to nothing", "copy the dataset with `cp -rL`, or run `git annex get`"
        )
    if not path.is_file():
        raise RigError(f"{path} is {'not a regular file' if path.exists() else 'missing'}")
    try:
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise UnsupportedError(f"{path} cannot be opened: {error.strerror}") from None
    if head == _LFS_POINTER:
        raise UnsupportedError(
            f"{path} is a Git LFS pointer, not the file itself",
            "install Git LFS, and run `git lfs pull` in that repository",
        )
    if not head:
        raise RigError(f"{path} is empty")
