"""The files of a bag: which they are, which of them make one recording, and opening each."""

import re
import shutil
from collections.abc import Iterable
from compression import zstd
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from rig.errors import RigError
from rig.exchange.imports.ros_records import BagFile, McapFile, Ros1Bag
from rig.exchange.imports.ros_sqlite import SqliteBag
from rig.exchange.inside import inside
from rig.exchange.source_errors import UnsupportedError, require_content

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SUFFIX = r"\.(?:bag(?:\.active)?|(?:mcap|db3)(?:\.zstd)?)"
# ROS 2 numbers the parts of NAME; ROS 1 also gives each the time at which it began.
_PART = re.compile(rf"(.*?)(?:_?\d{{4}}(?:-\d\d){{5}})?_(\d{{1,9}}){_SUFFIX}", re.I)
_SEAM_NS = range(-100_000_000, 1_000_000_000)
"""From the end of a part to the start of the next. No one resets a scene so quickly."""
_MAX_INFLATION = 1000


def is_bag_file(path: Path) -> bool:
    return bool(re.search(f"{_SUFFIX}$", path.name, re.I))


def is_bag_folder(path: Path) -> bool:
    return (path / "metadata.yaml").exists() and bool(_rosbag2_files(path))


def _rosbag2_files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if is_bag_file(path) and ".bag" not in path.suffixes]
    return sorted((path for path in files if not path.name.startswith(".")), key=_place)


def _place(path: Path) -> tuple[str, int]:
    """The name of the recording, and the number of the part."""
    match = _PART.fullmatch(path.name)
    return (match[1], int(match[2])) if match else (path.name, -1)


def parts_of(folder: Path) -> tuple[list[Path], list[str]]:
    """The files of a rosbag2 folder, and the names of those that it should hold and does not."""
    # The files say everything else themselves, and are right where metadata.yaml is stale.
    with inside(folder, "metadata.yaml").open(errors="replace") as file:
        listed = set(re.findall(r"([^\s/\\\"'\[,]+\.(?:mcap|db3))\b", file.read(1 << 24)))
    # A part that was being compressed is there twice, and the plain file is the whole one.
    files = {path.name.removesuffix(".zstd"): path for path in _rosbag2_files(folder)[::-1]}
    files |= {name: folder / name for name in files if (folder / name).exists()}
    absent = [name for name in sorted(listed) if not any(own.endswith(name) for own in files)]
    paths = [inside(folder, path.name) for path in sorted(files.values(), key=_place)]
    return paths, absent if len(files) < len(listed) else []  # or they were only renamed


def absent_between(parts: Iterable[Path]) -> list[str]:
    numbers = sorted(_place(path)[1] for path in parts)
    gaps = pairwise(numbers)
    return [f"part {before + 1}" for before, after in gaps if after > before + 1 > 0]


def recordings(files: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Groups the files of one folder: a split recording's parts, or else each file alone.

    Separate takes are often numbered too, so parts must follow each other in time.
    """
    groups: list[tuple[Path, ...]] = []
    for path in sorted(files, key=_place):
        if groups and _continues(groups[-1][-1], path):
            groups[-1] += (path,)
        else:
            groups.append((path,))
    return groups


def _continues(before: Path, after: Path) -> bool:
    (name, number), (next_name, next_number) = _place(before), _place(after)
    if name != next_name or not 0 <= number < next_number:
        return False
    span_ns, next_span_ns = _span_ns(before), _span_ns(after)
    # rosbag2 names the parts after their folder; one may then be lost, or hold nothing yet.
    is_own_folder = name == before.absolute().parent.name
    if not (span_ns and next_span_ns):
        return is_own_folder
    pause_ns = next_span_ns[0] - span_ns[1]
    lost_ns = (next_number - number - 1) * 2 * (span_ns[1] - span_ns[0]) * is_own_folder
    return next_span_ns[0] > span_ns[0] and _SEAM_NS.start <= pause_ns < _SEAM_NS.stop + lost_ns


def _span_ns(path: Path) -> tuple[int, int] | None:
    with suppress(RigError, OSError), ExitStack() as stack:
        return open_file(inside(path.parent, path.name), stack).span_ns()
    return None


def open_file(path: Path, stack: ExitStack) -> BagFile:
    """Goes by the content, whatever the suffix says."""
    require_content(path)
    name, file = path.name, stack.enter_context(path.open("rb"))
    if file.read(4) == ZSTD_MAGIC:  # ros2 bag record --compression-mode file
        path = _inflate(path, Path(stack.enter_context(TemporaryDirectory()), name))
        file = stack.enter_context(path.open("rb"))
    file.seek(0)
    magic = file.read(16)
    if magic.startswith(McapFile.MAGIC):
        return McapFile(file)
    if magic.startswith(Ros1Bag.MAGIC):
        return Ros1Bag(file)
    if magic == SqliteBag.MAGIC:
        return SqliteBag(path, stack)
    if magic.startswith(b"#ROS"):
        raise UnsupportedError(f"{name} is a bag of before ROS 1.0", "convert it with `rosbag fix`")
    raise RigError(f"{name} is no ROS bag or MCAP file")


def _inflate(path: Path, target: Path) -> Path:
    """Keeps what comes before a cut or damage, which the file's reader will then notice."""
    limit = min(
        _MAX_INFLATION * path.stat().st_size + (1 << 26), shutil.disk_usage(target.parent).free
    )
    with suppress(EOFError, zstd.ZstdError), zstd.open(path) as source, target.open("wb") as copy:
        while block := source.read1(1 << 20):
            if copy.tell() + len(block) > limit:
                raise RigError(
                    f"{path.name} unpacks to over {limit >> 20} MiB; unpack it with zstd"
                )
            copy.write(block)
    return target
