"""The checks: one set of rules for the live monitor and for stored episodes."""
