"""Ranks the episodes of one task against each other, by their states and actions alone."""
