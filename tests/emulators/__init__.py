"""Devices faked beneath their drivers, at the byte or SDK boundary."""
