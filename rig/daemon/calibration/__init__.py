"""Calibration of a running rig. The geometry is in the package `calibration`."""
