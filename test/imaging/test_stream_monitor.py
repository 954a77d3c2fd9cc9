import json
from itertools import groupby

import cv2
import numpy as np
import pytest

from uav_detect.imaging.stream_monitor import FrameStatus, StreamMonitor, StreamState

HEIGHT, WIDTH, FPS = 240, 320, 10
ONSET_S, MAX_DELAY_S = 2.0, 5.0
NOISE = np.random.default_rng(0).standard_normal(8 * HEIGHT * WIDTH, np.float32)


def create_panorama(land_height=120):
    """Return plain sky, three images tall, above a strip of land."""
    panorama = np.linspace(140, 190, 3 * HEIGHT, dtype=np.float32)[:, None].repeat(WIDTH, axis=1)
    land, rng = np.full((HEIGHT, WIDTH), 80, np.float32), np.random.default_rng(1)
    for size in (3, 10, 40):
        coarse = rng.standard_normal((HEIGHT // size, WIDTH // size), np.float32)
        land += 14 * cv2.resize(coarse, (WIDTH, HEIGHT))
    panorama[-land_height:] = land[:land_height]
    return panorama


PANORAMA = create_panorama()
SKY, SCENE = PANORAMA[:HEIGHT], PANORAMA[-HEIGHT:]


def capture_image(scene, time, noise_std=2.0):
    start = round(time * 100_003) % (7 * scene.size)
    noise = NOISE[start : start + scene.size].reshape(scene.shape)
    return (scene + noise_std * noise).clip(0, 255).round().astype(np.uint8)


def draw_clock(image, time, origin=(5, 18)):
    return cv2.putText(image.copy(), f"2026-05-01 12:00:{time:04.1f}", origin, 0, 0.4, 255)


def draw_aircraft(image, centre, radius=3):
    return cv2.circle(image.copy(), tuple(map(round, centre)), radius, 40, -1)


def record_states(render_image, duration=ONSET_S + 8, fps=FPS):
    """Return each (state, time at which it began)."""
    monitor, history = StreamMonitor(), []
    for time in np.arange(0, duration, 1 / fps):
        monitor.add_frame(render_image(time), time)
        history.append((monitor.state, time))
    return [next(run) for _, run in groupby(history, lambda entry: entry[0])]


def assert_reported(states, expected_state):
    assert [state for state, _ in states] == ["watching", expected_state]
    assert ONSET_S < states[1][1] <= ONSET_S + MAX_DELAY_S


OBSTRUCTIONS = {
    "dark cover": lambda scene: np.full_like(scene, 12),
    "grey cover": lambda scene: np.full_like(scene, 110),
    "glare": lambda scene: np.full_like(scene, 300),
    "fog": lambda scene: 0.1 * scene + 170,
    "smear": lambda scene: cv2.GaussianBlur(scene, (0, 0), 8),
}


@pytest.mark.parametrize("name", OBSTRUCTIONS)
@pytest.mark.parametrize(("noise_std", "land_height"), [(1.0, 20), (5.0, 120)])
def test_an_obstructed_lens_is_blank_also_under_a_clock(name, noise_std, land_height):
    scene = create_panorama(land_height)[-HEIGHT:]
    scenes = scene, OBSTRUCTIONS[name](scene)
    states = record_states(
        lambda time: draw_clock(capture_image(scenes[int(time >= ONSET_S)], time, noise_std), time)
    )
    assert_reported(states, "blank")


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA)[:, ::-1, :3],
        lambda image: image.astype(np.uint16) * 4 + 7000,
        lambda image: image.astype(np.float32) / 10 - 12,
    ],
    ids=["strided BGR", "counts", "degrees"],
)
def test_every_pixel_type_shows_fog_and_leaves_sky_alone(convert):
    scenes = SCENE, OBSTRUCTIONS["fog"](SCENE)
    states = record_states(lambda time: convert(capture_image(scenes[int(time >= ONSET_S)], time)))
    assert_reported(states, "blank")
    assert record_states(lambda time: convert(capture_image(SKY, time))) == [("watching", 0)]


def test_a_lens_that_is_covered_from_the_start_is_blank_until_it_is_uncovered():
    states = record_states(lambda time: capture_image(SKY * (time > 4) + 15, time, 4.0))
    assert [state for state, _ in states] == ["watching", "blank", "watching"]


def test_slow_condensation_is_reported_and_stays_so():
    def render_image(time):
        transmission = max(1 - time / 120, 0.05)
        return capture_image(transmission * SCENE + 180 * (1 - transmission), time)

    assert [state for state, _ in record_states(render_image, 400, fps=1)] == ["watching", "blank"]


def test_a_cover_that_comes_during_a_gap_is_reported():
    monitor = StreamMonitor()
    for time in [0.0, 0.2, 0.4, *np.arange(60, 63, 0.25)]:
        monitor.add_frame(capture_image(SCENE if time < 1 else SCENE * 0 + 110, time), time)
    assert monitor.state == "blank"


def render_tilt(time, duration):
    top = round(HEIGHT * (2 - np.clip((time - ONSET_S) / duration, 0, 1)))
    return capture_image(PANORAMA[top : top + HEIGHT], time)


def render_cut_to_an_aircraft(time):
    return capture_image(SCENE if time < ONSET_S else draw_aircraft(SKY, (20 * time, 100)), time)


CLEAR_VIEWS = {
    "plain sky": lambda time: capture_image(SKY, time),
    "noisy uniform sky": lambda time: capture_image(SKY * 0 + 150, time, 8.0),
    "cold thermal sky": lambda time: capture_image(SKY * 0 + 45, time, 6.0),
    "lights at night": lambda time: capture_image(np.where(SCENE < 45, 200.0, 6.0), time),
    "fast tilt to the sky": lambda time: render_tilt(time, 1.5),
    "slow tilt to the sky": lambda time: render_tilt(time, 8.0),
    "cut to an aircraft": render_cut_to_an_aircraft,
    "shorter exposure": lambda time: capture_image(SCENE * (1 if time < 2 else 0.2), time, 0.7),
    "thermal shutter": lambda time: capture_image(SCENE, 3.0 if 3 < time < 4.5 else time),
    "large aircraft leaves": lambda time: capture_image(
        draw_aircraft(SKY, (100 + 60 * time, 100), 25), time
    ),
    "no noise, crossing high up": lambda time: draw_aircraft(
        capture_image(SCENE, 0), (20 * time, 30)
    ),
    "no noise, hovering": lambda time: draw_aircraft(
        capture_image(SCENE, 0), (150 + 2 * np.sin(3 * time), 90)
    ),
    "short loop": lambda time: capture_image(SCENE, round(time * FPS) % 7),
    "noise only in key frames": lambda time: capture_image(SCENE, time // 1.5),
}


@pytest.mark.parametrize("name", CLEAR_VIEWS)
def test_a_clear_view_stays_watching(name):
    assert record_states(CLEAR_VIEWS[name]) == [("watching", 0)]


@pytest.mark.parametrize("fps", [2, 10, 30])
@pytest.mark.parametrize("origin", [(5, 18), (170, 230), (0, -50)], ids=["top", "bottom", "none"])
def test_a_frozen_image_is_reported_also_under_a_clock(fps, origin):
    def render_image(time):
        return draw_clock(capture_image(SCENE, min(time, ONSET_S)), time, origin)

    assert_reported(record_states(render_image, fps=fps), "frozen")


def test_a_frozen_image_is_reported_when_it_is_encoded_again():
    def render_image(time):
        image = draw_clock(capture_image(SCENE, min(time, ONSET_S)), time)
        quality = 90 - int(time / 2)  # each key frame is quantised differently
        return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)

    assert_reported(record_states(render_image), "frozen")


def test_frames_are_classified_by_stamp_and_format():
    monitor, image = StreamMonitor(), capture_image(SCENE, 0)
    frames = [(image, stamp) for stamp in (10.0, 10.1, 10.1, 10.05, 13.0, 2.0)]
    frames += [(image[:16, :16], 2.1), (image[:16, :16].astype(np.uint16), 2.2)]
    names = ["FIRST", "NEXT", "SAME_STAMP", "OUT_OF_ORDER", "NEXT", "FIRST", "FIRST", "FIRST"]
    assert [monitor.add_frame(*frame) for frame in frames] == [FrameStatus[name] for name in names]


def test_a_state_is_published_as_its_value():
    state = StreamState.WATCHING
    assert [str(state), f"{state}", json.loads(json.dumps(state))] == ["watching"] * 3
    assert state in {"watching"}
