"""The episode on disk: writing, sealing, labelling and reading."""
