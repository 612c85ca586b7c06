"""Host and device clocks."""
