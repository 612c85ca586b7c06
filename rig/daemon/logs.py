"""The daemon's log, on standard error: for a person, or for the journal where that is its end."""

import logging
import os

from rig.errors import printable

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}  # of syslog(3)
_INFO_PRIORITY = 6


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        when = self.formatTime(record, "%H:%M:%S")
        return f"{when} {record.levelname.lower():7} {printable(record.message)}"


class _JournalFormatter(logging.Formatter):
    """The journal adds the time, and takes each line's priority from its prefix."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES.get(record.levelno, _INFO_PRIORITY)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).split("\n"))


def log_to_stderr() -> None:
    # A desktop's terminals inherit the variable, so being set is not enough.
    stderr = os.fstat(2)
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(_JournalFormatter() if to_journal else _Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
