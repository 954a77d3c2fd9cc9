"""FlightGear as a renderer that renders exactly one frame for each request."""

import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from uav_detect.errors import UavDetectError

Properties = Mapping[str, float | str]

FEET_PER_METRE = 1 / 0.3048

_INSTALL_COMMAND = "sudo apt install flightgear xvfb xauth libgl1-mesa-dri"
_FRAME_TIMEOUT_S = 600  # the first frame includes the start-up

# Runs inside FlightGear before each frame. Its response implies that the last frame is rendered.
_LOCKSTEP_SCRIPT = """
var directory = getprop("/sim/fg-home") ~ "/Export/";
var requests = io.open(directory ~ "requests", "r");
var responses = io.open(directory ~ "responses", "w");
var response = "";
_setlistener("/sim/signals/frame", func {
    if (!getprop("/sim/sceneryloaded") and response == "") return;
    io.write(responses, response ~ "\\n");
    io.flush(responses);
    var request = io.readln(requests);
    if (request == nil) return fgcommand("exit");
    var errors = [];
    response = call(compile(request), [], nil, {}, errors);
    response = size(errors) ? "error: " ~ errors[0] : "=" ~ (response == nil ? "" : response);
});
"""

_OPTIONS = (
    "--aircraft=ufo --fdm=null --disable-terrasync --disable-real-weather-fetch --disable-sound "
    "--disable-ai-traffic --disable-ai-models --disable-splash-screen --disable-hud "
    "--disable-save-on-exit --disable-random-objects --disable-random-vegetation "
    "--disable-random-buildings --enable-clouds3d --altitude=3000 --timeofday=noon"
)
_SETTINGS = {
    "/sim/menubar/visibility": "false",
    "/sim/rendering/multithreading-mode": "SingleThreaded",
    "/sim/rendering/multi-sample-buffers": "1",
    "/sim/rendering/multi-samples": "4",
    "/sim/rendering/filtering": "1",  # anisotropic filtering takes seconds a frame in software
    "/sim/rendering/particles": "false",
    "/sim/rendering/shaders/urban": "0",  # costs a third of the render time
    "/sim/rendering/draw-mask/aircraft": "false",
    "/sim/traffic-manager/enabled": "false",
    "/sim/mouse/hide-cursor": "true",
    "/nasal/local_weather/enabled": "false",
    "/environment/params/metar-updates-environment": "false",
    "/environment/config/enabled": "false",
}


def get_data_directory() -> Path:
    """Return the directory of FlightGear's base package."""
    directory = Path(os.environ.get("FG_ROOT", "/usr/share/games/flightgear"))
    if not (directory / "version").is_file():
        raise UavDetectError(
            f"FlightGear's data is not in {directory}; install it with: {_INSTALL_COMMAND}"
        )
    return directory


def find_program(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/games")
    if path is None:
        raise UavDetectError(
            f"rendering needs the program '{name}'; install it with: {_INSTALL_COMMAND}"
        )
    return path


class Simulator:
    """A running FlightGear. Create it with `start_simulator`."""

    def __init__(self, process: subprocess.Popen, home: Path, screen: np.ndarray) -> None:
        self._process, self._home, self._screen = process, home, screen
        self.height, self.width = screen.shape[:2]
        self._pending: dict[str, float | str] = {}
        # Opened for both reading and writing, so that neither side waits for the other to open.
        self._requests = os.open(home / "Export/requests", os.O_RDWR)
        self._responses = os.open(home / "Export/responses", os.O_RDWR)

    def set_properties(self, properties: Properties) -> None:
        """Change properties, from the next frame on."""
        self._pending.update(properties)

    def run_script(self, script: str = "") -> str:
        """Run one line of Nasal, render a frame, and return the script's result."""
        changes = "".join(
            f"setprop('{name}',{value if not isinstance(value, str) else repr(value)});"
            for name, value in self._pending.items()
        )
        self._pending.clear()
        os.write(self._requests, f"{changes}{script};return nil;\n".encode())
        response = self.read_response()
        if not response.startswith("="):
            raise UavDetectError(f"FlightGear refused a request: {response}")
        return response[1:]

    def render_frame(self) -> np.ndarray:
        """Return the next frame, shape (height, width, 3), in BGR."""
        self.run_script()
        return np.ascontiguousarray(self._screen[:, :, :3])

    def read_response(self) -> str:
        """Block until FlightGear is between two frames."""
        line = b""
        for _ in range(_FRAME_TIMEOUT_S):
            if select.select([self._responses], [], [], 1)[0]:
                line += os.read(self._responses, 65536)
                if line.endswith(b"\n"):
                    return line.decode().strip()
            elif self._process.poll() is not None:
                break
        log_lines = (self._home / "output").read_text(errors="replace").strip().splitlines()
        raise UavDetectError(f"FlightGear exited or timed out: {''.join(log_lines[-1:])}")

    def close(self) -> None:
        os.close(self._requests)
        os.close(self._responses)


@contextmanager
def _start_process(command: list[str], **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:  # type: ignore[call-overload]
        try:
            yield process
        finally:
            # FlightGear does not handle SIGTERM while it waits for a request.
            process.kill() if "fgfs" in command[0] else process.terminate()


def _copy_scenery(source: Path, target: Path) -> None:
    """Copy the scenery without parked aircraft, which would be unlabelled targets."""

    def copy_file(source_file: str, target_file: str) -> None:
        if source_file.endswith(".stg"):
            lines = Path(source_file).read_bytes().splitlines(keepends=True)
            Path(target_file).write_bytes(
                b"".join(line for line in lines if b"Aircraft/" not in line)
            )
        else:
            Path(target_file).symlink_to(source_file)

    shutil.copytree(source / "Objects", target / "Objects", copy_function=copy_file)
    for name in ("Terrain", "Airports", "Models"):
        shutil.copytree(source / name, target / name, copy_function=copy_file)


@contextmanager
def start_simulator(
    width: int, height: int, latitude: float, longitude: float
) -> Iterator[Simulator]:
    """Start FlightGear on its own virtual display. It opens no network port."""
    fgfs, xvfb, data = find_program("fgfs"), find_program("Xvfb"), get_data_directory()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="uav-detect-")))
        for name in ("Export", "Nasal"):
            (home / name).mkdir()
        for name in ("requests", "responses"):
            os.mkfifo(home / "Export" / name)
        (home / "Nasal/lockstep.nas").write_text(_LOCKSTEP_SCRIPT)
        _copy_scenery(data / "Scenery", home / "Scenery")
        log = stack.enter_context((home / "output").open("w"))

        display = [xvfb, "-displayfd", "1", "-nolisten", "tcp", "-nocursor", "-fbdir", str(home)]
        display += ["-screen", "0", f"{width}x{height}x24"]
        server = stack.enter_context(_start_process(display, stdout=subprocess.PIPE, stderr=log))
        display_number = server.stdout.readline().decode().strip() if server.stdout else ""
        if not display_number:
            raise UavDetectError(f"Xvfb did not start: {(home / 'output').read_text().strip()}")
        memory = np.memmap(home / "Xvfb_screen0", np.uint8, "r")
        screen = memory[-width * height * 4 :].reshape(height, width, 4)

        command = [fgfs, *_OPTIONS.split(), f"--geometry={width}x{height}", f"--fg-root={data}"]
        command += [f"--fg-scenery={home / 'Scenery'}", f"--lat={latitude}", f"--lon={longitude}"]
        command += [f"--prop:{name}={value}" for name, value in _SETTINGS.items()]
        environment = os.environ | {
            "DISPLAY": f":{display_number}",
            "FG_HOME": str(home),
            "LIBGL_ALWAYS_SOFTWARE": "1",
            "DBUS_FATAL_WARNINGS": "0",
        }
        process = stack.enter_context(
            _start_process(command, env=environment, stdout=log, stderr=log)
        )
        simulator = Simulator(process, home, screen)
        stack.callback(simulator.close)
        simulator.read_response()
        # FlightGear pins itself to the first core, which concurrent renders would have to share.
        os.sched_setaffinity(process.pid, os.sched_getaffinity(0))
        yield simulator
