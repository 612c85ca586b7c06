"""Camera geometry on images and poses. It knows nothing of rigs or devices."""

DEFAULT_BOARD = "charuco:5x7:30:22:4X4_50"
