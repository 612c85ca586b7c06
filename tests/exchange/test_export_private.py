"""A default export holds a fixed list of fields, and no free text but the instructions."""

import json
import unicodedata

import pytest
from mcap.reader import make_reader

from rig.catalog.selection import Selection
from rig.episode.labels import add_label, new_label
from rig.exchange.export.options import FORMATS
from tests.exchange.test_export_formats import LENS, export
from tests.support.exported import record

POSE = {"translation_m": [0.1, 0.2, 0.3], "quaternion_xyzw": [0, 0, 0, 1], "frame": "base"}
HAND_EYE = POSE | {
    "mount": "fixed",
    "intrinsics": {key: LENS[key] for key in LENS if key != "model"} | {"distortion": [0.1] * 5},
}
SECRETS = [
    *("Zebedee", "Yolanda", "Xanthe", "Wendeline", "/zq", "hand_eye.json", "王小明", "Zoe\u0308"),
    *("dentist", "SN-0451", "10.1.2.3", "kitchen", "lab-pc", "tagged", "overheated", "mistyped"),
    *("flagged", "typed phase", "wide lens", "grandmaster-7", "delivery", "remark", "my notes"),
]


@pytest.fixture(scope="module")
def telling(tmp_path_factory):
    data = tmp_path_factory.mktemp("telling")
    finding = {"check": "desync", "cause": "clock", "severity": "note", "streams": ["lab-pc"]}
    episode = record(
        data,
        seconds=0.3,
        operator="Zebedee Quill",
        instruction="mistyped for Zebedee",
        task="mistyped for Zebedee",
        phases=["grasp"],
        environment="Xanthe's kitchen",
        tags={"note": "tagged"},
        interrupted="overheated",
        config='data = "/home/zq/takes"  # ask Xanthe',
        calibration={
            "by": "Zebedee Quill",
            "cameras": {"top/color": {"hand_eye": HAND_EYE | {"board": "/home/zq/hand_eye.json"}}},
        },
        calibration_check={"state": "failed", "text": "ask Wendeline", "override": "dentist"},
        override="Wendeline is at the dentist",
        clock={"state": "ptp", "offset_ns": 5, "grandmaster": "grandmaster-7"},
        hosts={"lab-pc": {"devices": ["top"], "offset_ns": 0, "uncertainty_ns": 1}},
        imported_from={"path": "/mnt/delivery"},
        info={
            "arm/state": {"serial": "SN-0451", "address": "10.1.2.3", "rotation": "SN-0451"},
            "top/color": {"intrinsics": LENS | {"model": "wide lens", "coeffs": [0.1] * 5}},
        },
        labels=[
            ("mark", "是王小明弄掉的", "王小明"),
            ("mark", unicodedata.normalize("NFD", "Zoë slipped"), "Zoë"),
            ("mark", "intervention", "Yolanda"),
            ("instruction", "stack", "Yolanda"),
            (
                "phases",
                [{"name": n, "start_ns": t} for t, n in enumerate(("grasp", "typed phase"))],
            ),
            ("flag", {"text": "flagged"}),
            ("future kind", "remark"),
        ],
        qa={"verdict": "pass", "findings": [finding | {"text": "lab-pc at 10.1.2.3 is late"}]},
    )
    add_label(episode.path, new_label("review", "accept", "Yolanda", reason="see Xanthe"))
    broken = record(data, 1, 0.3).path
    (broken / "manifest.json").unlink()
    broken.rename(data / "my notes")
    return data


def text_of(out):
    """Everything in an export, with what JSON escapes and MCAP compresses made plain."""
    parts = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    for path in out.glob("*.mcap"):
        with path.open("rb") as file:
            parts += [message.data for _, _, message in make_reader(file).iter_messages()]
    return b"".join(parts).lower()


@pytest.mark.parametrize("form", FORMATS)
def test_free_text_stays_home_unless_asked(telling, tmp_path, form):
    selection = Selection.of(operator="zebedee quill", tag="note=tagged", mark="是王小明弄掉的")
    for real_names in (False, True):
        export(telling, out := tmp_path / str(real_names), form, selection, real_names=real_names)
        everything = text_of(out)
        found = [
            secret
            for secret in (*SECRETS, str(telling))
            if secret.lower().encode() in everything
            or json.dumps(secret.lower())[1:-1].encode() in everything
        ]
        assert found == ([*SECRETS, str(telling)] if real_names else [])


def test_what_a_trainer_needs_still_travels(telling, tmp_path):
    export(telling, tmp_path, "lerobot-v3")
    told = json.loads((tmp_path / "provenance/episode_000000.json").read_text())
    assert (told["instruction"], told["attrs"]["operator"]) == ("stack", "operator-1")
    assert told["attrs"]["calibration"]["cameras"]["top/color"]["hand_eye"] == HAND_EYE
    assert told["streams"]["top/color"]["exported_intrinsics"]["fx"] == 80
    assert [phase["name"] for phase in told["phases"]] == ["grasp", "withheld"]
    marks = [(label["value"], label["by"]) for label in told["labels"] if label["kind"] == "mark"]
    assert marks == [
        ("withheld", "operator-2"),
        ("withheld", "operator-3"),
        ("intervention", "operator-4"),
    ]
    assert (told["qa"]["verdict"], told["qa"]["findings"][0]["check"]) == ("pass", "desync")


@pytest.mark.parametrize(
    ("operator", "instruction", "is_named"),
    [
        ("王小明", "把杯子给王小明", True),
        ("Zoë", "hand it to ZOE\u0308", True),
        ("Al", "a ball", False),
    ],
)
def test_a_name_in_an_instruction_is_pointed_out(tmp_path, operator, instruction, is_named):
    record(tmp_path / "data", seconds=0.3, operator=operator, instruction=instruction)
    notes = export(tmp_path / "data", tmp_path / "out", "mcap")["notes"]
    assert any("operator's name" in note for note in notes) == is_named
