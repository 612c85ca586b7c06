"""Devices that need no hardware. Their episodes are labelled as simulated or replayed."""
