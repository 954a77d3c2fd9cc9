"""A MAVLink 2 connection that reopens itself."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink

from uav_detect.errors import UavDetectError

COMPONENT_ID = mavlink.MAV_COMP_ID_OBSTACLE_AVOIDANCE

# pymavlink also takes a file, which it plays as a log or executes.
_NETWORK_PATTERN = re.compile(r"(?:(?:udp|udpin|udpout|udpbcast|tcp|tcpin):)?[\w.-]+:(\d{1,5})")
_SERIAL_PATTERN = re.compile(r"(/[^,:]+)(,\d+)?")
_MAX_PORT = 65535
_POLL_PERIOD_S, _REOPEN_DELAY_S = 0.1, 1.0
_READ_SIZE = 4096
_MAX_EMPTY_READ_COUNT = 3  # a closed stream stays readable, and gives nothing


class MavlinkConnection:
    """Calls `on_message` from its own thread. `protocol` sends, and drops while disconnected."""

    def __init__(self, address: str, on_message: Callable[[Any], None]) -> None:
        _validate_address(address)
        self.protocol = mavlink.MAVLink(self, 1, COMPONENT_ID)
        self.protocol.robust_parsing = True
        self.error = ""
        """Why the connection is closed."""
        self._address, self._on_message = address, on_message
        self._transport: Any = None
        self._stop_event = threading.Event()

    def run_receive_loop(self) -> None:
        """Receive until `request_stop` is called."""
        while not self._stop_event.is_set():
            try:
                self._transport = mavutil.mavlink_connection(self._address, retries=1)
                self.error = ""
                self._receive_messages()
            except (OSError, ValueError) as error:
                self.error = f"cannot use {self._address}: {error}"
            transport, self._transport = self._transport, None
            if transport:
                transport.close()
            self._stop_event.wait(_REOPEN_DELAY_S)

    def request_stop(self) -> None:
        self._stop_event.set()

    def write(self, data: bytes) -> None:
        """Send `data`. pymavlink calls this by its name, as on a file."""
        # pymavlink's UDP server adds clients on the receiving thread, hence the RuntimeError.
        with suppress(OSError, RuntimeError):
            if transport := self._transport:
                transport.write(data)

    def _receive_messages(self) -> None:
        empty_count = 0
        while not self._stop_event.is_set():
            if self._transport.select(_POLL_PERIOD_S):
                data = self._transport.recv(_READ_SIZE)
                empty_count = 0 if data else empty_count + 1
                if empty_count >= _MAX_EMPTY_READ_COUNT:
                    raise ConnectionError("the peer has closed the connection")
                for message in self.protocol.parse_buffer(data or b"") or ():
                    self._on_message(message)


def _validate_address(address: str) -> None:
    network, serial = _NETWORK_PATTERN.fullmatch(address), _SERIAL_PATTERN.fullmatch(address)
    if not (network and 0 < int(network[1]) <= _MAX_PORT) and not (
        serial and not Path(serial[1]).is_file()
    ):
        raise UavDetectError(
            "parameter 'connection' must be udpin:<host>:<port>, udpout:<host>:<port>, "
            f"tcp:<host>:<port> or <serial device>,<baud>, not '{address}'"
        )
