"""`rig classify`, with the real encoder from the model hub."""

import json
import os
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from safetensors.numpy import save_file

import rig
from rig.analysis.classifier.encoder import Encoder, find_weights
from rig.analysis.classifier.model import Classifier
from rig.analysis.classifier.resnet import ResNet
from rig.cli.classify import DEFAULT_MODEL
from rig.episode.labels import Span, add_label, new_label
from rig.errors import RigError
from tests.support.exported import CAMERA, JOINTS, record
from tests.support.harness import run_rig
from tests.support.reports import report_of

SPECS = {"top/color": CAMERA, "arm/state": JOINTS}


def table_top(success, seed, shade=90):
    """A block lies in the bowl, or else beside it."""
    chance = np.random.default_rng(seed)
    frame = chance.normal(shade, 2, (48, 64, 3)).astype(np.uint8)
    cv2.circle(frame, (46, 24), 12, (240, 240, 240), -1)
    x, y = chance.integers((42, 20), (45, 23)) if success else chance.integers((4, 8), (20, 34))
    frame[y : y + 7, x : x + 7] = 200, 30, 30
    return frame


def rollout(folder, number, success, outcome, shade=90, **attrs):
    def value(spec, place):
        has_ended = place % 100 > 12
        return table_top(success and has_ended, number, shade) if spec.is_image else np.zeros(2)

    attrs = {"source": "policy", "outcome": outcome, "value": value} | attrs
    return record(folder, number, 0.4, SPECS, **attrs)


def classified(folder, *options):
    result = json.loads(run_rig("classify", folder, "--json", *options).stdout)
    return result, {episode["id"]: episode for episode in result["episodes"]}


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    for number in range(24):
        rollout(folder, number, number % 2, "success" if number % 2 else "failure")
    return folder


@pytest.fixture
def data(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "data")


def test_predictions_are_labels_that_overrule_nobody(data):
    good, bad = (rollout(data, 30 + success, success, None) for success in (True, False))
    elsewhere = rollout(data, 32, True, None, shade=200)
    other_task = rollout(data, 33, True, None, task="pour", instruction="pour")
    cut = rollout(data, 34, True, None)
    add_label(cut.path, new_label("trim", Span(cut.kept_ns[0], cut.kept_ns[0] + 10**8), "ann"))
    blind = rollout(data, 35, True, None, drops={"top/color": range(100)})
    episodes = good, bad, elsewhere, other_task, cut, blind
    result, by_id = classified(data)
    assert [by_id[one.id]["predicted"] or by_id[one.id]["abstained"] for one in episodes] == [
        *("success", "failure", "new scene", "too few labels", "failure", "no last frame")
    ]
    assert result["tasks"][0]["validation"] | {"abstained": 0} == {
        "episodes": 20, "accuracy": 1, "precision": 1, "abstained": 0,
    }  # fmt: skip
    stored = rig.open_episode(good.path)
    assert stored.outcome is None and DEFAULT_MODEL in stored.labels[-1].by
    assert not stored.row().people and not report_of(data)["agreement"]["kappa"]["n"]

    def listed(*options):
        return json.loads(run_rig("ls", data, "--json", *options).stdout)

    waiting = {one["id"] for one in listed() if one["awaiting_review"]}
    assert waiting == {elsewhere.id, other_task.id, blind.id}
    by_people = {one["id"] for one in listed("--outcome", "success")}
    chosen = {
        one["id"] for one in listed("--source=policy", "--predicted=success") if one["usable"]
    }
    assert len(by_people) == 12 and chosen == by_people | {good.id}

    labels = sorted(data.rglob("labels/*"))
    again, _ = classified(data)
    assert (result["encoded"], again["encoded"]) == (29, 0)
    assert again["episodes"] == result["episodes"] and sorted(data.rglob("labels/*")) == labels

    slip = rollout(data, 36, False, "success", source="teleoperation")
    assert "contradicts the outcome of 1" in run_rig("classify", data).stdout
    status = rig.open_episode(slip.path).standing
    assert status.outcome == "success" and status.usable and status.awaiting_review
    run_rig("label", data, "--id", slip.id, "--set-outcome", "failure", "--yes")
    assert not rig.open_episode(slip.path).standing.awaiting_review


def test_a_model_in_a_folder_and_a_damaged_episode(data, tmp_path):
    (model := tmp_path / "ann" / "resnet").mkdir(parents=True)
    assert "there is no" in run_rig("classify", data, "--model", model, check=False).stderr
    shutil.copy(find_weights(DEFAULT_MODEL), model)
    sound, damaged = (rollout(data, number, True, None) for number in (30, 31))
    shard = max(damaged.path.rglob("top/color/data/*"), key=lambda path: path.stat().st_size)
    shard.chmod(0o644)
    shard.write_bytes(bytes(shard.stat().st_size))
    done = run_rig("classify", data, "--model", model, "--json", "--dry-run", check=False)
    assert done.returncode == 1 and f"{damaged.id} is not classified" in done.stderr
    result = json.loads(done.stdout)
    assert result["model"] == "resnet" and not rig.open_episode(sound.path).labels
    assert [one["predicted"] for one in result["episodes"][-2:]] == ["success", None]


def test_other_weights_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file({"patch_embed.weight": np.zeros((2, 2), np.float32)}, path)
    for content in (path.read_bytes(), b"version https://git-lfs"):
        path.write_bytes(content)
        with pytest.raises(RigError, match="plain ResNet"):
            ResNet(path)


TORCHVISION = """
import sys, numpy, torch, torchvision
from safetensors.torch import save_file
torch.manual_seed(0)
net = getattr(torchvision.models, sys.argv[1])()
picture = torch.rand(1, 3, 224, 224).mul(255).byte()
image = torchvision.transforms.functional.normalize(
    picture / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
with torch.no_grad():
    net(image)  # so that the batch norms hold statistics
    last = torch.nn.Sequential(*list(net.eval().children())[:-2])(image)
save_file(net.state_dict(), "model.safetensors")
numpy.savez("wanted.npz", picture=picture[0].permute(1, 2, 0), last=last[0])
"""


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_network_is_torchvisions(name, tmp_path):
    python = os.environ.get("RIG_LEROBOT_PYTHON")
    if not python:
        pytest.skip("needs RIG_LEROBOT_PYTHON, which has torchvision")
    subprocess.run([python, "-c", TORCHVISION, name], cwd=tmp_path, check=True)
    with np.load(tmp_path / "wanted.npz") as wanted:
        last = ResNet(tmp_path / "model.safetensors")(wanted["picture"])[-1]
        assert np.abs(last - wanted["last"]).max() < 1e-3 * last.max()


def test_real_frames_are_told_apart_unless_the_labels_are_random(shared_data):
    folder, encoder = shared_data / "curation/end_frames/cr5", Encoder(find_weights(DEFAULT_MODEL))
    chance = np.random.default_rng(0)
    successes = chance.random(60) < 0.5
    paths = [
        folder / f"episode_{number:06}_{'last' if success else 'mid'}.jpg"
        for number, success in enumerate(successes)
    ]
    features = np.array([[encoder(cv2.imread(path, cv2.IMREAD_COLOR_RGB))] for path in paths])
    predictions = Classifier(features[:40], successes[:40]).predict(features[40:])
    calls = [(one.outcome, truth) for one, truth in zip(predictions, successes[40:], strict=True)]
    assert sum(call in {("success", True), ("failure", False)} for call in calls) >= 16
    assert ("success", False) not in calls
    for _ in range(20):
        guessing = Classifier(features[:40], chance.permutation(successes[:40]))
        assert not any(one.outcome for one in guessing.predict(features[40:]))


def test_a_moved_camera_is_a_new_scene_although_failures_vary_more():
    chance = np.random.default_rng(0)
    goal, shift = chance.normal(size=(2, 1, 3, 64))

    def ends(successes, moved=0.0):
        spread = np.where(successes, 0.05, 1)[:, None, None, None]
        features = goal + spread * chance.normal(size=(len(successes), 1, 3, 64)) + moved * shift
        return features.astype(np.float16)

    successes = np.arange(40) % 2 == 0
    classifier, later = Classifier(ends(successes), successes), np.ones(10, bool)
    assert {one.outcome for one in classifier.predict(ends(later))} == {"success"}
    assert {one.abstained for one in classifier.predict(ends(later, 1.0))} == {"new scene"}
