"""Many episodes: their status, the selection, the cache and `Dataset`."""
