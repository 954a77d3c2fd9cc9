from types import SimpleNamespace

import pytest
from pymavlink.dialects.v20 import common as mavlink

from testing.mavlink_vehicle import ScriptedVehicle
from uav_detect.autopilot.companion import Companion
from uav_detect.autopilot.connection import COMPONENT_ID
from uav_detect.autopilot.parameters import MavlinkParameters

BOOT_TIME_S = 1000.0  # on the companion's clock


class SimulatedLink:
    """A companion and a vehicle that exchange serialised messages in simulated time."""

    def __init__(self):
        self.time, self.is_connected, self.samples = 0.0, True, []
        self._uplink, self._downlink = bytearray(), bytearray()
        self.vehicle = ScriptedVehicle(
            SimpleNamespace(write=self._downlink.extend), lambda: self.time
        )
        protocol = mavlink.MAVLink(SimpleNamespace(write=self._uplink.extend), 1, COMPONENT_ID)
        parameters = MavlinkParameters(allow_control=True)
        self.companion = Companion(
            protocol, parameters, lambda: round((BOOT_TIME_S + self.time) * 1e9)
        )

    def advance_time(self, duration, advisory=None):
        for _ in range(round(duration * 10)):
            self.time += 0.1
            self.vehicle.send_state()
            self._deliver_messages()
            if advisory:
                self.companion.add_advisory(advisory, self.time)
            self.companion.send_due_messages(self.time)
            self._deliver_messages()

    def _deliver_messages(self):
        for buffer in (self._uplink, self._downlink):
            data, buffer[:] = bytes(buffer) * self.is_connected, b""
            for message in mavlink.MAVLink(None).parse_buffer(data) or ():
                if buffer is self._uplink:
                    self.vehicle.receive_message(message)
                elif sample := self.companion.add_message(message, self.time):
                    self.samples.append(sample)


@pytest.fixture
def link():
    return SimulatedLink()
