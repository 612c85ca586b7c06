"""Camera geometry on images and poses. It knows nothing of rigs or devices."""
