import cv2
import numpy as np
import pytest

from rig.recorder.jpeg import decode_jpeg
from tests.emulators.jpeg import END_MARKER, logitech_jpeg, standard_jpeg

WIDTH, HEIGHT = 162, 121
BGR = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8), (WIDTH, HEIGHT))
STANDARD, LOGITECH = standard_jpeg(BGR), logitech_jpeg(BGR)


def by_libjpeg(jpeg, flag=cv2.IMREAD_COLOR_RGB):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), flag)


def test_the_emulated_frame_draws_the_complaint_that_owners_of_a_c270_report(capfd):
    by_libjpeg(LOGITECH)
    assert "extraneous bytes before marker 0xd0" in capfd.readouterr().err


@pytest.mark.parametrize(
    "jpeg",
    [
        pytest.param(STANDARD, id="standard"),
        pytest.param(LOGITECH, id="padded"),
        pytest.param(STANDARD.removesuffix(END_MARKER), id="no end marker"),
        pytest.param(LOGITECH.removesuffix(END_MARKER), id="padded, no end marker"),
        pytest.param(STANDARD[:-1], id="half an end marker"),
        pytest.param(STANDARD + bytes(4096), id="the rest of the buffer"),
        pytest.param(b"\xff\xd8" + LOGITECH, id="two start markers"),
    ],
)
def test_a_whole_picture_decodes_in_silence(jpeg, capfd):
    rgb = decode_jpeg(jpeg, WIDTH, HEIGHT)
    small = decode_jpeg(np.frombuffer(jpeg, np.uint8), WIDTH, HEIGHT, "gray", halvings=2)
    assert capfd.readouterr().err == ""
    np.testing.assert_array_equal(rgb, decode_jpeg(STANDARD, WIDTH, HEIGHT))
    assert abs(rgb.astype(int) - by_libjpeg(STANDARD)).mean() < 2
    assert abs(small.astype(int) - by_libjpeg(STANDARD, cv2.IMREAD_REDUCED_GRAYSCALE_4)).mean() < 2


@pytest.mark.parametrize("end", [b"", END_MARKER])
def test_a_picture_that_was_cut_short_is_refused(end, capfd):
    for size in range(2, len(STANDARD) - 100, 37):
        with pytest.raises(ValueError, match="does not decode"):
            decode_jpeg(STANDARD[:size] + end, WIDTH, HEIGHT, "gray", halvings=2)
    assert capfd.readouterr().err == ""


def test_another_size_is_named_exactly():
    with pytest.raises(ValueError, match="a JPEG of 162x121, not 164x121"):
        decode_jpeg(STANDARD, 164, HEIGHT, "gray", halvings=2)
