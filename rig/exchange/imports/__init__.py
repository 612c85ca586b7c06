"""Other recorders' data, as episodes of ours."""
