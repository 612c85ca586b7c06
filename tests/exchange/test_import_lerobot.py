"""LeRobot datasets as other programs write them. tests/peers holds these against LeRobot itself."""

import json
import shutil

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import lerobot_variants as ways
from tests.support.foreign import checked, faults, imported
from tests.support.harness import run_rig
from tests.support.lerobot_variants import CAMERA, TASKS, rows_of, varied


def episodes_of(tmp_path, is_v3, *variations):
    return imported(varied(tmp_path / "set", is_v3, *variations), tmp_path / "data", unit=("deg",))[
        1
    ]


@pytest.mark.parametrize(
    ("is_v3", "variation", "number", "words", "severity"),
    [
        (True, ways.stale_file_index, 1, "listed in data/chunk-000/file-000", "note"),
        (True, ways.frames_of_no_episode, 1, "the 4 frames", "note"),
        (False, ways.task_listed_wrong, 2, "listed with ['wave']", "note"),
        (False, ways.length_listed_wrong, 0, "7 rows, and is listed with 5", "review"),
        (False, ways.rows_reversed, 2, "sorted by frame_index", "note"),
        (False, ways.every_other_row, 0, "at 5 Hz", "review"),
        (True, ways.last_rows_trimmed, 0, "which is 7 frames, and its rows take 5", "review"),
        (False, ways.last_rows_trimmed, 0, "2 frames after", "review"),
        (False, ways.no_frame_index, None, None, None),
        (False, ways.renumbered_after_a_trim, None, None, None),
        (True, ways.other_paths, None, None, None),
    ],
)
def test_each_row_has_its_frame_and_a_finding_says_what_disagrees(
    tmp_path, is_v3, variation, number, words, severity
):
    episodes = episodes_of(tmp_path, is_v3, variation)
    assert len(episodes) == 3
    for own, episode in enumerate(episodes):
        assert all(row == [row[0], row[0] + 1, row[0], TASKS[own]] for row in rows_of(episode))
        found = [(words in text, level) for text, level in faults(episode).items()]
        assert found == [(True, severity)] * (own == number)


def test_a_span_that_starts_in_the_episode_before_is_reviewed(tmp_path):
    first, second, _ = episodes_of(tmp_path, True, ways.video_span_shifted)
    assert faults(second)[f"episodes 0 and 1 overlap by 3 frames of {CAMERA}"] == "review"
    assert not faults(first)


def test_tasks_that_change_within_an_episode_stay_with_their_rows(tmp_path):
    tasks = [TASKS[index] for index in (0, 0, 0, 1, 1, 1, 0, 0, 0)]
    assert [row[3] for row in rows_of(episodes_of(tmp_path, True, ways.tasks_change)[1])] == tasks
    run_rig(
        "export", tmp_path / "data", "--all", "--format", "lerobot-v2.1", "--out", tmp_path / "out"
    )
    assert [
        row[3] for row in rows_of(imported(tmp_path / "out", tmp_path / "again")[1][1])
    ] == tasks


def test_files_that_were_copied_together_are_not_joined(tmp_path):
    def renumber(plan):
        for row in plan.rows[2]:
            row["episode_index"] = 0

    first, _, last = episodes_of(tmp_path, False, renumber)
    assert (len(rows_of(first)), faults(first)) == (7, {})
    assert [row[2] for row in rows_of(last)] == list(range(200, 208))
    assert "say episode 0, as another file's do" in str(faults(last))


def test_videos_are_found_although_chunks_size_is_wrong(tmp_path):
    path = varied(tmp_path / "set", False) / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chunks_size": 1}))
    episode = imported(tmp_path / "set", tmp_path / "data")[1][2]
    assert [row[2] for row in rows_of(episode)] == list(range(200, 208))
    assert set(faults(episode).values()) == {"note"}


@pytest.mark.parametrize(
    ("time_of", "words"),
    [(lambda row: row * 100, "in milliseconds"), (lambda row: 1.7e9 + row / 10, "do not advance")],
)
def test_timestamps_that_are_not_seconds_from_the_start(tmp_path, time_of, words):
    def retime(plan):
        plan.add_column("timestamp", "float32", lambda row: float(time_of(row["frame_index"])))

    episode = episodes_of(tmp_path, False, retime)[0]
    assert episode.streams["top/color"].t_ns.tolist() == list(range(0, 7 * 10**8, 10**8))
    assert words in str(faults(episode))


def test_interventions_success_and_constant_text_are_kept(tmp_path):
    def label(plan):
        plan.add_column("intervention", "bool", lambda row: row["frame_index"] in (2, 3, 6))
        plan.add_column("next.success", "bool", lambda row: row["action"][0] == 7)

    first, second, _ = episodes_of(tmp_path, True, label, ways.more_columns)
    spans = [(span.start_ns / 1e9, span.stop_ns / 1e9) for span in first.standing.interventions]
    assert np.allclose(spans, [(0.2, 0.4), (0.6, 0.7)])
    assert (first.outcome, second.outcome, first.standing.tags) == (
        "success",
        None,
        {"scene": "kitchen"},
    )


def test_a_damaged_video_or_column_costs_no_other_stream(tmp_path):
    def ragged(plan):
        plan.state_type = pa.list_(pa.float32())
        plan.rows[1][3]["action"] = [1, 2, 3]
        plan.rows[2][4]["action"] = None

    root = varied(tmp_path / "set", False, ragged)
    video = next(root.rglob("episode_000000.mp4"))
    video.write_bytes(video.read_bytes()[:900])
    blind, uneven, holed = imported(root, tmp_path / "data")[1]
    assert list(blind.streams) == ["robot/state", "robot/command"]
    assert [("was cut off" in text, level) for text, level in faults(blind).items()] == [
        (True, "fail")
    ]
    assert faults(uneven) == {"action is lost: its rows hold from 2 to 3 values": "fail"}
    assert list(uneven.streams) == ["robot/state", "top/color"]
    assert "action is empty in rows 4, which are NaN" in faults(holed)


def depth_feature(plan):
    plan.info["features"][f"{CAMERA}_depth"] = {"dtype": "video", "info": {"is_depth_map": True}}


def test_depth_video_is_read_in_metres_and_never_as_colour(tmp_path):
    root, codes = varied(tmp_path / "set", False, depth_feature), np.zeros((32, 64), np.uint16)
    codes[0, :3] = 4095, 2048, 1
    folder = shutil.copytree(
        root / f"videos/chunk-000/{CAMERA}", root / f"videos/chunk-000/{CAMERA}_depth"
    )
    with av.open(folder / "episode_000000.mp4", "w") as container:
        stream = container.add_stream(
            "libx265",
            10,
            {"x265-params": "lossless=1:log-level=0"},
            width=64,
            height=32,
            pix_fmt="gray12le",
        )
        for _ in range(7):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(codes, format="gray12le")))
        container.mux(stream.encode())
    summary, (exact, pictured, _) = imported(root, tmp_path / "data")
    depth = exact.streams["top/depth"]
    # The first three are what LeRobot's dequantize_depth gives; its lowest code is no reading.
    assert np.allclose(depth[6][0, :4] * depth.spec.scale_m, [10, 3.385, 0.011, 0], atol=1e-9)
    assert list(pictured.streams) == ["robot/state", "robot/command", "top/color"]
    assert "stored as pictures" in str(summary["episodes"][1]["notes"])


@pytest.mark.parametrize(
    ("depth", "suffix"), [(np.uint16(1234), ".png"), (np.float32(1.234), ".tiff")]
)
def test_depth_images_in_the_table(tmp_path, depth, suffix):
    content = cv2.imencode(suffix, np.full((6, 8), depth))[1].tobytes()

    def add(plan):
        plan.add_column(
            "observation.depth.top", "image", lambda row: {"bytes": content, "path": ""}
        )

    stream = episodes_of(tmp_path, True, add)[0].streams["top/depth"]
    assert (stream.spec.scale_m, np.unique(stream[:]).tolist()) == (0.001, [1234])


def test_a_git_lfs_pointer_is_named_and_not_failed(tmp_path):
    root = varied(tmp_path / "set", False)
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    for name in ("episode_000000.parquet", "episode_000001.mp4"):
        next(root.rglob(name)).write_text(pointer)
    done = run_rig("check", root, "--json", check=False)
    unread, blind, _ = json.loads(done.stdout)
    assert (done.returncode, unread["verdict"], "git lfs pull" in done.stderr) == (
        3,
        "review",
        True,
    )
    assert "git lfs pull" in str(blind["findings"])


def test_another_formats_info_json_hides_nothing_below_it(tmp_path):
    varied(tmp_path / "sets/one", False)
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/info.json").write_text('{"dataset_name": "all"}')
    assert len(checked(tmp_path)) == 3


def test_groots_groups_name_the_columns(tmp_path):
    root = varied(tmp_path / "set", False, ways.names_by_group)
    groups = {"arm": {"start": 0, "end": 1}, "gripper": {"start": 1, "end": 2}}
    (root / "meta/modality.json").write_text(json.dumps({"state": groups}))
    (table := next(root.rglob("episode_000000.parquet")))
    pq.write_table(pq.read_table(table).drop_columns(["task_index", "episode_index"]), table)
    episode = imported(root, tmp_path / "data")[1][0]
    assert episode.streams["robot/state"].spec.names == ["arm", "gripper"]
    assert (episode.streams["robot/command"].spec.names, episode.instruction) == (
        ["pan", "lift"],
        "reach",
    )
