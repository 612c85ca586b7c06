from rig.process.link import DaemonLink
from rig.recorder.loop import Recorder

link = DaemonLink()
Recorder(link, link.first()).run()
link.flush()
