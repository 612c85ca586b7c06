"""The daemon's components for calibration."""

from rig.daemon.calibration.bumps import BumpDetector
from rig.daemon.calibration.commands import CalibrationCommands
from rig.daemon.calibration.gate import CalibrationGate
from rig.daemon.calibration.latency import Latency
from rig.daemon.calibration.worker_client import WorkerClient

COMPONENTS = WorkerClient, CalibrationGate, CalibrationCommands, BumpDetector, Latency
