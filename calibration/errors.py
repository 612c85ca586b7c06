class CalibrationError(Exception):
    """The input cannot give a trustworthy answer. The text names the cause and the remedy."""
