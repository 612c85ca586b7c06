"""The state of this machine's clock, for each episode's record."""

from typing import Any

from rig.clock.host import kernel_state
from rig.daemon.part import OpenTake, Part


class Clock(Part):
    def prepare(self, take: OpenTake) -> None:
        take.attrs["clock"] = kernel_state()

    def status(self) -> dict[str, Any]:
        return {"clock": kernel_state()}
