"""JSON objects that carry their own checksum: `crc32`, of the other keys as sorted JSON."""

import json
import zlib
from typing import Any


def _crc32(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def dumps(document: dict[str, Any]) -> bytes:
    return json.dumps(document | {"crc32": _crc32(document)}).encode()


def loads(content: bytes) -> dict[str, Any]:
    """Raises ValueError unless it says what it said when it was written."""
    document = json.loads(content)
    if not isinstance(document, dict) or document.pop("crc32", None) != _crc32(document):
        raise ValueError("the checksum does not match")
    return document
