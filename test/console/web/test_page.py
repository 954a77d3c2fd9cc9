import itertools
import json
import re

import pytest
from click.testing import CliRunner

from testing import browser as chromium
from testing.console import IMAGE_SIZE, create_site, observe_targets, render_jpeg
from testing.processes import wait_until
from testing.receivers import WebhookReceiver
from uav_detect import GroundDetector, GroundParameters
from uav_detect.cli.main import main
from uav_detect.console.inputs import CameraDetection
from uav_detect.console.media.jpeg import IMAGE_RATE_HZ, encode_jpeg
from uav_detect.sim.synthetic.sky_scene import Flyer, SkyScene
from uav_detect.tracking.verification.model import CLASSES
from uav_detect.training.verifier.user_clips import collect_video_samples

if chromium.SKIP_REASON:
    pytest.skip(chromium.SKIP_REASON, allow_module_level=True)

from playwright.sync_api import expect

MARKUP = '<img src=x onerror="alert(1)">'
COUNT_SOUNDS = """
window.soundCount = 0;
for (const [name, step] of [["start", 1], ["stop", -1]]) {
  const original = AudioBufferSourceNode.prototype[name];
  AudioBufferSourceNode.prototype[name] = function () { soundCount += step; original.call(this); };
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium.launch_browser() as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """Afterwards, no script has failed, and nothing was requested from another address."""
    pages, errors = [], []

    def open_page(console, view="", screen="laptop"):
        pages.append(page := browser.new_page(**chromium.SCREENS[screen]))
        page.on("pageerror", errors.append)
        page.on("request", lambda r: console.url in r.url or errors.append(r.url))
        page.add_init_script(COUNT_SOUNDS)
        page.goto(console.url + view)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def draw_polygon(page, selector, points):
    box = page.locator(selector).bounding_box()
    for x, y in points:
        page.locator(selector).click(position={"x": x * box["width"], "y": y * box["height"]})


@pytest.mark.parametrize("screen", chromium.SCREENS)
def test_an_alarm_shows_and_sounds_until_it_is_acknowledged(start_console, open_page, screen):
    console = start_console(site := create_site())
    console.has_images = True
    with console.run_in_real_time():
        page = open_page(console, screen=screen)
        expect(page.locator("#health")).to_have_text("3 of 3 watching")
        expect(page.locator("#live-plan .wedge")).to_have_count(3)
        detections = observe_targets(site, {"1": (0, 0, 30)})
        console.detections["cam0"] = detections["cam0"]
        console.send_alerts("cam0")
        expect(page.locator(".banner.alarm")).to_contain_text("Drone detected")
        expect(page.locator("#live-plan .bearing")).to_have_count(1)
        expect(page.locator('[data-camera="cam0"]:not(.stale) .box.drone')).to_be_visible()
        console.detections = detections
        expect(page.locator("#live-plan .target")).to_have_text("drone ↑30 m")
        wait_until(lambda: page.evaluate("soundCount") == 1)
        click_button(page, "Acknowledge")
        expect(page.locator(".banner.alarm")).to_have_count(0)
        expect(page.locator("#sound")).to_be_hidden()
        wait_until(lambda: page.evaluate("soundCount") == 0)
        for view in ("Live", "Review", "Set-up"):
            page.get_by_role("link", name=view).click()
            expect(page.get_by_role("link", name=view)).to_have_attribute("aria-current", "true")
            width = chromium.SCREENS[screen]["viewport"]["width"]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert console.request_json("incidents")[0]["is_acknowledged"]


@pytest.mark.parametrize("screen", chromium.SCREENS)
def test_no_labels_overlap_on_the_plan_of_16_stations(start_console, open_page, screen):
    console = start_console(site := create_site(16))
    zone = {"name": "Loading yard", "points": [[-20, -20], [20, -20], [0, 30]]}
    console.edit_configuration(zones=[zone])
    positions = {str(n): (9 * n - 40, 17 * (n % 4) - 25, 20 + n) for n in range(10)}
    console.detections = observe_targets(site, positions)
    with console.run_in_real_time():
        page = open_page(console, screen=screen)
        expect(page.locator("#live-plan .target")).to_have_count(10)
        expect(page.locator("#live-plan .zone text")).to_have_text("Loading yard")
        expect(page.locator("#live-plan .station text")).to_have_count(16)
        expect(page.locator("#live-plan .rings text").first).to_be_visible()
        boxes = page.evaluate(
            """[...document.querySelectorAll("#live-plan :is(text, button)")]
                .map(element => element.getBoundingClientRect().toJSON())"""
        )
    for a, b in itertools.combinations(boxes, 2):
        width = min(a["right"], b["right"]) - max(a["left"], b["left"])
        height = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(width, height) < 1, (a, b)


def test_a_fault_and_a_stalled_console_are_shown_and_clear_themselves(console, open_page):
    console.advance_time()
    del console.detections["cam0"]
    console.advance_time(6)
    with console.run_in_real_time():
        page = open_page(console)
        expect(page.locator(".banner.fault")).to_contain_text("Camera cam0 silent")
        click_button(page, "Acknowledge")
        expect(page.locator(".banner.fault button")).to_have_count(0)
    expect(page.locator(".banner.lost")).to_contain_text("No connection")
    wait_until(lambda: page.evaluate("soundCount") == 1)
    console.detections["cam0"] = []
    console.advance_time(4)
    console.restart_service()
    with console.run_in_real_time():
        expect(page.locator("#health")).to_have_text("1 of 1 watching")
        expect(page.locator(".banner")).to_have_count(0)


def test_review_plays_marks_filters_and_exports(console, open_page):
    console.has_images = True
    path = f"incidents/{console.raise_alarm()['id']}"
    console.advance_time(10, step_s=0.5)
    console.end_incidents()
    with console.run_in_real_time():
        page = open_page(console, "#review")
        page.locator(".card").click()
        expect(page.locator("dialog video ~ svg .box")).to_be_visible()
        wait_until(lambda: page.locator("video").evaluate("video => video.currentTime") > 0)
        click_button(page, "False alarm")
        expect(page.locator("dialog dl")).to_contain_text("1 clip")
        page.get_by_label("Note").fill(MARKUP)
        click_button(page, "Close")
        wait_until(lambda: console.request_json(path)["note"] == MARKUP)
        expect(page.locator(".card .tag")).to_have_text("False alarm")
        with page.expect_download() as download:
            page.get_by_text("Export GeoJSON").click()
        (feature,) = json.loads(download.value.path().read_text())["features"]
        assert feature["properties"]["mark"] == "false_alarm"
        page.get_by_label("Day").fill("2020-01-01")
        expect(page.locator("#results")).to_have_text("No incident matches these filters.")


def record_scene(console, flyer):
    """Raise an alarm for the flyer, and return once its incident has a complete clip."""
    scene = SkyScene(*IMAGE_SIZE, fps=IMAGE_RATE_HZ, flyers=[flyer], land=0.1)
    console.has_images = True
    for index, (image, _, (label,)) in enumerate(scene.render_frames(5 * IMAGE_RATE_HZ)):
        detections = console.detections["cam0"] = [CameraDetection("1", "drone", 0.9, label.box)]
        console.render_jpeg = lambda _, stamp: encode_jpeg(image, stamp, detections)  # noqa: B023
        console.send_alerts(*["cam0"] * (index == 0))
        console.advance_time(1 / IMAGE_RATE_HZ, 1 / IMAGE_RATE_HZ)
    console.has_images = False
    console.end_incidents()
    path = f"incidents/{console.request_json('incidents')[0]['id']}"
    wait_until(lambda: console.request_json(path)["clips"][0]["state"] == "ready")
    return console.request_json(path)["clips"][0]["name"]


def test_marks_from_the_review_page_adapt_the_ground_model(console, open_page, tmp_path):
    marks, directory = {"Drone": "drone", "False alarm": "bird"}, console.directory / "marks"
    clip_names = [
        record_scene(console, Flyer(kind, (80, 60), velocity=(18, 0), length=22, sway=5))
        for kind in marks.values()
    ]
    with console.run_in_real_time():
        page = open_page(console, "#review")
        for index, mark in enumerate(reversed(marks)):  # the newest incident is first
            page.locator(".card").nth(index).click()
            page.locator("dialog").get_by_role("button", name=mark, exact=True).click()
            expect(page.locator("dialog dl")).to_contain_text("1 clip")
            click_button(page, "Close")
    arguments = ["train", "ground", str(directory), "--adapt", "--output", f"{tmp_path}/site.npz"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0 and "in 2 clips" in result.output, result.output
    GroundDetector(GroundParameters(model=f"{tmp_path}/site.npz"))
    drone, false_alarm = (
        collect_video_samples(GroundDetector, [directory / f"{name}.mp4"], 0) for name in clip_names
    )
    assert CLASSES.index("drone") in drone["class_index"] and drone["is_flying"].any()
    assert len(false_alarm) and not false_alarm["is_flying"].any()


def test_masks_zones_rules_and_the_site_image_are_edited(console, open_page):
    console.has_images, triangle = True, [(0.2, 0.2), (0.8, 0.2), (0.5, 0.6)]
    with console.run_in_real_time():
        page = open_page(console, "#setup", "phone")
        click_button(page, "Add mask")
        draw_polygon(page, "#canvas .camera", triangle)
        click_button(page, "Save")
        (mask,) = wait_until(lambda: console.requests.masks["cam0"])
        assert mask == [pytest.approx(point, abs=0.02) for point in triangle]
        page.get_by_label("Draw on").select_option(label="The map")
        click_button(page, "Add zone")
        draw_polygon(page, "#canvas svg", [(0.5, 0.5), (0.75, 0.5), (0.5, 0.25)])
        page.get_by_label("Zone name").fill(MARKUP)
        click_button(page, "Save")
        page.get_by_role("checkbox", name=MARKUP).check()
        page.get_by_role("checkbox", name="Sun").uncheck()
        image = {"name": "site.jpg", "mimeType": "image/jpeg", "buffer": render_jpeg(0, []).jpeg}
        page.get_by_label("Site image").set_input_files(image)
        expect(page.locator("#canvas image")).to_be_visible()
        page.get_by_role("button", name=re.compile("Delete Zone")).click()
        expect(page.locator("#toast")).to_contain_text(f"uses '{MARKUP}'")
        assert page.locator('img[src="x"]').count() == 0
    configuration = console.request_json("configuration")
    assert [(mask["width"], mask["height"]) for mask in configuration["masks"]] == [IMAGE_SIZE]
    expected = [pytest.approx(point, abs=1) for point in [(0, 0), (25, 0), (0, 25)]]
    assert configuration["zones"][0]["points"] == expected
    assert [(r["zones"], r["days"]) for r in configuration["rules"]] == [([MARKUP], [*range(6)])]


def test_the_login_form_leads_to_the_page_and_another_site_gets_nothing(
    start_console, open_page, browser, monkeypatch
):
    monkeypatch.setenv("UAV_DETECT_PASSWORD", "pä$$ word")
    console = start_console()
    with console.run_in_real_time(), WebhookReceiver() as other_site:
        page = open_page(console)
        for password, selector in (("wrong", "#refused"), ("pä$$ word", "#health.ok")):
            page.get_by_label("Password").fill(password)
            click_button(page, "Log in")
            expect(page.locator(selector)).to_be_visible()
        other_page = browser.new_page(storage_state=page.context.storage_state())
        other_page.goto(other_site.url)
        script = """url => Promise.all([
            new Promise(done => Object.assign(new WebSocket(url.replace("http", "ws") + "api/live"),
                {onmessage: () => done("read"), onerror: () => done("refused")})),
            fetch(url + "api/incidents", {credentials: "include"})
                .then(() => "read", () => "refused"),
        ])"""
        assert other_page.evaluate(script, console.url) == ["refused", "refused"]
        other_page.close()
