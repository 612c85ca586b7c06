"""A destination in S3. There is no rename: the manifest is sent last, and marks a copy whole."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rig.episode.names import MANIFEST
from rig.errors import StorageError
from rig.storage.location import FileInfo, RemotePath, blocks
from rig.sync.destination import ConflictError, Destination, Listing
from rig.sync.source import ROOT, Blocks, SourceEpisode

PART_BYTES = 8 << 20
_MOST_PARTS = 1000  # Swift's default; Amazon takes 10,000
_CLAIM = ".upload-"


def _call(path: RemotePath, method: str, **arguments: Any) -> Any:
    bucket, _, key = path.key.partition("/")
    with path.session() as files:
        return files.call_s3(method, Bucket=bucket, Key=key, **arguments)


def _body(content: bytes) -> dict[str, Any]:
    """The server stores nothing that differs from this checksum."""
    md5 = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(md5).decode()}


def _parts(content: Blocks, part_bytes: int) -> Iterator[bytes]:
    """Cuts exactly, for R2 wants all parts but the last to be of one size."""
    part = bytearray()
    for block in content:
        part += block
        while len(part) >= part_bytes:
            yield bytes(part[:part_bytes])
            del part[:part_bytes]
    if part:
        yield bytes(part)


class Bucket(Destination[RemotePath]):
    def check(self) -> None:
        bucket, _, prefix = self.top.key.partition("/")
        with self.top.session() as files:
            files.call_s3(
                "list_objects_v2", Bucket=bucket, Prefix=prefix and f"{prefix}/", MaxKeys=1
            )

    def listing(self, source: SourceEpisode, place: RemotePath) -> Listing:
        return place.entries(deep=True)

    def is_published(self, found: Listing) -> bool:
        return MANIFEST in found

    def begin(self, source: SourceEpisode, target: RemotePath, found: Listing) -> RemotePath:
        """Claims the id, and then looks: of two different uploads, at least one sees the other."""
        source.verify()  # or a damaged manifest's claim would shut out the restored one
        claim = _CLAIM + source.key
        if claim not in found:
            if ROOT in found and not source.matches(ROOT, blocks(target / ROOT)):
                raise ConflictError(target)
            self._refuse_rivals(source, target, found)
            self.write(target / claim, b"")
            found = self.listing(source, target)
        self._refuse_rivals(source, target, found)
        return target

    def _refuse_rivals(self, source: SourceEpisode, target: RemotePath, found: Listing) -> None:
        rivals = {name for name in found if name.startswith(_CLAIM)} - {_CLAIM + source.key}
        if rivals or (MANIFEST in found and (target / MANIFEST).read_bytes() != source.manifest):
            raise ConflictError(target)

    def put(self, source: SourceEpisode, name: str, place: RemotePath) -> None:
        path, size_bytes = place / name, source.files[name].bytes
        if size_bytes <= PART_BYTES:
            self.write(path, b"".join(map(bytes, source.read(name))))
            return
        # Not s3fs's writer, which sends no checksum and completes a file that was cut short.
        upload = {"UploadId": _call(path, "create_multipart_upload")["UploadId"]}
        try:
            parts = _parts(source.read(name), max(PART_BYTES, size_bytes // _MOST_PARTS + 1))
            sent = []
            for number, part in enumerate(parts, 1):
                reply = _call(path, "upload_part", PartNumber=number, **upload, **_body(part))
                sent.append({"PartNumber": number, "ETag": reply["ETag"]})
            _call(path, "complete_multipart_upload", MultipartUpload={"Parts": sent}, **upload)
        except BaseException:
            with suppress(StorageError, OSError):
                _call(path, "abort_multipart_upload", **upload)
            raise

    def write(self, path: RemotePath, content: bytes, mode: int = 0) -> None:
        _call(path, "put_object", **_body(content))

    def publish(self, source: SourceEpisode, place: RemotePath, target: RemotePath) -> None:
        self.write(target / MANIFEST, source.manifest)

    def tidy(self, source: SourceEpisode, target: RemotePath, found: Listing) -> None:
        if (claim := _CLAIM + source.key) in found:
            with suppress(StorageError, FileNotFoundError):  # a rig need not be allowed to delete
                _call(target / claim, "delete_object")

    def read_back(self, path: RemotePath) -> Blocks:
        return blocks(path)

    def settle(self, target: RemotePath) -> None:
        """An object is durable once its upload is answered."""

    def holds(self, path: RemotePath, entry: FileInfo, content: bytes) -> bool:
        # A small object's ETag is its MD5, unless the bucket encrypts with a key of yours.
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return entry.version.strip('"') == md5 or super().holds(path, entry, content)
