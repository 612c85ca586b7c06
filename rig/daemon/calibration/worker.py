"""The process that looks at pictures for the daemon, which a crash in OpenCV must not end."""

import os
import select
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor

from rig.daemon.calibration.messages import (
    Heartbeat,
    Job,
    RunCheck,
    RunQuickCheck,
    Setup,
    TakeBaseline,
    TakePlacement,
)
from rig.process.link import DaemonLink

_HUNG_AFTER_S = 90
_NICENESS = 5  # a take comes first


def main() -> None:
    link = DaemonLink()
    setup = link.setup(Setup)
    os.nice(_NICENESS)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin
    import cv2

    from rig.calibration.errors import CalibrationError
    from rig.daemon.calibration.checker import DriftChecker
    from rig.errors import RigError
    from rig.tap import Subscriber

    cv2.setNumThreads(0)
    specs = {name: stored.to_spec() for name, stored in setup.streams.items()}

    def work(job: Job) -> None:
        try:
            with Subscriber(setup.config, timeout_s=2) as subscriber:
                checker = DriftChecker(subscriber, specs, setup.limits, job.rig)
                match job:
                    case RunCheck():
                        link.reply(job, checker.check())
                    case RunQuickCheck():
                        link.reply(job, checker.quick_check())
                    case TakePlacement():
                        link.reply(job, checker.placement())
                    case TakeBaseline():
                        link.reply(job, checker.baseline(job.earlier))
        except (RigError, CalibrationError) as error:
            link.refuse(job, str(error))
        except Exception as error:
            traceback.print_exc()
            link.refuse(job, f"the check broke ({error!r}); the daemon's log has the details")

    thread, began_s = ThreadPoolExecutor(1), 0.0
    running: Future[None] | None = None
    while not link.closed:
        # Falling silent has the daemon replace this process.
        if not running or running.done() or time.monotonic() - began_s < _HUNG_AFTER_S:
            link.report(Heartbeat())
        select.select([link.socket], [], [], 1)
        for job in link.receive(Job):
            running, began_s = thread.submit(work, job), time.monotonic()
    os._exit(0)  # a job may be running, and has nothing to save


if __name__ == "__main__":
    main()
