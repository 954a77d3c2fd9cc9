"""Faults of the cameras and the fusion: silence, blindness and reported errors."""

from dataclasses import dataclass, field

from uav_detect.console.inputs import ERROR, FUSION, WARN, Inputs, NodeStatus
from uav_detect.console.records import Fault, Json

_TRUSTED_STATES = ("", "watching", "learning")
_SILENCE_TIMEOUT_S = 4.0
_START_TIMEOUT_S = 15.0
_COMPILE_TIMEOUT_S = 180.0  # applies while a node reports that it is starting
_STATUS_TIMEOUT_S = 5.0
_RAISE_DELAY_S, _CLEAR_DELAY_S = 1.0, 3.0


@dataclass
class _SourceHealth:
    start_time: float
    last_message_time: float | None = None
    statuses: dict[str, tuple[float, NodeStatus]] = field(default_factory=dict)
    problem: str = ""
    change_time: float = 0.0
    """When `problem` last became empty or non-empty."""
    fault: Fault | None = None


class HealthMonitor:
    """Times are on the steady clock. The fusion is monitored from its first diagnostics on."""

    def __init__(self) -> None:
        self._sources: dict[str, _SourceHealth] = {}

    def add_source(self, name: str, now: float) -> None:
        self._sources.setdefault(name, _SourceHealth(now))

    def resume_fault(self, fault: Fault, now: float) -> None:
        """Continue a fault that was open before a restart."""
        self.add_source(fault.camera, now)
        self._sources[fault.camera].fault = fault

    def remove_source(self, name: str, wall_time: float) -> None:
        """Stop monitoring a camera that is no longer part of the site, and end its fault."""
        if fault := self._sources.pop(name).fault:
            fault.end_time, fault.is_alarm = round(wall_time, 3), False  # it has not recovered

    def update_faults(self, inputs: Inputs, now: float, wall_time: float) -> list[Fault]:
        """Return the open faults. Those that have just ended get their `end_time`."""
        for status in inputs.statuses:
            self.add_source(status.source, now)
            self._sources[status.source].statuses[status.node] = now, status
            if status.source == FUSION:
                self._sources[FUSION].last_message_time = now
        for scan in (*inputs.scans, *inputs.alerts):
            if scan.source in self._sources:
                self._sources[scan.source].last_message_time = now
        for name, source in self._sources.items():
            source.statuses = {
                node: entry
                for node, entry in source.statuses.items()
                if now - entry[0] < _STATUS_TIMEOUT_S
            }
            problem = _find_problem(name, source, now)
            if bool(problem) != bool(source.problem):
                source.change_time = now
            source.problem, duration = problem, now - source.change_time
            if problem and not source.fault and duration >= _RAISE_DELAY_S:
                source.fault = Fault(camera=name, message=problem)
            is_healthy = not problem and source.last_message_time is not None
            if source.fault and is_healthy and duration >= _CLEAR_DELAY_S:
                source.fault.end_time, source.fault = round(wall_time, 3), None
        return [source.fault for source in self._sources.values() if source.fault]

    def has_starting_source(self) -> bool:
        return any(self.describe_source(name)["health"] == "starting" for name in self._sources)

    def describe_source(self, name: str) -> Json:
        """Return its `health` (ok, starting, warning or fault) and a `message`."""
        source = self._sources.get(name)
        if not source:
            return {"health": "ok", "message": ""}
        if source.problem or source.fault:
            return {"health": "fault", "message": source.problem or "recovering"}
        if source.last_message_time is None:
            return {"health": "starting", "message": "waiting for its first result"}
        warnings = [status.message for _, status in source.statuses.values() if status.level]
        return {"health": "warning" if warnings else "ok", "message": "; ".join(warnings)}


def _find_problem(name: str, source: _SourceHealth, now: float) -> str:
    statuses = [status for _, status in source.statuses.values()]
    if source.last_message_time is None:
        is_compiling = any(s.level == WARN and s.message.startswith("starting") for s in statuses)
        if is_compiling and now - source.start_time < _COMPILE_TIMEOUT_S:
            return ""
    # The fusion's errors repeat the faults of its stations.
    for status in statuses if name != FUSION else ():
        if status.state not in _TRUSTED_STATES:
            return status.message if status.level else f"the detector's state is {status.state}"
        if status.level >= ERROR:
            return status.message or f"{status.node} reports an error"
    if source.last_message_time is None:
        is_overdue = now - source.start_time > _START_TIMEOUT_S
        return "silent: nothing has arrived since the console started" if is_overdue else ""
    is_silent = now - source.last_message_time > _SILENCE_TIMEOUT_S
    return "silent: its results have stopped arriving" if is_silent else ""
