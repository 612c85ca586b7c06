"""The CURVE keys of the link, in a folder of their own: each episode stores the config's text.

rig.secret        the rig's secret key; stays on the rig's PC
admitted/NAME     the public key of a host that may connect
NAME.key          that host's secret key, then the rig's public key; goes to that host
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import zmq

from rig.errors import RigError
from rig.storage import durable

_Z85_KEY = re.compile(rb"[-0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#]{40}")
_MAKE = "run `rig keys` on the rig's PC"


class RigKeys(NamedTuple):
    secret: bytes
    admitted: dict[bytes, str]
    """Hosts by public key."""


class HostKeys(NamedTuple):
    secret: bytes
    rig_public: bytes


def host_file(folder: Path, host: str) -> Path:
    return folder / f"{host}.key"


def _read(path: Path, count: int, remedy: str, secret: bool = True) -> list[bytes]:
    try:
        keys, mode = path.read_bytes().split(), path.stat().st_mode
    except FileNotFoundError:
        raise RigError(f"there is no key at {path}", remedy) from None
    except PermissionError:
        raise RigError(f"this user may not read {path}", "make it the keys' owner") from None
    if secret and mode & 0o077:
        raise RigError(f"other users can read {path}", f"run chmod 600 {shlex.quote(str(path))}")
    if len(keys) != count or not all(map(_Z85_KEY.fullmatch, keys)):
        raise RigError(f"{path} is damaged", f"delete it and {remedy}")
    return keys


def load_rig_keys(folder: Path, hosts: Iterable[str]) -> RigKeys:
    (secret,) = _read(folder / "rig.secret", 1, _MAKE)
    admitted: dict[bytes, str] = {}
    for host in hosts:
        (public,) = _read(path := folder / "admitted" / host, 1, _MAKE, secret=False)
        if admitted.setdefault(public, host) != host:
            raise RigError(f"{path} is the key of {admitted[public]}", f"delete it and {_MAKE}")
    return RigKeys(secret, admitted)


def load_host_keys(folder: Path, host: str) -> HostKeys:
    return HostKeys(*_read(host_file(folder, host), 2, f"{_MAKE}, and copy {host}.key here"))


def make_keys(folder: Path, hosts: Iterable[str]) -> list[str]:
    """Returns the hosts that got a new key. Keys that work are kept."""
    hosts, secret_file = list(hosts), folder / "rig.secret"
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True)
        (folder / ".gitignore").write_text("*\n")
    if not secret_file.exists():
        if any(folder.glob("*.key")) and not (folder / "admitted").exists():
            raise RigError(f"{folder} holds the key of a second PC", f"{_MAKE} instead")
        for host in hosts:  # their files name a public key of the rig that is gone
            (folder / "admitted" / host).unlink(missing_ok=True)
        durable.replace_file(secret_file, zmq.curve_keypair()[1] + b"\n", 0o600)
    rig_public = zmq.curve_public(*_read(secret_file, 1, _MAKE))
    new = [host for host in hosts if not (folder / "admitted" / host).exists()]
    for host in new:
        public, secret = zmq.curve_keypair()
        durable.replace_file(host_file(folder, host), b"%s\n%s\n" % (secret, rig_public), 0o600)
        durable.replace_file(folder / "admitted" / host, public + b"\n", 0o644)
    load_rig_keys(folder, hosts)
    return new
