"""`rig report`: what a collection yields, where it loses hours, and how far to trust it."""
