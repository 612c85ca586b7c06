import cv2
import numpy as np
import pytest

from rig.episode.h264 import to_i420
from rig.recorder.jpeg import JpegDecoder, decode_jpeg
from rig.recorder.pixels import JpegAnalyzer
from rig.streams import StreamSpec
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
    assert capfd.readouterr().err == ""
    np.testing.assert_array_equal(rgb, decode_jpeg(STANDARD, WIDTH, HEIGHT))
    assert abs(rgb.astype(int) - by_libjpeg(STANDARD)).mean() < 2


@pytest.mark.parametrize("end", [b"", END_MARKER])
def test_a_picture_that_was_cut_short_is_refused(end, capfd):
    decoder = JpegDecoder(WIDTH, HEIGHT)
    whole = decoder.i420(STANDARD)
    for size in range(2, len(STANDARD) - 100, 37):
        with pytest.raises(ValueError, match="does not decode"):
            decoder.i420(STANDARD[:size] + end)
        np.testing.assert_array_equal(decoder.i420(LOGITECH), whole)
    assert capfd.readouterr().err == ""


def test_another_size_is_named_exactly():
    with pytest.raises(ValueError, match="a JPEG of 162x121, not 164x121"):
        decode_jpeg(STANDARD, 164, HEIGHT)


@pytest.mark.parametrize("size", [(160, 120), (162, 122), (161, 121)])
@pytest.mark.parametrize("sampling", ["420", "422", "444", "411", "440", "gray"])
def test_the_planes_are_those_of_libjpeg_by_way_of_rgb(size, sampling):
    picture, options = cv2.resize(BGR, size), []
    picture[:16, :16], picture[:16, 16:32] = 0, 255
    if sampling == "gray":
        picture = picture[..., 1]
    else:
        factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
        options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor]
    jpeg = cv2.imencode(".jpg", picture, options)[1]
    i420 = JpegDecoder(*size).i420(jpeg)
    difference = i420.astype(int) - to_i420(by_libjpeg(jpeg))
    assert abs(difference).mean() < 1 and abs(difference.mean()) < 0.5
    assert i420[8, [8, 24]].tolist() == [16, 235]


def test_skimming_between_takes_leaves_the_measures_of_a_take_exact():
    spec = StreamSpec(kind="color", width=WIDTH, height=HEIGHT, rate_hz=30, format="mjpeg")
    jpegs = [np.frombuffer(standard_jpeg(np.roll(BGR, n, 1)), np.uint8) for n in range(50)]
    jpegs[10:13] = [jpegs[9]] * 3
    frames = [(jpeg, n * 10**9 // 30) for n, jpeg in enumerate(jpegs)]
    always, sometimes = JpegAnalyzer(spec), JpegAnalyzer(spec)
    exact = [always.measure(*frame) for frame in frames]
    skimmed = [sometimes.skim(*frame) for frame in frames[:44]]
    assert [sometimes.measure(*frame) for frame in frames[44:]] == exact[44:]
    for (stats, preview), (true_stats, true_preview) in zip(skimmed, exact, strict=False):
        assert (stats.repeated, bool(preview)) == (true_stats.repeated, bool(true_preview))
        assert stats.brightness == pytest.approx(true_stats.brightness, abs=0.01)

    wrong_size = JpegAnalyzer(spec.model_copy(update={"width": 160}))
    for frame in frames[:3]:
        with pytest.raises(ValueError, match="a JPEG of 162x121"):
            wrong_size.skim(*frame)
