"""The process that looks at pictures for the daemon, which a crash in OpenCV must not end."""

import os
import select
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor

from rig.process.link import DaemonLink, Message

_HUNG_AFTER_S = 90
_NICENESS = 5  # a take comes first


def main() -> None:
    link = DaemonLink()
    setup = link.first()
    os.nice(_NICENESS)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin
    import cv2

    from rig.calibration.errors import CalibrationError
    from rig.daemon.calibration.examine import Examination
    from rig.errors import RigError
    from rig.streams import StreamSpec
    from rig.tap import Subscriber

    cv2.setNumThreads(0)
    specs = {name: StreamSpec(**spec) for name, spec in setup["streams"].items()}

    def work(request: Message) -> None:
        reply = {"reply_to": request["request"]}
        try:
            with Subscriber(setup["config"], timeout_s=2) as subscriber:
                job = getattr(Examination(subscriber, specs, **request["rig"]), request["job"])
                link.send({"result": job(**request["arguments"])})
        except (RigError, CalibrationError) as error:
            reply["refused"] = str(error)
        except Exception as error:
            traceback.print_exc()
            reply["refused"] = f"the check broke ({error!r}); the daemon's log has the details"
        link.send(reply)

    thread, began_s = ThreadPoolExecutor(1), 0.0
    running: Future[None] | None = None
    while not link.closed:
        # Falling silent has the daemon replace this process.
        if not running or running.done() or time.monotonic() - began_s < _HUNG_AFTER_S:
            link.report({})
        select.select([link.socket], [], [], 1)
        for request in link.receive():
            running, began_s = thread.submit(work, request), time.monotonic()
    os._exit(0)  # a job may be running, and has nothing to save


if __name__ == "__main__":
    main()
