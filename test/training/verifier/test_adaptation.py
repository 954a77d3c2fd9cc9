import numpy as np
import pytest
from click.testing import CliRunner

from testing.encounter_scene import Aircraft, render_frames
from testing.footage import create_four_class_scene
from testing.real_footage import Clip
from testing.scoring import run_clip
from uav_detect import Box, GroundDetector
from uav_detect.cli.main import main
from uav_detect.detection import Label
from uav_detect.sim.flightgear.dataset_writer import write_labelled_video
from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene
from uav_detect.training.verifier.samples import collect_samples


def write_scene(scene, video):
    frames = [
        (np.dstack([image] * 3), stamp, labels) for image, stamp, labels in scene.render_frames(120)
    ]
    write_labelled_video(frames, video)
    return Clip(video, "", "", ("ground",))


def train_model(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)])


def test_adapting_removes_a_false_alarm_and_keeps_drones(tmp_path):
    (tmp_path / "site").mkdir()
    kite = Flyer("bird", (60, 90), velocity=(18, 0), length=26, sway=3)
    site = write_scene(
        SkyScene(320, 256, seed=3, flyers=[kite], land=0.1), tmp_path / "site/kite.mp4"
    )
    site.path.with_suffix(".txt").unlink()
    drone = Flyer("drone", (80, 60), velocity=(15, 0), length=20, sway=8)
    other = write_scene(SkyScene(320, 256, seed=4, flyers=[drone]), tmp_path / "drone.mp4")
    assert run_clip(site, "ground").score.false_tracks
    result = train_model("ground", "--adapt", tmp_path / "site", "--output", tmp_path / "site.npz")
    assert result.exit_code == 0 and "false alarm" in result.output
    parameters = {"model": str(tmp_path / "site.npz")}
    assert not run_clip(site, "ground", parameters).score.false_tracks
    assert len(run_clip(other, "ground", parameters).alarm_delays) == 1


def test_adapting_to_one_bird_clip_keeps_real_drones_alerting(shared_data, tmp_path):
    directory = shared_data / "halmstad/fixed/infrared"
    bird = sorted(directory.glob("IR_BIRD_*.mp4"))[0]
    assert train_model("ground", "--adapt", bird, "--output", tmp_path / "birds.npz").exit_code == 0
    paths = sorted(directory.glob("IR_DRONE_*.mp4"))[::30]
    clips = [Clip(path, "", "", ("ground",), is_loose=True) for path in paths]
    before, after = (
        {clip for clip in clips if run_clip(clip, "ground", {"model": model}).alarm_delays}
        for model in ("", str(tmp_path / "birds.npz"))
    )
    assert after >= before and len(before) >= 4


def test_training_is_repeatable_and_reports_on_held_out_clips(tmp_path):
    for seed in range(2):
        write_scene(create_four_class_scene(seed), tmp_path / f"{seed}.mp4")
    results = [
        train_model("ground", tmp_path, "--output", tmp_path / f"{name}.npz") for name in "ab"
    ]
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    rows = [line.split()[1:] for line in results[0].output.splitlines()[-4:]]
    assert np.mean([float(row[index][:-1]) for index, row in enumerate(rows)]) > 80


def test_a_missing_class_is_refused_by_name(tmp_path):
    write_scene(SkyScene(320, 256, seed=4), tmp_path / "clip.mp4")
    result = train_model("ground", tmp_path, "--output", tmp_path / "a.npz")
    assert result.exit_code == 1 and "airplane, helicopter" in result.output
    assert not (tmp_path / "a.npz").exists()


def test_a_trained_track_model_finds_its_aircraft(tmp_path):
    sequence = render_frames([Aircraft(12, velocity=(20, 0))], np.arange(30) / 10)
    frames = [(image, stamp, [Label(1, Box(*box))]) for image, stamp, (box,) in sequence]
    write_labelled_video(frames, tmp_path / "flight.mp4")
    assert (
        train_model("tracks", tmp_path / "flight.mp4", "--output", tmp_path / "a.npz").exit_code
        == 0
    )
    clip = Clip(tmp_path / "flight.mp4", "", "", ("intruder",))
    assert run_clip(clip, "intruder", {"track_model": str(tmp_path / "a.npz")}).score.counts.f1 == 1


def test_the_network_learns_its_samples_and_exports_them_alike():
    pytest.importorskip("torch")
    from uav_detect.training.verifier.network import VerifierNetwork, export_model, fit_network

    samples = collect_samples(GroundDetector(), create_four_class_scene().render_frames(90))
    rng, network = np.random.default_rng(0), VerifierNetwork()
    fit_network(network, [samples], 256 * 40)
    model = export_model(network, samples, rng)
    outputs = (
        model.compute_embeddings(samples["stack"].copy(), samples["features"].copy()) @ model.head
    )
    is_target = samples["class_index"] >= 0
    assert (
        np.mean(outputs[is_target, 1:5].argmax(axis=1) == samples["class_index"][is_target]) > 0.9
    )
