"""Seals a take and tells the daemon how it went."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from rig.episode.seal import seal
from rig.errors import RigError
from rig.recorder.messages import Sealed

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 8.0


def seal_reporting(
    journal: Path, notify: Callable[[Sealed], None], failure: str | None = None
) -> None:
    """Returns after one attempt. If the disk refused it, more follow in the background."""

    def attempt() -> Sealed:
        path = seal(journal, failure) if journal.exists() else None
        return Sealed(journal.stem, path, failure)

    def kept(error: object, until: str) -> Sealed:
        cause = failure or f"sealing failed: {error}"
        why = f"{cause}. What was written is kept, and is sealed {until}"
        return Sealed(journal.stem, None, why)

    def persist(wait_s: float = _FIRST_WAIT_S) -> None:
        while True:
            time.sleep(wait_s)
            try:
                return notify(attempt())
            except OSError:
                wait_s = min(2 * wait_s, _LONGEST_WAIT_S)

    try:
        notify(attempt())
    except RigError as error:
        notify(Sealed(journal.stem, None, str(error)))
    except OSError as error:
        notify(kept(error.strerror, "as soon as the disk allows"))
        # Sealing may be cut off anywhere, so the recorder need not wait for this thread.
        threading.Thread(target=persist, name=f"seal-{journal.stem}", daemon=True).start()
    except Exception as error:
        notify(kept(repr(error), "when the daemon next starts"))
