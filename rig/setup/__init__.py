"""Getting a rig going: `rig init` and `rig doctor`."""
