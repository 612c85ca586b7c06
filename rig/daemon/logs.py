"""The daemon's log, on standard error: for a person, or for the journal where that is its end."""

import contextlib
import logging
import os
import queue
import threading

from rig.errors import printable

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}  # of syslog(3)
_INFO_PRIORITY = 6
_MAX_UNWRITTEN_RECORDS, _FLUSH_S = 10_000, 2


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


class _Handler(logging.Handler):
    """Writes from a thread, so that a paused terminal or a stalled disk cannot stop the daemon."""

    def __init__(self) -> None:
        super().__init__()
        self._unwritten: queue.Queue[bytes] = queue.Queue(_MAX_UNWRITTEN_RECORDS)
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._unwritten.put_nowait(f"{self.format(record)}\n".encode(errors="backslashreplace"))

    def _write(self) -> None:
        while line := self._unwritten.get():
            with contextlib.suppress(OSError):
                os.write(2, line)
            self._unwritten.task_done()

    def flush(self) -> None:
        """`logging` calls it at exit."""
        with (written := self._unwritten.all_tasks_done):
            written.wait_for(lambda: not self._unwritten.unfinished_tasks, _FLUSH_S)


def log_to_stderr() -> None:
    # A desktop's terminals inherit the variable, so being set is not enough.
    stderr = os.fstat(2)
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler = _Handler()
    handler.setFormatter(_JournalFormatter() if to_journal else _Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
