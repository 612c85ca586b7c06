"""LeRobot datasets as other programs write them: a plain one, changed in seeded ways."""

import json
import random
from dataclasses import dataclass, field

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.foreign import frame, write_video
from tests.support.harness import number_of

CAMERA = "observation.images.top"
TASKS = ["reach", "grasp the 杯子", "lift"]


@dataclass
class Plan:
    """What is to be written. Row `i` of episode `n` has the state and the picture `100 n + i`."""

    is_v3: bool
    fps: int = 10
    lengths: tuple = (7, 9, 8)
    rows: list = field(default_factory=list)
    info: dict = field(default_factory=dict)
    listed: dict = field(default_factory=dict)
    """Changes to each episode's entry, by its number."""
    file_of: tuple = (0, 0, 0)
    """The v3.0 table of each episode."""
    video_of: tuple = (0, 0, 0)
    spare_frames: dict = field(default_factory=dict)
    """Before each episode's first."""
    task_order: tuple = (0, 1, 2)
    task_column: str = "__index_level_0__"
    in_table: bool = False
    state_type: object = field(default_factory=lambda: pa.list_(pa.float32(), 2))

    def __post_init__(self):
        for number, length in enumerate(self.lengths):
            self.rows.append(
                [
                    {
                        "observation.state": [100 * number + row, 0.5],
                        "action": [100 * number + row + 1, 0.5],
                        "timestamp": row / self.fps,
                        "frame_index": row,
                        "episode_index": number,
                        "task_index": number,
                    }
                    for row in range(length)
                ]
            )
        vector = {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]}
        features = {"observation.state": dict(vector), "action": dict(vector)}
        features[CAMERA] = {
            "dtype": "video",
            "shape": [32, 64, 3],
            "names": ["height", "width", "channels"],
        }
        features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
        for key in ("frame_index", "episode_index", "index", "task_index"):
            features[key] = {"dtype": "int64", "shape": [1], "names": None}
        if self.is_v3:
            file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
            paths = f"data/{file}.parquet", f"videos/{{video_key}}/{file}.mp4"
        else:
            chunk, file = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
            paths = f"data/{chunk}/{file}.parquet", f"videos/{chunk}/{{video_key}}/{file}.mp4"
        self.info = {
            "codebase_version": "v3.0" if self.is_v3 else "v2.1",
            "robot_type": "arm",
            "total_episodes": 3,
            "total_frames": sum(self.lengths),
            "total_tasks": 3,
            "chunks_size": 1000,
            "fps": self.fps,
            "splits": {"train": "0:3"},
            "data_path": paths[0],
            "video_path": paths[1],
            "features": features,
        }

    def add_column(self, key, dtype, value_of):
        self.info["features"][key] = {"dtype": dtype, "shape": [1], "names": None}
        for rows in self.rows:
            for row in rows:
                row[key] = value_of(row)

    def drop_column(self, key):
        del self.info["features"][key]
        for rows in self.rows:
            for row in rows:
                del row[key]

    def _path(self, root, template, number, file):
        fields = {"episode_index": number, "episode_chunk": number // self.info["chunks_size"]}
        path = root / template.format(video_key=CAMERA, chunk_index=0, file_index=file, **fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, root):
        tables, videos, entries, index = {}, {}, [], 0
        for number, rows in enumerate(self.rows):
            video = self._path(root, self.info["video_path"], number, self.video_of[number])
            shown = videos.setdefault(video, [])
            shown += [999] * self.spare_frames.get(number, 0)
            span = len(shown) / self.fps, (len(shown) + self.lengths[number]) / self.fps
            shown += range(100 * number, 100 * number + self.lengths[number])
            entry = {"episode_index": number, "length": len(rows)}
            entry["tasks"] = sorted({TASKS[row.get("task_index", number)] for row in rows})
            if self.is_v3:
                entry |= {"data/chunk_index": 0, "data/file_index": self.file_of[number]}
                entry |= {"dataset_from_index": index, "dataset_to_index": index + len(rows)}
                place = 0, self.video_of[number], *span
                names = "chunk_index", "file_index", "from_timestamp", "to_timestamp"
                entry |= {f"videos/{CAMERA}/{n}": v for n, v in zip(names, place, strict=True)}
            entries.append(entry | self.listed.get(number, {}))
            table = self._path(root, self.info["data_path"], number, self.file_of[number])
            for row in rows:
                tables.setdefault(table, []).append(row | {"index": index} | self._picture(row))
                index += 1
        for path, rows in tables.items():
            table = pa.Table.from_pylist(rows)
            types = {"observation.state": self.state_type, "action": self.state_type}
            types["timestamp"] = pa.float32()
            fields = [(own.name, types.get(own.name, own.type)) for own in table.schema]
            pq.write_table(table.cast(pa.schema(fields)), path, row_group_size=5)
        for path, numbers in () if self.in_table else videos.items():
            write_video(path, numbers, self.fps)
        self._write_meta(root / "meta", entries)
        return root

    def _picture(self, row):
        if not self.in_table:
            return {}
        png = cv2.imencode(".png", frame(int(row["observation.state"][0]))[..., ::-1])[1]
        return {CAMERA: {"bytes": png.tobytes(), "path": "frame.png"}}

    def _write_meta(self, meta, entries):
        (meta / "episodes/chunk-000" if self.is_v3 else meta).mkdir(parents=True)
        (meta / "info.json").write_text(json.dumps(self.info))
        if self.is_v3:
            pq.write_table(
                pa.Table.from_pylist(entries), meta / "episodes/chunk-000/file-000.parquet"
            )
            texts = [TASKS[index] for index in self.task_order]
            index = {"name": None, "field_name": self.task_column, "metadata": None}
            index |= {"pandas_type": "unicode", "numpy_type": "object"}
            pandas = {"index_columns": [self.task_column], "columns": [index]}
            columns = {"task_index": list(self.task_order), self.task_column: texts}
            pq.write_table(
                pa.table(columns, metadata={"pandas": json.dumps(pandas)}), meta / "tasks.parquet"
            )
            return
        stats = {"min": [0], "max": [1], "mean": [0], "std": [1], "count": [1]}
        for name, records in {
            "episodes": entries,
            "tasks": [{"task_index": index, "task": TASKS[index]} for index in self.task_order],
            "episodes_stats": [{"episode_index": n, "stats": {"index": stats}} for n in range(3)],
        }.items():
            (meta / f"{name}.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))


def other_paths(plan):
    if plan.is_v3:
        plan.info["data_path"] = "data/c{chunk_index}/part_{file_index:d}.parquet"
        plan.info["video_path"] = "mp4/{chunk_index}-{file_index:05d}/{video_key}.mp4"
    else:
        plan.info["data_path"] = "data/train/ep{episode_index}.parquet"
        plan.info["video_path"] = "videos/{video_key}_episode_{episode_index:03d}.mp4"


def small_chunks(plan):
    plan.info["chunks_size"], plan.file_of, plan.video_of = 2, (0, 0, 1), (0, 1, 1)


def tasks_change(plan):
    for row in plan.rows[1]:
        row["task_index"] = (0, 1, 0)[row["frame_index"] // 3]


def task_listed_wrong(plan):
    plan.listed[2] = plan.listed.get(2, {}) | {"tasks": ["wave"]}


def tasks_out_of_order(plan):
    plan.task_order = (1, 0, 2)


def task_index_named(plan):
    plan.task_column = "task"


def stale_file_index(plan):
    plan.file_of = (0, 1, 1)
    plan.listed[1] = plan.listed.get(1, {}) | {"data/file_index": 0} if plan.is_v3 else {}


def length_listed_wrong(plan):
    plan.listed[0] = plan.listed.get(0, {}) | {"length": 5}


def first_rows_trimmed(plan):
    plan.rows[1] = plan.rows[1][2:]


def renumbered_after_a_trim(plan):
    plan.rows[2] = plan.rows[2][3:]
    for number, row in enumerate(plan.rows[2]):
        row |= {"frame_index": number} if "frame_index" in row else {}


def last_rows_trimmed(plan):
    plan.rows[0] = plan.rows[0][:-2]


def every_other_row(plan):
    plan.rows[0] = plan.rows[0][::2]


def rows_reversed(plan):
    plan.rows[2].reverse()


def frames_of_no_episode(plan):
    plan.spare_frames = {1: 4} if plan.is_v3 else {}


def video_span_shifted(plan):
    if plan.is_v3 and plan.video_of[1] == 0:
        span = {f"videos/{CAMERA}/from_timestamp": 4 / plan.fps}
        plan.listed[1] = plan.listed.get(1, {}) | span


def pictures_in_the_table(plan):
    plan.in_table, plan.info["features"][CAMERA]["dtype"] = True, "image"


def plain_lists_of_doubles(plan):
    plan.state_type = pa.list_(pa.float64())


def names_by_group(plan):
    plan.info["features"]["action"]["names"] = {"motors": ["pan", "lift"]}
    plan.info["features"]["observation.state"]["names"] = None


def more_columns(plan):
    plan.add_column("next.done", "bool", lambda row: False)
    plan.add_column("scene", "string", lambda row: "kitchen")


def no_frame_index(plan):
    plan.drop_column("frame_index")


VARIATIONS = [
    other_paths, small_chunks, tasks_change, task_listed_wrong, tasks_out_of_order,
    task_index_named, stale_file_index, length_listed_wrong, first_rows_trimmed,
    renumbered_after_a_trim, last_rows_trimmed, every_other_row, rows_reversed,
    frames_of_no_episode, video_span_shifted, pictures_in_the_table, plain_lists_of_doubles,
    names_by_group, more_columns, no_frame_index,
]  # fmt: skip


def varied(root, is_v3, *variations, **options):
    plan = Plan(is_v3, **options)
    for vary in variations:
        vary(plan)
    return plan.write(root)


def mixture(seed):
    rng = random.Random(seed)
    return sorted(rng.sample(VARIATIONS, rng.randint(2, 5)), key=VARIATIONS.index)


def rows_of(episode):
    """Each row of an import as LeRobot would give it: state, action, picture and task."""
    state, action, camera = (
        episode.streams[name] for name in ("robot/state", "robot/command", "top/color")
    )
    phases = episode.standing.phases if episode.metadata.imported_from.phases_are_tasks else []
    pictures = dict(zip(camera.t_ns.tolist(), map(number_of, camera), strict=True))
    return [
        [
            int(state[row][0]),
            int(action[row][0]),
            pictures.get(t_ns),
            next((p.name for p in phases if p.start_ns <= t_ns < p.stop_ns), episode.instruction),
        ]
        for row, t_ns in enumerate(np.asarray(state.t_ns).tolist())
    ]
