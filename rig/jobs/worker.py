"""The process that makes the calls of `Children`, one at a time."""

import os
from contextlib import suppress
from multiprocessing.connection import Connection

from rig.errors import FatalError
from rig.jobs.children import IDLE_STATUS, attempt
from rig.process.spawn import join_parent

_IDLE_S = 20


def main() -> None:
    connection = Connection(join_parent())
    with suppress(EOFError, ConnectionError):
        while connection.poll(_IDLE_S):
            try:
                connection.send(attempt(*connection.recv()))
            except FatalError as error:
                connection.send(error)
            except ImportError as error:
                connection.send(FatalError(f"a worker lacks {error.name}; install it there"))
    os._exit(IDLE_STATUS)


if __name__ == "__main__":
    main()
