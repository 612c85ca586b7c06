"""Bags that are compressed, cut off, damaged or split."""

import shutil
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing

import pytest
from mcap.writer import IndexType, Writer

from tests.support.bags import take, time_of, write_mcap, write_ros1, write_rosbag2
from tests.support.foreign import checked, imported
from tests.support.harness import number_of
from tests.support.ros import ROS1, ROS2, cdr


def db3(path, entries):
    folder = write_rosbag2(path.with_suffix(""), entries, "sqlite3")
    next(folder.glob("*.db3")).rename(path)
    shutil.rmtree(folder)
    return path


WRITERS = {
    "a.bag": lambda path, numbers: write_ros1(path, take(numbers, ROS1)),
    "bz2.bag": lambda path, numbers: write_ros1(path, take(numbers, ROS1), "bz2"),
    "lz4.bag": lambda path, numbers: write_ros1(path, take(numbers, ROS1), "lz4"),
    "a.db3": lambda path, numbers: db3(path, take(numbers)),
    "a.mcap": lambda path, numbers: write_mcap(path, take(numbers), "none", chunk_size=1 << 20),
    "zstd.mcap": lambda path, numbers: write_mcap(path, take(numbers), index_types=IndexType.NONE),
    "lz4.mcap": lambda path, numbers: write_mcap(path, take(numbers), "lz4"),
    "loose.mcap": lambda path, numbers: write_mcap(path, take(numbers), use_chunking=False),
}


def only_episode(source, tmp_path):
    _, (episode,) = imported(source, tmp_path / "data")
    return episode


def numbers_in(episode):
    """Checks that each sample has the time and the content of its number."""
    joints, color = episode.streams["robot/joint_states"], episode.streams["top/color"]
    numbers = joints[:][:, 1].astype(int).tolist()
    assert joints.t_ns.tolist() == list(map(time_of, numbers))
    assert color.t_ns.tolist() == [time_of(number_of(color[n])) for n in range(len(color))]
    assert len(numbers) // 2 - 2 <= len(color) <= len(numbers) // 2 + 2
    return numbers


def structure(episode):
    return [finding.text for finding in episode.qa.findings if finding.check == "structure"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_was_cut_off_gives_its_whole_messages_as_an_interrupted_episode(tmp_path, name):
    path = WRITERS[name](tmp_path / name, range(120))
    whole, content = only_episode(path, tmp_path), path.read_bytes()
    assert (numbers_in(whole), whole.interrupted, structure(whole)) == (list(range(120)), False, [])
    path.write_bytes(content[: len(content) * 6 // 10 + 1])
    cut = only_episode(path, tmp_path)
    numbers = numbers_in(cut)
    assert cut.interrupted
    assert numbers == list(range(len(numbers)))
    assert 30 < len(numbers) < 120
    if name in ("a.mcap", "loose.mcap"):  # each message whose bytes are all there
        sent = [cdr(message) for topic, _, message in take(range(120)) if "joint" in topic]
        assert len(numbers) == sum(message in path.read_bytes() for message in sent)


def test_a_ros1_bag_that_is_still_open_gives_its_last_chunk_too(tmp_path):
    content = write_ros1(
        tmp_path / "a.bag", take(range(20), ROS1), chunk_bytes=1 << 20
    ).read_bytes()
    content = bytearray(content[: content.index(b"op=\x04") - 8])  # up to the chunk's index
    for field, size in (b"index_pos=", 8), (b"chunk_count=", 4), (b"size=", 4):
        at = content.index(field) + len(field)
        content[at : at + size] = bytes(size)
    (header_bytes,) = struct.unpack_from("<I", content, chunk := content.index(b"op=\x05") - 8)
    content[chunk + 4 + header_bytes : chunk + 8 + header_bytes] = bytes(4)
    (path := tmp_path / "a.bag.active").write_bytes(content)
    episode = only_episode(path, tmp_path)
    assert (numbers_in(episode), episode.interrupted) == (list(range(20)), True)


def test_the_messages_in_a_write_ahead_log_are_read_and_the_bag_is_left_alone(tmp_path):
    path, left = db3(tmp_path / "a.db3", take(range(10))), tmp_path / "left"
    left.mkdir()
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        row = time_of(10), cdr(ROS2.joints(time_of(10), pan=10, lift=-10))
        db.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
        before = {name: (tmp_path / name).read_bytes() for name in ("a.db3", "a.db3-wal")}
    for name, content in before.items():
        (left / name).write_bytes(content)
    assert numbers_in(only_episode(left, tmp_path)) == list(range(11))
    assert {path.name: path.read_bytes() for path in left.iterdir()} == before


@pytest.mark.parametrize("place", [0.02, 0.4])
def test_a_damaged_chunk_costs_only_its_own_messages(tmp_path, place):
    content = bytearray(
        write_mcap(path := tmp_path / "a.mcap", take(range(60)), "none").read_bytes()
    )
    content[int(len(content) * place)] ^= 1
    path.write_bytes(content)
    episode = only_episode(path, tmp_path)
    assert 50 < len(numbers := numbers_in(episode)) < 60
    assert (numbers[-1], episode.interrupted) == (59, False)
    assert structure(episode) == ["a.mcap is damaged, and the messages there are lost"]


@pytest.mark.parametrize(("storage", "mode"), [("mcap", "file"), ("sqlite3", "message")])
def test_rosbag2s_own_compression_is_undone(tmp_path, storage, mode):
    bag = write_rosbag2(tmp_path / "a", take(range(20)), storage, mode)
    assert numbers_in(only_episode(bag, tmp_path)) == list(range(20))
    (bag / "metadata.yaml").unlink()
    assert numbers_in(only_episode(bag, tmp_path)) == list(range(20))


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        ("zstd.mcap", "demo_{0}.mcap"),
        ("a.db3", "demo_{0}.db3"),
        ("a.bag", "2024-05-01-10-00-{0:02}_{0}.bag"),
    ],
)
def test_the_parts_of_a_split_recording_are_joined_and_numbered_takes_are_not(
    tmp_path, writer, name
):
    (folder := tmp_path / "bags").mkdir()
    for part, first in (8, 0), (9, 20), (10, 40), (11, 300), (12, 300):
        WRITERS[writer](folder / name.format(part), range(first, first + 20))
    episodes = imported(folder, tmp_path / "data")[1]
    assert [(numbers[0], len(numbers)) for numbers in map(numbers_in, episodes)] == [
        (0, 60),
        (300, 20),
        (300, 20),
    ]
    assert structure(episodes[0]) == []


def test_a_part_that_is_missing_or_empty_is_named(tmp_path):
    for part in (0, 2):
        write_mcap(tmp_path / f"demo/demo_{part}.mcap", take(range(20 * part, 20 * part + 20)))
    (tmp_path / "demo/demo_3.mcap").touch()
    missing, empty = structure(only_episode(tmp_path / "demo", tmp_path))
    assert "part 1" in missing
    assert "demo_3.mcap is empty" in empty
    files = "".join(f"\n    - demo/demo_{part}.mcap" for part in range(5))
    (tmp_path / "demo/metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\n  relative_file_paths:{files}"
    )
    episode = only_episode(tmp_path / "demo", tmp_path / "again")
    assert len(numbers_in(episode)) == 40
    assert [text[:11] for text in structure(episode)[:2]] == ["demo_1.mcap", "demo_4.mcap"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "a.bag is empty"), (b"PK\3\4", "no ROS bag"), (b"#ROSRECORD V1.2\n", "rosbag fix")],
)
def test_what_is_no_bag_is_refused_with_the_cause(tmp_path, content, words):
    (tmp_path / "a.bag").write_bytes(content)
    assert words in str(checked(tmp_path))


def test_an_mcap_of_other_messages_is_named_and_not_failed(tmp_path):
    with (tmp_path / "a.mcap").open("wb") as file:
        (writer := Writer(file)).start()
        schema = writer.register_schema("foxglove.PoseInFrame", "protobuf", b"\n\0")
        writer.add_message(writer.register_channel("/pose", "protobuf", schema), 1, b"\x08", 1)
        writer.finish()
    (result,) = checked(tmp_path)
    assert "protobuf" in str(result)
    assert result["verdict"] != "fail"


def test_mutated_bags_are_read_or_refused_within_caps_on_memory_and_time():
    command = [sys.executable, "-m", "tests.support.bag_fuzz", "400"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
