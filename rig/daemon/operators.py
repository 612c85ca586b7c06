"""Who is at the rig."""

import uuid
from typing import Any

from rig.daemon.part import Command, OpenTake, Part, ShortText


class Operators(Part):
    def __init__(self) -> None:
        self.name: str | None = None
        self._session: str | None = None

    def commands(self) -> dict[str, Command]:
        return {"login": self.login, "logout": self.logout}

    async def login(self, name: ShortText) -> None:
        self.name, self._session = name, str(uuid.uuid4())

    async def logout(self) -> None:
        self.name = self._session = None

    def prepare(self, take: OpenTake) -> None:
        take.attrs |= {"operator": self.name, "operator_session": self._session}

    def status(self) -> dict[str, Any]:
        return {"operator": self.name}
