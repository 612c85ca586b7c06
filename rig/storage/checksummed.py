"""JSON objects that carry their own checksum: `crc32`, of the other keys as sorted JSON."""

import json
import logging
import zlib
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)


def _crc32(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def dumps(document: dict[str, Any]) -> bytes:
    as_read = json.loads(json.dumps(document))  # also a snapshot, if another thread changes it
    return json.dumps(as_read | {"crc32": _crc32(as_read)}).encode()


def loads(content: bytes) -> dict[str, Any]:
    """Raises ValueError unless it says what it said when it was written."""
    document = json.loads(content)
    if not isinstance(document, dict) or document.pop("crc32", None) != _crc32(document):
        raise ValueError("the checksum does not match")
    return document


def remembered(path: Path) -> dict[str, Any]:
    """What the daemon noted for its next start. Nothing, if the file is absent or damaged."""
    try:
        return loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (ValueError, OSError):
        log.error("%s is damaged, so the rig starts without what it held", path)
        return {}
