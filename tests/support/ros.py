"""ROS messages, and the real Foxglove server on loopback in the place of foxglove_bridge."""

import threading
import time

import foxglove
import numpy as np
from foxglove.websocket import ServerListener
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from tests.support.harness import wait_for

VENDORS = {
    "vendor_msgs/msg/GroupCommand": "string name\nfloat32[] cmd",
    "vendor_msgs/msg/Status": (
        "std_msgs/Header header\nuint8 IDLE=1\nint16 mode\nstring text\nfloat64[3] heat\n"
        "geometry_msgs/PoseStamped tool\nsensor_msgs/JointState desired"
    ),
    "interbotix_xs_msgs/msg/JointGroupCommand": "string name\nfloat32[] cmd",
    "interbotix_xs_msgs/msg/JointSingleCommand": "string name\nfloat32 cmd",
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}


class Messages:
    """Builds messages from the fields that matter; all others are zero or empty."""

    def __init__(self, distribution):
        standard, self.store = get_typestore(distribution), Typestore()
        self.store.fielddefs, self.store.types = dict(standard.fielddefs), dict(standard.types)
        for name, text in VENDORS.items():
            self.store.register(get_types_from_msg(text, name))

    def new(self, kind, t_ns=0, /, **fields):
        """A nested message may be given as a dict, or as a list of its first fields."""
        name = kind if "/msg/" in kind else kind.replace("/", "/msg/")
        if t_ns:
            fields["header"] = {"stamp": divmod(t_ns, 10**9), **fields.get("header", {})}
        definition = self.store.fielddefs[name][1]
        assert fields.keys() <= dict(definition).keys()
        return self.store.types[name](*(self._value(of, fields.get(key)) for key, of in definition))

    def _value(self, description, given):
        node, detail = description
        if node == Nodetype.BASE:
            return given if given is not None else "" if detail[0] == "string" else 0
        if node == Nodetype.NAME:
            if isinstance(given, list | tuple):
                given = dict(zip(dict(self.store.fielddefs[detail][1]), given, strict=False))
            return given if hasattr(given, "__msgtype__") else self.new(detail, **given or {})
        item, length = detail
        given = [0] * length * (node == Nodetype.ARRAY) if given is None else given
        if item[0] == Nodetype.BASE and item[1][0] != "string":
            return np.ascontiguousarray(given, item[1][0]).ravel()
        return [self._value(item, value) for value in given]

    def joints(self, t_ns, **positions):
        names, values = list(positions), list(positions.values())
        return self.new("sensor_msgs/JointState", t_ns, name=names, position=values)

    def image(self, t_ns, pixels, encoding="rgb8"):
        size = {"height": len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes}
        data = np.ascontiguousarray(pixels).view(np.uint8)
        return self.new("sensor_msgs/Image", t_ns, **size, encoding=encoding, data=data)

    def compressed(self, t_ns, content, encoding):
        data = np.frombuffer(bytes(content), np.uint8)
        return self.new("sensor_msgs/CompressedImage", t_ns, format=encoding, data=data)

    def trajectory(self, names, *points, t_ns=0):
        """Each point is its time from the start in ns, and its positions."""
        points = [{"time_from_start": divmod(ns, 10**9), "positions": q} for ns, q in points]
        return self.new("trajectory_msgs/JointTrajectory", t_ns, joint_names=names, points=points)

    def tf(self, t_ns, *links):
        """Each link is a parent, a child, a translation and a quaternion."""
        transforms = [
            self.new(
                "geometry_msgs/TransformStamped",
                t_ns,
                header={"frame_id": parent},
                child_frame_id=child,
                transform=pose,
            )
            for parent, child, *pose in links
        ]
        return self.new("tf2_msgs/TFMessage", transforms=transforms)


ROS2, ROS1 = Messages(Stores.ROS2_JAZZY), Messages(Stores.ROS1_NOETIC)


def cdr(message):
    return bytes(ROS2.store.serialize_cdr(message, message.__msgtype__))


def definition_of(type_name):
    return ROS2.store.generate_msgdef(type_name, ros_version=2)[0]


class Bridge(ServerListener):
    """Serves topics as foxglove_bridge does, which is built on the same server."""

    def __init__(self, **options):
        self._context, self._options = foxglove.Context(), options
        self._channels, self._closed, self._threads = {}, threading.Event(), []
        self.port, self.subscribed = 0, []
        self.start()

    def start(self):
        self._server = foxglove.start_server(
            host="127.0.0.1",
            port=self.port,
            context=self._context,
            server_listener=self,
            **self._options,
        )
        self.port = self._server.port
        self.url = f"ws://127.0.0.1:{self.port}"

    def stop(self):
        self._server.stop()

    def on_subscribe(self, client, channel):
        self.subscribed.append(channel.topic)

    def await_subscribers(self, *topics):
        wait_for(lambda: set(topics) <= set(self.subscribed), f"subscribers of {topics}")

    def advertise(self, topic, type_name):
        if topic not in self._channels:
            text = definition_of(type_name).encode()
            schema = foxglove.Schema(name=type_name, encoding="ros2msg", data=text)
            self._channels[topic] = foxglove.Channel(
                topic, schema=schema, message_encoding="cdr", context=self._context
            )
        return self._channels[topic]

    def unadvertise(self, topic):
        self._channels.pop(topic).close()

    def publish(self, topic, message, received_ns=None):
        self.advertise(topic, message.__msgtype__).log(cdr(message), log_time=received_ns)

    def feed(self, topic, rate_hz, message_of):
        """Publishes `message_of(n, t_ns)` on the beat, unless it is None. Returns n's t_ns."""
        sent, first_ns = {}, time.time_ns()

        def run():
            for number in range(10**9):
                t_ns = first_ns + round(number * 1e9 / rate_hz)
                if self._closed.wait((t_ns - time.time_ns()) / 1e9):
                    return
                if (message := message_of(number, t_ns)) is not None:
                    sent[number] = t_ns
                    self.publish(topic, message)

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()
        return sent

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self.stop()
