"""A rig's calibration in force, its last check and its last override."""

import asyncio
import logging
import time
from collections.abc import Callable, Container

from rig.config import Config
from rig.daemon.calibration import records
from rig.daemon.calibration.cameras import EMPTY, Camera, checked_cameras, in_force, pair_name
from rig.daemon.calibration.flags import flag_since
from rig.daemon.calibration.records import Entry, Kind
from rig.daemon.calibration.state import BETWEEN_TAKES, carried_on, has_drifted, results_of, worst
from rig.errors import DamagedError
from rig.storage import durable

log = logging.getLogger(__name__)


class CalibrationStore:
    """Hold `lock` from looking at the rig until the result is written."""

    def __init__(self, config: Config, operator: Callable[[], str | None]) -> None:
        self._config, self._data, self._operator = config, config.rig.data, operator
        self.lock = asyncio.Lock()
        self.damaged: dict[Kind, str] = {}
        self.good_ns: dict[str, int] = {}
        """When a glance between takes last saw each camera in place."""
        self.check, self.override = self._newest("checks"), self._newest("overrides")
        self._adopt(self._newest("records") or EMPTY)

    def _newest(self, kind: Kind) -> Entry:
        try:
            return records.newest(self._data, kind, self._config.rig.id) or {}
        except (DamagedError, OSError) as error:
            self.damaged[kind] = str(error)
            return {}

    def _adopt(self, record: Entry) -> None:
        self.record = in_force(record, self._config)
        self.cameras: dict[str, Camera] = checked_cameras(self._config, self.record)
        known = self.record["cameras"]
        self.baselined = [name for name in self.cameras if "baseline" in known.get(name, {})]
        pairs = (it["streams"] for it in self.record["stereo"])
        self._subjects = {
            *self.cameras,
            *(camera.depth for camera in self.cameras.values()),
            *(pair_name(pair) for pair in pairs if self.cameras.keys() >= set(pair)),
        }

    @property
    def standing(self) -> dict[str, Entry]:
        """Of what the config still has checked."""
        return {k: v for k, v in self.check.get("standing", {}).items() if k in self._subjects}

    @property
    def unsure(self) -> dict[str, str]:
        return {k: v for k, v in self.check.get("unsure", {}).items() if k in self._subjects}

    @property
    def drifted(self) -> dict[str, Entry]:
        return {name: it for name, it in self.standing.items() if has_drifted(it)}

    async def _write(self, kind: Kind, fields: Entry) -> Entry:
        fields = {"rig": self._config.rig.id, "by": self._operator()} | fields
        entry = await asyncio.to_thread(records.write, self._data, kind, fields)
        self.damaged.pop(kind, None)
        return entry

    async def amend(self, change: str, cameras: dict[str, Entry], **parts: object) -> Entry:
        """A new record: the one in force, with more facts of `cameras`, and `parts` replaced."""
        known, specs = dict(self.record["cameras"]), self._config.streams
        for name, facts in cameras.items():
            known[name] = known.get(name, {"size": [specs[name].width, specs[name].height]}) | facts
        kept = {key: self.record[key] for key in ("stereo", "latency", "rest")}
        about = {"parent": self.record["id"], "change": change, "conventions": records.CONVENTIONS}
        self._adopt(await self._write("records", about | kept | {"cameras": known} | parts))
        log.info("calibration %s: %s", self.record["id"], change)
        return self.record

    async def add_check(
        self, result: Entry, trigger: str, limits: Entry, renewed: Container[str] = ()
    ) -> Entry:
        """Returns the check, with its `picture` and the episodes `sent_to_review`.

        What stood against the cameras with a `renewed` baseline is over.
        """
        standing = {name: it for name, it in self.standing.items() if name not in renewed}
        check = {key: value for key, value in result.items() if key != "jpeg"}
        check |= {"t_ns": time.time_ns(), "trigger": trigger, "limits": limits}
        check |= {"verdict": worst(results_of(check).values()), "calibration_id": self.record["id"]}
        check |= carried_on(self.check | {"standing": standing}, check, self.good_ns)
        # Only a new failure, or a whole check that passes, ends an override.
        passed = check["verdict"] == "pass" and trigger != BETWEEN_TAKES
        if self.overridden and not passed and check["verdict"] != "fail":
            check["override_id"] = self.override["id"]
        self.check = await self._write("checks", check)
        log.info("calibration check %s (%s): %s", self.check["id"], trigger, check["verdict"])
        flagged = await self.flag(self.drifted)
        picture = records.picture_path(self._data, self.check["id"]) if result["jpeg"] else None
        if picture:
            await asyncio.to_thread(
                durable.replace_file, picture, result["jpeg"], durable.READ_ONLY
            )
        return self.check | {"picture": picture and str(picture), "sent_to_review": flagged}

    async def flag(self, drifted: dict[str, Entry]) -> list[str]:
        return await asyncio.to_thread(flag_since, self._data, drifted)

    async def add_override(self, reason: str) -> None:
        fields = {"reason": reason, "check_id": self.check.get("id")}
        self.override = await self._write("overrides", fields)

    @property
    def overridden(self) -> bool:
        """Whether the last override was given for what stands now, however long ago."""
        return bool(self.override) and (
            self.override["check_id"] == self.check.get("id")
            or self.override["id"] == self.check.get("override_id")
        )
