"""The names in a data folder. Apart from `layout`, so that listing needs no NumPy."""

STORE, MANIFEST, LABELS, QA = "data.zarr", "manifest.json", "labels", "qa.json"
IMPORTING = ".importing"
"""In a data folder: where imports are built. Nothing in it is an episode yet."""
