"""The daemon's log, on standard error."""

import logging

from rig.errors import printable


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        when = self.formatTime(record, "%H:%M:%S")
        return f"{when} {record.levelname.lower():7} {printable(record.message)}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
