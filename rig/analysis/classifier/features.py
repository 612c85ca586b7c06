"""The features of episodes' last frames. Each episode is encoded once, and then cached."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

import numpy as np

from rig.analysis.classifier import encoder
from rig.analysis.classifier.model import Features
from rig.catalog.cache import Cache
from rig.catalog.row import CatalogRow
from rig.catalog.streams import streams_of
from rig.episode.reader import EpisodeReader
from rig.errors import FatalError, RigError
from rig.storage.location import locate

_STALE_NS = 10**9
"""A camera whose last frame is older than this did not see the end."""
_BATCH = 32  # what an interrupted run has to encode again


def cameras_of(row: CatalogRow) -> tuple[str, ...]:
    return tuple(sorted(name for name, one in streams_of(row).items() if one.spec.kind == "color"))


def _encode(network: encoder.Encoder, row: CatalogRow) -> bytes | RigError | OSError:
    """Returns no bytes if a camera has no frame at the end of what a trim leaves."""
    stop_ns, frames = row.status.kept_ns[1], []
    try:
        streams = EpisodeReader(locate(row.path)).streams
        for stream in (streams[name] for name in cameras_of(row)):
            last = int(np.searchsorted(stream.t_ns, stop_ns, "right")) - 1
            if last < 0 or stop_ns - stream.t_ns[last] > _STALE_NS:
                return b""
            frames.append(stream[last])
    except FatalError:
        raise
    except (RigError, OSError) as error:
        return error
    return np.stack(list(map(network, frames))).tobytes()


class FeatureStore:
    def __init__(self, folder: str, rows: Sequence[CatalogRow], model: str) -> None:
        """`rows` are all of the folder's, since the cache forgets any others."""
        self._weights = encoder.find_weights(model)
        name = f"{folder}\0{encoder.digest_of(self._weights)}"
        self._cache = Cache(name, encoder.FEATURES_VERSION, bytes)
        self._known = self._cache.current({row.id: row.status.kept_ns[1] for row in rows})
        self.encoded = 0
        self.unreadable: list[str] = []

    def encode(self, rows: Sequence[CatalogRow], report: Callable[[int, int], None]) -> None:
        if not (new := [row for row in rows if row.id not in self._known]):
            return
        encode = partial(_encode, encoder.Encoder(self._weights))
        with ThreadPoolExecutor(os.process_cpu_count()) as threads:
            for batch in batched(new, _BATCH, strict=False):
                report(self.encoded, len(new))
                fresh = []
                for row, result in zip(batch, threads.map(encode, batch), strict=True):
                    if isinstance(result, bytes):
                        self._known[row.id] = result
                        fresh.append((row.id, row.status.kept_ns[1], result))
                    else:
                        self.unreadable.append(f"{row.id} is not classified: {result}")
                self._cache.add(fresh)
                self.encoded += len(fresh)

    def __contains__(self, row: CatalogRow) -> bool:
        return bool(self._known.get(row.id))

    def of(self, rows: Sequence[CatalogRow], cameras: int) -> Features:
        content = b"".join(self._known[row.id] for row in rows)
        return np.frombuffer(content, np.float16).reshape(len(rows), cameras, *encoder.SHAPE)
