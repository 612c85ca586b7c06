"""Calibration of a running rig. The geometry is in the package `calibration`."""

DEFAULT_BOARD = "charuco:5x7:30:22:4X4_50"
