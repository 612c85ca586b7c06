"""OpenStack Swift with its S3 API, in one process on loopback. Run by Debian's Python.

Arguments: a folder, an access key and its secret. Prints its port once it listens.
"""

import json
import os
import socket
import sys
from array import array
from pathlib import Path

import eventlet.wsgi
from swift.common import utils

utils.eventlet_monkey_patch()
folder, key, secret = Path(sys.argv[1]), *sys.argv[2:]
(folder / "disk").mkdir()
(folder / "swift.conf").write_text("[swift-hash]\nswift_hash_path_suffix = tests\n")
utils.set_swift_dir(str(folder))

from swift.account.server import AccountController  # noqa: E402
from swift.common.middleware import copy, listing_formats, slo, tempauth  # noqa: E402
from swift.common.middleware.s3api import s3api  # noqa: E402
from swift.common.ring import RingData  # noqa: E402
from swift.common.wsgi import SwiftHttpProtocol  # noqa: E402
from swift.container.server import ContainerController  # noqa: E402
from swift.obj.server import ObjectController  # noqa: E402
from swift.proxy.server import Application  # noqa: E402

# Without a syslog of its own, Swift would send its log to the machine's.
syslog = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
syslog.bind(("127.0.0.1", 0))
conf = {
    "log_udp_host": "127.0.0.1",
    "log_udp_port": syslog.getsockname()[1],
    "log_level": "CRITICAL",
    "swift_dir": str(folder),
    "devices": str(folder),
    "mount_check": "false",
    "fallocate_reserve": "0",
    "account_autocreate": "true",
    # A busy machine is not a failed node.
    **dict.fromkeys(("conn_timeout", "node_timeout", "container_update_timeout"), "120"),
    f"user_{key.replace(':', '_')}": f"{secret} .admin",
}


class Cache(dict):
    """In place of memcached, which one process does not need."""

    def get(self, key, **_):
        return json.loads(super().get(key, "null"))

    def set(self, key, value, **_):
        self[key] = json.dumps(value)

    def delete(self, key, **_):
        self.pop(key, None)


def serve(app):
    listener = eventlet.listen(("127.0.0.1", 0), backlog=512)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = {"protocol": SwiftHttpProtocol, "capitalize_response_headers": False}
    eventlet.spawn(eventlet.wsgi.server, listener, app, utils.NullLogger(), **options)
    return listener.getsockname()[1]


stores = {"account": AccountController, "container": ContainerController}
for kind, controller in (stores | {"object": ObjectController}).items():
    node = {"id": 0, "region": 1, "zone": 1, "ip": "127.0.0.1", "device": "disk", "weight": 1}
    ring = RingData([array("H", [0, 0])], [node | {"port": serve(controller(conf))}], 31)
    ring.save(str(folder / f"{kind}.ring.gz"))

proxy, cache = Application(conf), Cache(started="true")
for layer in (slo, copy, tempauth, s3api, listing_formats):
    proxy = layer.filter_factory(conf)(proxy)
requests = (folder / "requests.jsonl").open("a", buffering=1)


def front(request, respond):
    facts = [request.get(key) for key in ("REQUEST_METHOD", "PATH_INFO", "HTTP_RANGE")]
    print(json.dumps(facts), file=requests)
    request["swift.cache"], request["swift.trans_id"] = cache, "test"
    return proxy(request, respond)


print(serve(front), flush=True)
eventlet.hubs.trampoline(0, read=True)  # until the test closes this pipe, or dies
os._exit(0)
