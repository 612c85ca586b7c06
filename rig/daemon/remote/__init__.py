"""Devices on other PCs: the keys, the relay there, and the gateway here."""
