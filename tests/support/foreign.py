"""Small datasets in other recorders' formats, with numbered frames."""

import json
import shutil

import av
import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from msgspec import to_builtins

import rig
from rig.exchange.imports.description import Description
from rig.exchange.imports.job import check_source, import_source
from rig.jobs.mapper import Workers
from tests.support.harness import number_of, numbered_frame

ROWS = 12


def frame(number):
    return numbered_frame(number, 64, 32)


def joints(first=0):
    return np.arange(first, first + ROWS)[:, None] * np.array([1.0, 0.25])


def imported(source, data, rate_hz=None, **said):
    summary = to_builtins(import_source(source, data, rate_hz, Workers(1), Description(**said)))
    return summary, [rig.open_episode(it["path"]) for it in summary["episodes"] if "path" in it]


def checked(source, **said):
    return to_builtins(check_source(source, None, None, Workers(1), Description(**said))[0])


def faults(episode):
    """What the importer found, each with its severity."""
    return {one.text: one.severity for one in episode.qa.findings if one.check == "structure"}


def shown(episode, camera):
    """The number in each step's frame, which must be red above."""
    frames = [step[camera] for step in episode.steps]
    assert all(it[0, 0, 0] > 180 > 80 > it[0, 0, 2] for it in frames)
    return list(map(number_of, frames))


def write_video(path, numbers, rate_hz):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate_hz, width=64, height=32)
        for number in numbers:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame(number), format="rgb24")))
        container.mux(stream.encode())


def write_lerobot(root, version="v2.1", episodes=2, in_table=False, keys=None):
    """Episode `n` shows the numbers from `100 * n`."""
    state, action, camera = keys or ("observation.state", "action", "observation.images.top")
    v3, vector = version == "v3.0", {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]}
    features = {state: vector, action: vector, camera: {"dtype": "image" if in_table else "video"}}
    file = "chunk-{chunk_index:03d}/file-{file_index:03d}" if v3 else "episode_{episode_index:06d}"
    info = {"codebase_version": version, "fps": 10, "features": features}
    info |= {
        "data_path": f"data/0/{file}.parquet",
        "video_path": f"videos/{{video_key}}/{file}.mp4",
    }
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"total_episodes": episodes}))
    tables, numbers, entries = {}, {}, []
    for n in range(episodes):
        name, own = file.format(chunk_index=0, file_index=0, episode_index=n), range(ROWS)
        rows = {state: joints(100 * n).tolist(), action: (joints(100 * n) + 1).tolist()}
        rows |= {"episode_index": [n] * ROWS, "frame_index": own}
        rows["timestamp"] = np.float32(np.arange(ROWS) / 10)
        if in_table:
            pngs = (cv2.imencode(".png", frame(100 * n + i)[..., ::-1])[1] for i in own)
            rows[camera] = [{"bytes": it.tobytes(), "path": "frame.png"} for it in pngs]
        tables.setdefault(name, []).append(pa.table(rows))
        numbers.setdefault(name, []).extend(100 * n + i for i in own)
        entries.append({"episode_index": n, "tasks": ["stack"], "length": ROWS})
        for prefix in ("data", f"videos/{camera}") if v3 else ():
            place = {"chunk_index": 0, "file_index": 0, "from_timestamp": n * ROWS / 10}
            place["to_timestamp"] = (n + 1) * ROWS / 10
            entries[-1] |= {f"{prefix}/{key}": value for key, value in place.items()}
    files = {f"data/0/{name}.parquet": pa.concat_tables(it) for name, it in tables.items()}
    if v3:
        files["meta/episodes/chunk-000/file-000.parquet"] = pa.Table.from_pylist(entries)
    else:
        (root / "meta/episodes.jsonl").write_text("\r\n\r\n".join(map(json.dumps, entries)))
    for name, table in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / name)
    for name in () if in_table else numbers:
        write_video(root / f"videos/{camera}/{name}.mp4", numbers[name], 10)
    return root


def write_aloha(path, first=0, jpeg=False):
    frames = [frame(first + i) for i in range(ROWS)]
    if jpeg:  # as ALOHA does: RGB given to OpenCV as it is, and padded to one length
        frames = [cv2.imencode(".jpg", it)[1].ravel() for it in frames]
        frames = [np.pad(it, (0, 4000 - len(it))) for it in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=jpeg)
        file["observations/qpos"], file["action"] = joints(first), joints(first) + 1
        file["observations/qvel"], file["observations/images/top"] = joints(), np.array(frames)
    return path


def write_buffer(folder):
    """Two episodes at 10 Hz, filmed at 30 fps."""
    root = zarr.open_group(folder / "replay_buffer.zarr", mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array([ROWS, 2 * ROWS]))
    times_s = 1_700_000_000.25 + np.r_[np.arange(ROWS) / 10, 60 + np.arange(ROWS) / 10]
    for key, values in (("timestamp", times_s), ("robot_joint", np.r_[joints(), joints(100)])):
        root.create_array(f"data/{key}", data=values)
    for number in range(2):
        numbers = range(100 * number, 100 * number + 3 * ROWS + 4)
        write_video(folder / f"videos/{number}/0.mp4", numbers, 30)
    return root


def write_robomimic(path, libero=False):
    """Demo `n` shows the numbers from `100 * n`."""
    env = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 10, "robots": ["Panda"]}}
    state, camera = ("joint_states", "top_rgb") if libero else ("robot0_joint_pos", "top_image")
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps(env)
        if libero:
            data.attrs["problem_info"] = json.dumps({"language_instruction": "open the drawer"})
            data.attrs["macros_image_convention"] = "opengl"
        for number in (10, 2):
            demo = data.create_group(f"demo_{number}")
            demo.attrs["num_samples"] = ROWS
            demo["actions"], demo["states"] = joints() / ROWS, joints()
            for group in ("obs", "next_obs"):
                demo[f"{group}/{state}"] = joints(100 * number)
                demo[f"{group}/{camera}"] = [frame(100 * number + row) for row in range(ROWS)]
                demo[f"{group}/top_depth"] = np.full((ROWS, 6, 8, 1), 0.75, np.float32)
        file["mask/train"] = np.array(["demo_2"], "S")
    return path


def write_droid(folder):
    """As DROID's recorder and its conversion to MP4 leave an episode. Camera 3 has no video."""
    start_ms = 1_700_000_000_000 + np.cumsum([0, *[69, 71, 70] * ROWS])[:ROWS]
    arm = np.tile(joints()[:, :1], 7) / 100
    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / "trajectory.h5", "w") as file:
        file.attrs.update(current_task="fold the towel", user="op", success=False, scene_id=7)
        file.attrs["robot_serial_number"] = "panda-1234"
        for key, values in {
            "observation/robot_state/joint_positions": arm,
            "observation/robot_state/gripper_position": arm[:, 0],
            "observation/timestamp/control/step_start": start_ms,
            "observation/timestamp/control/control_start": start_ms + 67,
            "observation/timestamp/cameras/2_estimated_capture": start_ms - 45,
            "action/joint_position": arm + 0.01,
            "action/gripper_position": arm[:, 0] + 0.01,
            "action/cartesian_velocity": arm[:, :6],
            **{
                f"observation/camera_type/{n}": [kind] * ROWS
                for n, kind in ((1, 1), (2, 0), (3, 1))
            },
        }.items():
            file.create_dataset(key, data=values, chunks=True)
    write_video(folder / "recordings/MP4/1.mp4", range(ROWS), 60)
    write_video(folder / "recordings/MP4/2.mp4", range(100, 100 + ROWS - 1), 60)
    return folder / "trajectory.h5"


def write_umi(path):
    """Two episodes in a zip file, with the metadata that UMI's own codec writes."""
    import imagecodecs

    folder = path.with_suffix("")
    root = zarr.open_group(folder, mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array([4, ROWS]))
    rows = np.arange(1, ROWS + 1, dtype="f4")[:, None] / 100
    root.create_array("data/robot0_eef_pos", data=rows * np.float32([1, 2, 3]))
    root.create_array("data/robot0_eef_rot_axis_angle", data=rows * np.float32([0, 0, 10]))
    root.create_array("data/robot0_gripper_width", data=rows)
    (camera := folder / "data/camera0_rgb").mkdir()
    codec = {"id": "imagecodecs_jpegxl", "level": 99, "numthreads": 1, "keeporientation": None}
    layout = {"shape": [ROWS, 32, 64, 3], "chunks": [1, 32, 64, 3], "dtype": "|u1", "order": "C"}
    metadata = {"zarr_format": 2, "compressor": codec, "filters": None, "fill_value": 0}
    (camera / ".zarray").write_text(json.dumps(metadata | layout))
    for row in range(ROWS):
        (camera / f"{row}.0.0.0").write_bytes(imagecodecs.jpegxl_encode(frame(row), level=99))
    shutil.make_archive(folder, "zip", folder)
    return path
