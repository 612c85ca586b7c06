"""Bags written by rosbags and by the MCAP library, neither of which our reader uses."""

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2

from tests.support.foreign import frame
from tests.support.ros import ROS1, ROS2, cdr, definition_of

START_NS, PERIOD_NS, DELAY_NS = 1_700_000_000 * 10**9, 20_000_000, 3_000_000
UR = ["pan", "lift", "elbow", "wrist_1", "wrist_2"]


def time_of(number):
    return START_NS + number * PERIOD_NS


def positions(number):
    """Of the joints `UR`."""
    return np.arange(5) - 2 + 0.3 * np.sin(number / 20 + np.arange(5))


def take(numbers, messages=ROS2):
    """Joints, and a picture with every second of them, as (topic, number, message)."""
    for n in numbers:
        yield "/joint_states", n, messages.joints(time_of(n), pan=n, lift=-n)
        if n % 2 == 0:
            yield "/top/image_raw", n, messages.image(time_of(n), frame(n))


def write_ros1(path, entries, compression=None, serialize=None, chunk_bytes=20_000):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    return _write(path, writer, entries, ROS1.store, serialize or ROS1.store.serialize_ros1)


def write_rosbag2(path, entries, storage="mcap", compression_mode=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if compression_mode:
        mode = rosbag2.CompressionMode[compression_mode.upper()]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    return _write(path, writer, entries, ROS2.store, ROS2.store.serialize_cdr)


def _write(path, writer, entries, store, serialize):
    connections = {}
    with writer:
        for topic, number, message in entries:
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], time_of(number) + DELAY_NS, serialize(message, name))
    return path


def write_mcap(path, entries, compression="zstd", **options):
    """An entry's message may be a type's name and the bytes to write for it."""
    channels = {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        options = {"chunk_size": 20_000, **options}
        writer = McapWriter(file, compression=CompressionType[compression.upper()], **options)
        writer.start(profile="ros2")
        for topic, number, message in entries:
            name, content = (
                message if type(message) is tuple else (message.__msgtype__, cdr(message))
            )
            if topic not in channels:
                schema = writer.register_schema(name, "ros2msg", definition_of(name).encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time_of(number) + DELAY_NS, content, 0)
        writer.finish()
    return path
