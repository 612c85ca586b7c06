"""JPEG frames as webcams send them."""

import re

import cv2

END_MARKER = b"\xff\xd9"


def standard_jpeg(bgr):
    """Encodes a picture as 4:2:2 with restart markers, as a webcam does."""
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
    return cv2.imencode(".jpg", bgr, [*options, cv2.IMWRITE_JPEG_RST_INTERVAL, 4])[1].tobytes()


def logitech_jpeg(bgr):
    """Encodes it like a C270: AVI1 for JFIF, no Huffman tables, and padding before each marker."""
    jpeg = standard_jpeg(bgr)
    jpeg = b"\xff\xd8\xff\xe0\x00\x10AVI1" + bytes(10) + jpeg[jpeg.index(b"\xff\xdb") :]
    while (start := jpeg.find(b"\xff\xc4")) > 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]) :]
    return re.sub(rb"\xff[\xd0-\xd7\xd9]", lambda marker: bytes(range(9)) + marker[0], jpeg)
