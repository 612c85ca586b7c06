import pytest

from rig.config import load_config
from rig.errors import RigError
from tests.support import standard

GOOD = '[rig]\nid = "cell-1"\ndata = "data"\n' + standard.devices()


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rig.toml").write_text(text, encoding)
    return load_config(tmp_path / "rig.toml")


def test_defaults(tmp_path):
    config = load(tmp_path, GOOD)
    assert (config.rig.data, config.reference) == (tmp_path / "data", "top/color")
    assert [spec.role for spec in config.streams.values()] == ["state"] * 3 + ["command"]


def test_a_file_from_windows_with_other_spellings_is_the_same(tmp_path):
    text = GOOD.replace("\n", "\r\n").replace('"color"', '"Colour"').replace('"tap"', '"Tap"')
    assert load(tmp_path, text, "utf-8-sig").streams == load(tmp_path, GOOD).streams


def test_all_problems_come_together_with_their_keys(tmp_path):
    text = GOOD.replace("data =", "rate_hs = 5\ndat =").replace("scale_m", "scale")
    text = text.replace('unit = "rad", ', "", 1) + '[devices.side]\ndriver = "replya"\n'
    with pytest.raises(RigError) as caught:
        load(tmp_path, text)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "rig.data: this key is required",
        "rig.rate_hs: unknown key; did you mean 'rate_hz'?",
        "rig.dat: unknown key; did you mean 'data'?",
        "devices.top.streams.depth.scale: unknown key; did you mean 'scale_m'?",
        "devices.arm.streams.state: a joints stream needs unit",
        "devices.side: no driver is called 'replya'; did you mean 'replay'?",
    ]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("data =", "rate_hz = 60\ndata =", "faster than top/color"),
        ("data =", 'reference = "top/colr"\ndata =', "did you mean 'top/color'"),
        ("width = 160", "width = 100000", "less than or equal to 4096"),
        ("devices.top", 'devices."../top"', "letters, digits"),
        ('"lift"', '"pan"', "names must differ"),
        ("[rig]", "[rig", "not valid TOML.*line 1"),
    ],
)
def test_refusals(tmp_path, old, new, complaint):
    with pytest.raises(RigError, match=complaint):
        load(tmp_path, GOOD.replace(old, new))
