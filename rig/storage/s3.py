"""The connection to S3, and its faults in words that hold no secret."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from rig.errors import NoStorageError, StorageError, import_extra

CONNECTIONS = 16
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_BAD_KEYS = (
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "Unauthorized",
)
_REMEDIES = {
    **dict.fromkeys(_BAD_KEYS, f"the credentials are refused; correct {_KEYS}"),
    "NoSuchBucket": "there is no such bucket; correct its name or AWS_ENDPOINT_URL, or create it",
    "RequestTimeTooSkewed": "this machine's clock is far from the storage's; set it",
    "PermanentRedirect": "the bucket is in another region; set AWS_DEFAULT_REGION",
    "AuthorizationHeaderMalformed": "the region is not the bucket's; set AWS_DEFAULT_REGION",
    "InvalidRegionName": "this storage has no such region; for R2 set AWS_DEFAULT_REGION to auto",
}


@cache
def _connected(pid: int, settings: frozenset[tuple[str, str]]) -> Any:
    """Returns one connection a process, since its thread does not survive a fork.

    The parent's stays in this cache, so that a child never closes the sockets that they share.
    """
    s3fs = import_extra("s3fs", "an s3:// address", "s3")
    options = {
        "retries": {"mode": "standard"},
        "max_pool_connections": CONNECTIONS,
        # Google Cloud Storage and R2 refuse botocore's own checksums, and our files have theirs.
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    files = s3fs.S3FileSystem(
        config_kwargs=options,
        use_listings_cache=False,  # other rigs add episodes and labels all the time
        max_concurrency=1,  # else each read first asks for the file's size
        skip_instance_cache=True,
    )
    files.retries = 2  # they multiply botocore's own
    return files


@contextmanager
def session(address: str) -> Iterator[Any]:
    """Gives the `s3fs.S3FileSystem`. A missing file raises FileNotFoundError, as on a disk."""
    settings = frozenset(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))
    files = _connected(os.getpid(), settings)
    from aiohttp import ClientError as HttpError
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    # The libraries' own words are never passed on: they may quote a key or a signed header.
    try:
        yield files
    except (BotoCoreError, HttpError, ResponseParserError, TimeoutError) as error:
        raise NoStorageError(f"{address}: {_unanswered(error)}") from None
    except OSError as error:
        if isinstance(error.__cause__, ClientError):
            raise _refusal(address, error, error.__cause__.response["Error"].get("Code")) from None
        raise
    except ValueError as error:
        if not re.search("endpoint|header", str(error), re.IGNORECASE):
            raise
        raise NoStorageError(
            f"{address}: AWS_ENDPOINT_URL or a key is malformed; an endpoint looks like "
            "https://host:port, and a key has no line break"
        ) from None


def _unanswered(error: Exception) -> str:
    name = type(error).__name__
    if re.search("Credential|Token|SSO|Profile|Config", name):
        return f"there are no usable credentials ({name}); set {_KEYS}"
    if name == "ParamValidationError":
        return "that is no valid name for a bucket; correct it"
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    host = re.split("[/?]", re.sub(r"^.*@|^\w+://", "", endpoint or ""))[0]
    return (
        f"the storage{host and f' at {host}'} cannot be reached ({name}); "
        "check the network and AWS_ENDPOINT_URL"
    )


def _refusal(address: str, error: OSError, code: str | None) -> Exception:
    if code in _REMEDIES:
        return NoStorageError(f"{address}: {_REMEDIES[code]}")
    if code == "InvalidRange":
        return EOFError(address)
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(2, "No such file or directory", address)
    if isinstance(error, FileExistsError):
        return FileExistsError(17, "File exists", address)
    if isinstance(error, PermissionError):
        return StorageError(
            f"{address}: access is denied ({code}); check {_KEYS}, and what the bucket allows them"
        )
    return StorageError(f"{address}: the storage answered {code!s:.60}; try again, or see its log")
