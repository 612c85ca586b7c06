"""Learns from the outcomes that people gave which other episodes succeeded."""
