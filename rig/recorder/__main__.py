from rig.process.link import DaemonLink
from rig.recorder.loop import Recorder
from rig.recorder.messages import RecorderSetup

link = DaemonLink()
Recorder(link, link.setup(RecorderSetup)).run()
link.flush()
