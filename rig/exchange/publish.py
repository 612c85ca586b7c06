"""Uploads an export to the Hugging Face Hub."""

import glob
from contextlib import suppress
from pathlib import Path

import msgspec
from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import httpx, validate_repo_id  # type: ignore[attr-defined]

from rig.errors import RigError
from rig.exchange.export.manifest import MANIFEST

_LEROBOT_INFO = "meta/info.json"


class _Manifest(msgspec.Struct):
    """The part of an export's manifest that every release has written."""

    rig_export_version: int
    exported: int
    files: dict[str, msgspec.Raw]


class _LeRobotInfo(msgspec.Struct):
    codebase_version: str


class Published(msgspec.Struct):
    url: str
    private: bool
    tag: str | None
    """The version that LeRobot looks for."""
    skipped: list[str]
    """Files in the folder that are no part of the export."""


def _read_manifest(folder: Path) -> _Manifest:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Manifest)
    except FileNotFoundError, ValueError:
        raise RigError(f"{folder} is no export", "give the --out of `rig export`") from None
    if absent := [name for name in manifest.files if not (folder / name).is_file()]:
        raise RigError(f"{folder / absent[0]} is missing", "export again")
    return manifest


def _prepare_repo(api: HfApi, repo: str, public: bool, overwrite: bool) -> None:
    api.create_repo(repo, private=not public, repo_type="dataset", exist_ok=True)
    info = api.dataset_info(repo)
    if not (public or info.private):
        raise RigError(f"{repo} exists and is public", "add --public, or choose another name")
    present = {file.rfilename for file in info.siblings or ()} - {".gitattributes", "README.md"}
    if present and not overwrite:
        raise RigError(f"{repo} already holds a dataset", "add --overwrite to replace it")
    if public and info.private:
        api.update_repo_settings(repo, private=False, repo_type="dataset")


def _upload(
    api: HfApi, folder: Path, repo: str, manifest: _Manifest, skipped: list[str]
) -> str | None:
    """Makes the repository hold just the export, and returns its version tag."""
    api.upload_folder(
        repo_id=repo,
        repo_type="dataset",
        folder_path=folder,
        ignore_patterns=list(map(glob.escape, skipped)),
        delete_patterns="*",  # such as an episode that has been rejected since
        commit_message=f"Upload {manifest.exported} episodes",
    )
    if _LEROBOT_INFO not in manifest.files:
        return None
    info = msgspec.json.decode((folder / _LEROBOT_INFO).read_bytes(), type=_LeRobotInfo)
    with suppress(RevisionNotFoundError):
        api.delete_tag(repo, tag=info.codebase_version, repo_type="dataset")
    api.create_tag(repo, tag=info.codebase_version, repo_type="dataset")
    return info.codebase_version


def publish(folder: Path, repo: str, public: bool = False, overwrite: bool = False) -> Published:
    """Uploads only the files that the export's manifest lists, with the user's own token."""
    manifest, api = _read_manifest(folder), HfApi()
    names = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    skipped = sorted(set(names) - {*manifest.files, MANIFEST})
    try:
        validate_repo_id(repo)
        if "/" not in repo:
            raise HFValidationError
        if not get_token():
            raise RigError("there is no token for the Hub", "run `hf auth login`, or set HF_TOKEN")
        _prepare_repo(api, repo, public, overwrite)
        tag = _upload(api, folder, repo, manifest, skipped)
    except HFValidationError:
        raise RigError(f"{repo!r} names no dataset", "give ORG/NAME, such as my-lab/pick") from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        remedy = f"check that your token may write to {repo}" if status < 429 else "try again"
        raise RigError(f"the Hub answered {status}: {error.server_message}", remedy) from None
    except httpx.TransportError as error:
        raise RigError(f"the Hub cannot be reached ({error})", "check the network") from None
    return Published(f"{api.endpoint}/datasets/{repo}", not public, tag, skipped)
