"""Running a rig under systemd: the unit for this installation, and putting it in place."""
