"""What the components that have no declared types yet still use."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Self

import msgspec
from pydantic import StringConstraints

from rig.episode.metadata import EpisodeMetadata

Command = Callable[..., Awaitable[Any]]
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Attrs(dict[str, Any]):
    def __init__(self, metadata: EpisodeMetadata) -> None:
        super().__init__(metadata.to_attrs())
        self._metadata = metadata

    def __setitem__(self, key: str, value: Any) -> None:
        value = msgspec.convert(value, EpisodeMetadata.__annotations__[key])
        setattr(self._metadata, key, value)

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc,override]
        for key, value in other.items():
            self[key] = value
        return self
