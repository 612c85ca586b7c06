"""Names for a webcam that mean the same camera after a reboot."""

import re
from pathlib import Path

from rig.drivers import usb

DEV = Path("/dev")


def nodes() -> list[Path]:
    return sorted(DEV.glob("video[0-9]*"), key=lambda node: (len(node.name), node.name))


def is_numbered(path: Path) -> bool:
    """Tells a name that the kernel gave in the order in which cameras happened to answer."""
    return bool(re.fullmatch(r"video\d+", path.name)) and not path.is_symlink()


def usb_device(path: Path) -> usb.UsbDevice | None:
    return usb.holding(usb.SYSFS / "class/video4linux" / path.resolve().name)


def has_twin(path: Path) -> bool:
    """Tells whether another camera has its serial number, and so may get its by-id name."""
    own = usb_device(path)
    return own is not None and any(
        (other.model_id, other.serial) == (own.model_id, own.serial) and other.port != own.port
        for other in usb.attached()
    )


def _link(folder: str, path: Path) -> Path | None:
    links = (link for link in DEV.glob(f"v4l/{folder}/*") if link.resolve() == path.resolve())
    # Newer udev adds a longer by-path name with the USB version, which a poor cable changes.
    return min(links, key=lambda link: len(link.name), default=None)


def stable_name(path: Path) -> Path | None:
    """Names a camera by its serial number if that is unique, and otherwise by its socket."""
    device = usb_device(path)
    unique = device is not None and device.serial and not has_twin(path)
    return (_link("by-id", path) if unique else None) or _link("by-path", path)


def use_instead(path: Path) -> str:
    name = stable_name(path)
    if name is None:
        return f"use the camera's link in {DEV}/v4l/by-id or {DEV}/v4l/by-path"
    return f'use path = "{name}"'
