import csv
import io

import pytest

from testing.console import ConsoleFixture, create_site, observe_targets

TRIANGLE = [[0, 0], [1, 0], [1, 1]]


@pytest.fixture(scope="module")
def alarmed_console(tmp_path_factory):
    with ConsoleFixture(tmp_path_factory.mktemp("data")) as console:
        yield console, console.raise_alarm()["id"]


@pytest.mark.parametrize(
    ("request_line", "body", "status", "text"),
    [
        ("GET incidents?limit=0", None, 400, "'limit' must be from 1"),
        ("GET incidents?since=nan", None, 400, "finite number"),
        ("GET incidents?camra=x", None, 400, "did you mean 'camera'"),
        ("GET incidents/missing", None, 404, "no such incident"),
        ("POST faults/ID/acknowledge", None, 404, "no such fault"),
        ("GET media/..%2Fconsole.sqlite", None, 404, ""),
        ("GET cameras/missing/preview.jpg", None, 404, "no such camera"),
        ("PATCH incidents/ID", b"{", 400, "not valid JSON"),
        ("PATCH incidents/ID", {"label": "bird"}, 400, "'mark', 'note'"),
        ("PATCH incidents/ID", {"mark": ["drone"]}, 400, "'mark' must be"),
        ("PATCH incidents/ID", {"note": "\ud800"}, 400, "'note' must be text"),
        ("PATCH incidents/ID", {"note": "x" * 2001}, 400, "2000 characters"),
        ("PATCH incidents/ID", {"note": "x" * 270_000}, 413, ""),
        ("PUT site-image", b"<svg/>", 400, "PNG or JPEG"),
        ("PUT configuration", [], 400, "expected an object"),
        ("PUT configuration", {"revision": 7}, 409, "changed elsewhere"),
        ("PUT configuration", {"rules": [{"zones": ["gone"]}]}, 400, "not a zone"),
        ("PUT configuration", {"rules": [{"start": "25:00"}]}, 400, "00:00 to 23:59"),
        ("PUT configuration", {"rules": [{"days": []}]}, 400, "'days'"),
        ("PUT configuration", {"zones": [{"name": "a", "points": TRIANGLE[:2]}]}, 400, "3 to"),
        ("PUT configuration", {"site_image": {"width": float("nan")}}, 400, "'width'"),
        (
            "PUT configuration",
            {"masks": [{"camera": "cam0", "points": [*TRIANGLE, [0, 1]]}]},
            400,
            "cover its whole image",
        ),
    ],
)
def test_bad_input_gets_its_cause(alarmed_console, request_line, body, status, text):
    console, incident_id = alarmed_console
    method, path = request_line.replace("ID", incident_id).split()
    response = console.send_request(method, f"/api/{path}", body)
    assert response.status == status and text in response.body.decode()


@pytest.mark.parametrize("note", ["=1+1", " @a", "-2", 'a,"b";=c\né'])
def test_csv_keeps_a_note_as_text(alarmed_console, note):
    console, incident_id = alarmed_console
    console.request_json(f"incidents/{incident_id}", "PATCH", {"note": note})
    text = console.send_request("GET", "/api/incidents.csv").body.decode()
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["id"], row["note"]) == (incident_id, note if note[0] == "a" else f"'{note}")


def test_geojson_has_a_path_or_else_the_camera(start_console, monkeypatch):
    monkeypatch.setattr("uav_detect.console.web.api._EXPORT_PAGE_SIZE", 1)
    console = start_console(site := create_site())
    assert console.request_json("incidents.geojson")["features"] == []
    detections = observe_targets(site, {"1": (0, 0, 30)})
    console.raise_alarm("cam0", *detections["cam0"])
    console.end_incidents()
    console.detections = detections
    console.advance_time(4)
    console.end_incidents()
    features = console.request_json("incidents.geojson")["features"]
    geometries = {item["properties"]["geometry_of"]: item["geometry"] for item in features}
    assert geometries["path"]["type"] == "LineString" and geometries["camera"]["type"] == "Point"
    assert geometries["path"]["coordinates"][0] == [5, 52, 83]
