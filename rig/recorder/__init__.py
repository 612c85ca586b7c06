"""The process that owns the bus and turns samples into episodes."""
