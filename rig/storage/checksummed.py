"""JSON objects that carry their own checksum: `crc32`, of the other keys as sorted JSON."""

import json
import logging
import zlib
from pathlib import Path

import msgspec

log = logging.getLogger(__name__)


def _crc32(document: object) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def dumps(record: object) -> bytes:
    document = msgspec.to_builtins(record, str_keys=True)
    return json.dumps(document | {"crc32": _crc32(document)}).encode()


def loads[T](content: bytes, record_type: type[T]) -> T:
    """Raises ValueError unless the content says what it said when written, and fits its type."""
    document = json.loads(content)
    if not isinstance(document, dict) or document.pop("crc32", None) != _crc32(document):
        raise ValueError("the checksum does not match")
    return msgspec.convert(document, record_type)


def remembered[T](path: Path, record_type: type[T]) -> T:
    """Returns what the daemon noted for its next start, or the type's defaults if that is lost."""
    try:
        return loads(path.read_bytes(), record_type)
    except FileNotFoundError:
        pass
    except ValueError, OSError:
        log.error("%s is damaged, so the rig starts without what it held", path)
    return record_type()
