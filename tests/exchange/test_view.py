import os

import cv2
import numpy as np
import pyarrow as pa
from rerun.chunk import RrdReader

from rig.episode.labels import add_label, new_label
from tests.support.harness import number_of, run_rig
from tests.support.stored import write_episode


def logged(path, entity, component):
    """(nanoseconds into the take, value) for each row, in order."""
    rows = []
    for chunk in RrdReader(path).stream().to_chunks():
        batch = chunk.to_record_batch()
        if chunk.entity_path == entity and component in batch.schema.names:
            t_ns = batch["take"].cast(pa.int64()).to_pylist()
            rows += zip(t_ns, batch[component].to_pylist(), strict=True)
    return sorted(rows)


def test_the_saved_file_holds_every_sample_at_its_time(tmp_path):
    episode, file = write_episode(tmp_path), tmp_path / "take.rrd"
    add_label(episode.path, new_label("mark", "slip", None, t_ns=episode.attrs["start_ns"] + 7))
    run_rig("view", episode.path, "--save", file)
    times_ns = [n * 10**9 // 30 for n in range(12)]
    state = logged(file, "/arm/state", "Scalars:scalars")
    assert state == [(t_ns, [n, n / 3]) for n, t_ns in enumerate(times_ns)]
    pictures = logged(file, "/top/color", "EncodedImage:blob")
    frames = [cv2.imdecode(np.array(bytearray(blob)), cv2.IMREAD_COLOR) for _, (blob,) in pictures]
    assert ([picture[0] for picture in pictures], list(map(number_of, frames))) == (
        times_ns,
        [*range(12)],
    )
    assert frames[0][0, 0, 2] > 180  # red, in OpenCV's order
    depth = [bytes(blob) for _, (blob,) in logged(file, "/top/depth", "DepthImage:buffer")]
    assert depth == [frame.tobytes() for frame in episode.streams["top/depth"]]
    assert (7, ["mark: slip"]) in logged(file, "/events", "TextLog:text")
    assert "exists" in run_rig("view", episode.path, "--save", file, check=False).stderr


def test_without_a_display_it_says_what_to_do(tmp_path):
    env = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    assert "--save" in run_rig("view", write_episode(tmp_path).path, env=env, check=False).stderr
