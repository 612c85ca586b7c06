"""Every dataset and bag in the shared data. Of each, one episode with its first frames."""

from itertools import islice

import pytest

import rig
from rig.episode.metadata import ImportSource
from rig.episode.steps import build_steps
from rig.errors import RigError
from rig.exchange.imports.sources import survey
from rig.exchange.imports.write import metadata_of, write
from rig.quality.verdict import judge

FRAMES = 12
# Its episodes, the one to import, that one's valid steps, and a stream with its count of samples.
SETS = {
    "lerobot/so101_fengnian_v21": (3, 2, 563, "phone/color", 563),
    "lerobot/nextis_v30_a": (1, 0, 129, "camera_1/color", 129),
    "lerobot/cr5_v21": (3, 0, 197, "top/color", 197),
    "lerobot/g1_v21": (2, 1, 343, "cam_high/color", 343),
    "lerobot/so101_SIM_nimicurtis_v30": (6, 5, None, "wrist/color", None),
    "joints_only/koch_jackvial_v21": (5, 0, 244, "robot/state", 244),
    "joints_only/sandrini_v30": (4, 3, None, "robot/state", None),
    "episodes/diffusion_policy_real_zarr": (2, 1, 111, "camera_2/color", 333),
    "rosbag/kuka_lbr_db3": (1, 0, None, "robot/joint_states", 2839),
    "rosbag/SYNTHETIC_rerun_mcap": (1, 0, None, "robot/joint_state", 15),
    "depth/bag_librealsense": (1, 0, None, "device_0/depth", 2),
}


def test_the_table_names_every_dataset(shared_data):
    found = {it.path.relative_to(shared_data).parts[:2] for it in survey(shared_data).episodes}
    assert set(map("/".join, found)) == {*SETS, "curation/g1_joints_v21"}


@pytest.mark.parametrize("name", SETS)
def test_it_imports(shared_data, tmp_path, name):
    count, which, steps, stream, samples = SETS[name]
    sources = survey(shared_data / name).episodes
    source = sources[which]
    if samples is None:  # as the dataset's own list has it
        steps = samples = source.where.entry["length"]
    with source.read() as take:
        attrs, tracks = metadata_of(take, ImportSource("")), take.tracks
        assert (len(sources), len(tracks[stream].timing.t_ns)) == (count, samples)
        table = build_steps(
            {name: it.timing.t_ns for name, it in tracks.items()},
            {name: it.spec for name, it in tracks.items()},
            *(getattr(attrs, key) for key in ("reference", "rate_hz", "start_ns", "stop_ns")),
        )
        assert steps is None or table.valid.sum() == steps
        for track in tracks.values():
            if track.spec.is_image and len(track.timing.t_ns) > FRAMES:
                track.timing, track.values = (
                    track.timing.subset(slice(FRAMES)),
                    islice(track.values, FRAMES),
                )
        episode = rig.open_episode(write(take, attrs, tmp_path, keep_pixels=True))
    assert episode.streams[stream][-1].any()
    is_measured = "cr5" in name or "bag" in name
    assert (episode.streams[stream].spec.time_source != "synthetic") == is_measured
    assert not any("broke" in finding.text for finding in judge(episode).findings)


@pytest.mark.parametrize("name", ["video/aloha_static_cups_open", "depth/tronphan_seq"])
def test_loose_videos_and_pictures_are_refused(shared_data, name):
    with pytest.raises(RigError, match="in a format that rig reads"):
        survey(shared_data / name)
