import pytest

from uav_detect.errors import UavDetectError
from uav_detect.io.site_file import read_site
from uav_detect.io.sources.credentials import escape_password, expand_variables, extract_secrets
from uav_detect.io.sources.factory import SourceSpec, open_source
from uav_detect.runtime.redaction import redact_secrets


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:hunter2@camera/live",
        "rtsp://admin:a@b/c#d?hunter2@camera:554",
        "rtsp://me@example.org:hunter2@camera/live",
        "http://camera/video.cgi?user=admin&pwd=hunter2",
        "rtsp://camera/user=admin_password=hunter2_channel=1.sdp",
        "http://camera/video.cgi?loginuse=admin&loginpas=hunter2",
        "rtsp:/admin:hunter2@camera/live",
        "admin:hunter2@camera/live",
        "rtsp://admin:hunter2@camera/${SECRET}?key=a${SECRET}",
        "srt://camera:9000?passphrase=hunter2&mode=caller",
        "rtspsrc location=rtsp://camera user-pw='a hunter2' ! decodebin",
        "rtsp://admin:${SECRET}@camera/live",
        "rtsp://${LOGIN}@camera/live",
        "${URL}",
        "rtmp://camera/live/hunter2",
        "rtsp://camera:hunter2",
        "rtsps://camera:7441/Zq81hunter2XvT0p?enableSrtp",
        "https://camera/api/9f3c-41ab-hunter2-77e0/stream.m3u8",
        "https://camera/stream.m3u8?session=Zq81hunter2XvT0p",
        "srt://camera:9000?streamid=hunter2",
    ],
)
def test_no_password_reaches_a_name(source, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    monkeypatch.setenv("LOGIN", "admin:hunter2")
    monkeypatch.setenv("URL", "rtsp://admin:hunter2@camera/live")
    address = SourceSpec.from_text(source)
    assert "hunter2" in address.location
    assert "hunter2" not in address.name + address.stem + redact_secrets(source)
    assert "camera" in address.name
    public, environment = extract_secrets(source)
    assert "hunter2" not in public and redact_secrets(public) == public
    assert expand_variables(public, environment) == address.location


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://camera:554/live",
        "rtsp://admin:${SECRET}@camera",
        "clips/pass=2.mp4",
        "rtsp://camera/h264Preview_01_main",
        "rtsp://camera/Streaming/Channels/101?transportmode=unicast&profile=Profile_1",
        "rtsp://camera/cam/realmonitor?channel=1&subtype=0",
    ],
)
def test_what_holds_no_password_stays(source):
    assert redact_secrets(source) == source


def test_a_password_may_be_typed_as_it_is():
    assert escape_password("rtsp://a:b/c#d@e@host/live") == "rtsp://a:b%2Fc%23d%40e@host/live"
    for url in ("rtsp://a:b%2Fc@host/live", "rtsp://host:554/live@2"):
        assert escape_password(url) == url


def test_a_variable_is_not_expanded_in_an_error(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    with pytest.raises(UavDetectError, match=r"the source \$\{PASSWORD\} does not exist"):
        open_source("${PASSWORD}")


@pytest.mark.parametrize(
    "station",
    [
        'gate: {size: [640,512], hfov: 50, source:"rtsp://admin:hunter2@camera/x"}',
        "gate: {size: [640,512], hfov: 50, source:rtsp://admin:hunter2@camera/x}",
        "gate: {size: 'rtsp://admin:hunter2@camera/x', hfov: 50}",
        "gate: rtmp://camera/live/hunter2",
        "gate: {size: [640,512], hfov: 50, source: rtsp://admin:hunter2,hunter2@camera/x}",
        "gate: {size: [640,512], hfov: 50, source: rtsp://admin:1234, hunter2@camera/x}",
        "gate: {size: [640,512], hfov: 50, source: rtsp://admin:a,*hunter2@camera/x}",
        "gate: {size: [640,512], hfov: 50, source: http://camera/pwd=a,hunter2}",
        "gate: {size: [rtsp://admin:hunter2,hunter2@camera/x], hfov: 50}",
        "gate:\n    source: rtsp://admin:hunter2 #x@camera/x",
        "gate:\n    source: rtsp://admin:hunter2: hunter2@camera/x",
        "rtsp://admin:hunter2@camera/x: {hfov: 50}",
    ],
)
def test_a_malformed_file_error_holds_no_secret(station, tmp_path):
    (path := tmp_path / "site.yaml").write_text(f"stations:\n  {station}\n")
    with pytest.raises(UavDetectError) as error:
        read_site(path)
    assert "hunter2" not in str(error.value)
