"""Device drivers, found through the `rig.drivers` entry point group."""
