"""Errors that a user can act on. Their text names the cause and the remedy."""


class RigError(Exception):
    """The command line prints these without a traceback."""


class DamagedError(RigError):
    """A stored file is missing, or is not what was sealed."""
