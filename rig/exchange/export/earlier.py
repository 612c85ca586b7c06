"""`--append`: takes over the episodes of an earlier export that would come out the same."""

import hashlib
import os
import shutil
from importlib.metadata import version
from pathlib import Path

import msgspec

from rig.episode.names import PURGED
from rig.errors import RigError
from rig.exchange.export.card import CARD
from rig.exchange.export.episode_job import EpisodeJob, ExportedEpisode
from rig.exchange.export.manifest import MANIFEST, Manifest
from rig.exchange.export.plan import Plan
from rig.exchange.export.public import given_options
from rig.exchange.export.staging import files_in

SOFTWARE = f"teleop-rig {version('teleop-rig')}"


def fingerprint(job: EpisodeJob) -> str:
    """Digests all that an episode's files depend on, but no name that could be guessed from it."""
    row, pseudonyms = job.row, job.pseudonyms
    people = pseudonyms and [pseudonyms.of(name) for name in row.people]
    checks = row.verdict, row.score, row.status.unusable, [(f.check, f.cause) for f in row.findings]
    inputs = SOFTWARE, job.options.format, job.options.rate_hz, job.layout, people, checks
    return hashlib.sha256(repr((inputs, job.name, job.kept, row.label_ids)).encode()).hexdigest()[
        :16
    ]


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # exFAT and some shares have no hard links
        shutil.copyfile(source, target)


class EarlierExport:
    def __init__(self, folder: Path) -> None:
        try:
            self.manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
        except (OSError, ValueError) as error:
            raise RigError(
                f"{folder} holds no export to append to ({error}); choose another --out"
            ) from None
        self._folder = folder
        self._entries = {entry.fingerprint: entry for entry in self.manifest.episodes}
        self._present = {name: f"{folder}/{name}" for name in files_in(folder)}

    def require_same_kind(self, plan: Plan) -> None:
        """Refuses what looks like a slip: other options than before, or another data folder."""
        manifest, selected, layout = self.manifest, plan.selected, plan.layouts[0]
        earlier = {entry.id for entry in manifest.episodes}
        absent = earlier - selected.exclusions.keys() - selected.left_out.keys()
        purged = {name for name in absent if (plan.folder / PURGED / f"{name}.json").exists()}
        absent, unmatched = absent - purged, earlier - purged - selected.exclusions.keys()
        selection = msgspec.json.encode(given_options(plan.selection, not manifest.pseudonyms))
        if manifest.format != plan.options.format:
            cause = f"is in the format {manifest.format}"
        elif manifest.layout != (layout.summary() if layout.vectors else None):
            cause = "has another rate, or other streams, sizes or columns"
        elif manifest.treatment != plan.treatment:
            cause = "was made with another --fit, --correct-lag, --corrections or --lead-in"
        elif absent:
            cause = f"has {len(absent)} episodes that this folder lacks, such as {min(absent)}"
        elif unmatched == earlier or (
            unmatched and selection != msgspec.json.encode(manifest.selection)
        ):
            cause = f"has {len(unmatched)} episodes that this selection would remove"
        else:
            return
        raise RigError(
            f"the export in {self._folder} {cause}; give the folder and the options that made it, "
            "or add --overwrite to change it all the same"
        )

    def edited_card(self) -> bytes | None:
        """Returns the dataset card if the user has changed it, say to name a licence."""
        if CARD not in self.manifest.files or not (self._folder / CARD).is_file():
            return None
        card = (self._folder / CARD).read_bytes()
        return (
            card if hashlib.sha256(card).hexdigest() != self.manifest.files[CARD].sha256 else None
        )

    def reuse(self, job: EpisodeJob) -> ExportedEpisode | None:
        """Links an episode's files into the job's folder. The earlier export is only read."""
        if not (entry := self._entries.get(fingerprint(job))):
            return None
        files = {}
        for own, name in entry.files.items():
            path, listed = self._present.get(name), self.manifest.files.get(name)
            if not (path and listed and os.lstat(path).st_size == listed.bytes):
                return None
            files[own] = listed
        job.folder.mkdir()
        for own, name in entry.files.items():
            _link(self._present[name], f"{job.folder}/{own}")
        profiles = [own for own in self.manifest.qa_profiles if own.get("name") == entry.qa_profile]
        return ExportedEpisode(
            job.folder, msgspec.structs.replace(entry, files={}), profiles, files
        )
