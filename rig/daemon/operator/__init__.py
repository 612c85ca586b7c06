"""The operator's day: pedals, sound, blocks of work and tasks."""
