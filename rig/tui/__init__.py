"""The operator's screen: a client of the daemon, in a terminal."""
