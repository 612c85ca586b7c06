"""What a folder and a bucket must each do for a sync."""

from abc import ABC, abstractmethod
from pathlib import Path

from rig.errors import RigError
from rig.storage.location import FileInfo, RemotePath
from rig.sync.source import Blocks, SourceEpisode

Listing = dict[str, FileInfo]


class ConflictError(RigError):
    def __init__(self, place: object) -> None:
        super().__init__(
            f"{place} holds other content under the same id, or is too damaged to tell; "
            "both are left as they are: compare them with `rig check`, and move one away"
        )


class UnreliableError(RigError):
    def __init__(self, place: object) -> None:
        super().__init__(f"{place} does not read back as it was written; check that storage")


class Destination[Place: (Path, RemotePath)](ABC):
    """A destination is laid out like a data folder."""

    def __init__(self, top: Place) -> None:
        self.top: Place = top

    @abstractmethod
    def check(self) -> None:
        """Raises if it is out of reach."""

    @abstractmethod
    def listing(self, source: SourceEpisode, place: Place) -> Listing:
        """Returns every file of a copy, by its name in the episode."""

    @abstractmethod
    def is_published(self, found: Listing) -> bool:
        """Tells whether readers take these files for an episode."""

    @abstractmethod
    def begin(self, source: SourceEpisode, target: Place, found: Listing) -> Place:
        """Returns where to build a new copy, unseen. It may hold a part of one."""

    @abstractmethod
    def put(self, source: SourceEpisode, name: str, place: Place) -> None:
        """Stores a sealed file whole and checked, or else changes nothing."""

    @abstractmethod
    def write(self, path: Place, content: bytes, mode: int) -> None:
        """Does the same for a small file."""

    @abstractmethod
    def publish(self, source: SourceEpisode, place: Place, target: Place) -> None:
        """Adds the manifest, and lets readers see the copy."""

    @abstractmethod
    def tidy(self, source: SourceEpisode, target: Place, found: Listing) -> None:
        """Removes what was kept for resuming."""

    @abstractmethod
    def read_back(self, path: Place) -> Blocks:
        """Reads what the storage holds, rather than what this machine remembers of it."""

    @abstractmethod
    def settle(self, target: Place) -> None:
        """Makes the names of a copy's files outlast a power cut, whoever wrote them."""

    def holds(self, path: Place, entry: FileInfo, content: bytes) -> bool:
        """Compares quickly, and so perhaps from a cache."""
        return path.read_bytes() == content

    def read_small(self, path: Place) -> bytes:
        return b"".join(map(bytes, self.read_back(path)))
