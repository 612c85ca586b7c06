"""Child processes: their supervision, and their line to the daemon."""
