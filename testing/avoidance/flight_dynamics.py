"""JSBSim's F450 quadcopter and J-3 Cub, each with a simple autopilot that follows a velocity.

The frame is x north, y west and z up, in SI units.
"""

import math

import jsbsim
import numpy as np
from scipy.spatial.transform import Rotation

from testing.avoidance.encounters import FIXED_WING

_FOOT_M, _GRAVITY_M_S2 = 0.3048, 9.81
_CONTROL_PERIOD_S = 0.02
_SETTLING_TIME_S = 15.0
_TERRAIN_HEIGHT_M = -500.0
_MULTIROTOR_DRAG_PER_M = 0.007  # acceleration over squared speed
_MIN_CLIMB_SPEED_M_S = 19.0  # the Cub stalls at about 16 m/s


class FlightModel:
    """It starts in steady flight to the north, at `speed` and `height`."""

    def __init__(self, vehicle, speed, height):
        jsbsim.set_logger(jsbsim.DefaultLogger(jsbsim.LogLevel.FATAL))
        jsbsim.FGJSBBase().debug_lvl = 0
        self._vehicle, self._integral = vehicle, 0.0
        self._model = model = jsbsim.FGFDMExec(None)
        model.load_model("J3Cub" if vehicle is FIXED_WING else "F450")
        self._step_count = 2 if vehicle is FIXED_WING else 5
        model.set_dt(_CONTROL_PERIOD_S / self._step_count)
        model["ic/terrain-elevation-ft"], model["ic/h-sl-ft"] = (
            _TERRAIN_HEIGHT_M / _FOOT_M,
            height / _FOOT_M,
        )
        model["ic/u-fps"] = speed / _FOOT_M
        model.run_ic()
        model["propulsion/set-running"] = -1
        if vehicle is not FIXED_WING:
            model["fcs/ScasEngage"] = 1
        self.position = np.zeros(3)
        self.fly_velocity((speed, 0, 0), _SETTLING_TIME_S)
        self.position = np.array([0, 0, height])

    @property
    def velocity(self):
        north, east, down = (
            self._model[f"velocities/v-{axis}-fps"] for axis in ("north", "east", "down")
        )
        return np.array([north, -east, -down]) * _FOOT_M

    @property
    def attitude(self):
        """The rotation from the body (x forward, y left, z up)."""
        yaw, pitch, roll = (
            self._model[f"attitude/{angle}-rad"] for angle in ("psi", "theta", "phi")
        )
        return Rotation.from_euler("ZYX", [-yaw, -pitch, roll])

    @property
    def angular_velocity(self):
        return np.array([self._model[f"velocities/{axis}-rad_sec"] for axis in "pqr"]) * (1, -1, -1)

    def fly_velocity(self, command, duration, wind=(0, 0, 0)):
        model = self._model
        for axis, speed in zip(("north", "east", "down"), wind, strict=True):
            model[f"atmosphere/gust-{axis}-fps"] = speed / _FOOT_M
        for _ in range(round(duration / _CONTROL_PERIOD_S)):
            velocity = self.velocity
            control = (
                self._control_fixed_wing
                if self._vehicle is FIXED_WING
                else self._control_multirotor
            )
            for name, value in zip(
                ("aileron", "elevator", "rudder", "throttle"),
                control(command, velocity),
                strict=True,
            ):
                model[f"fcs/{name}-cmd-norm"] = min(max(value, -(name != "throttle")), 1)
            for _ in range(self._step_count):
                model.run()
            self.position = self.position + velocity * _CONTROL_PERIOD_S

    def _control_multirotor(self, command, velocity):
        model, error = self._model, command - velocity
        demand = complex(error[0], -error[1])
        demand /= max(abs(demand) / self._vehicle.max_acceleration, 1)
        demand += (
            _MULTIROTOR_DRAG_PER_M * complex(velocity[0], -velocity[1]) * math.hypot(*velocity[:2])
        )
        self._integral += 0.1 * error[2] * _CONTROL_PERIOD_S
        return (
            5 * (math.atan(demand.imag / _GRAVITY_M_S2) - model["attitude/phi-rad"]),
            5 * (-math.atan(demand.real / _GRAVITY_M_S2) - model["attitude/theta-rad"]),
            -2 * math.remainder(model["attitude/psi-rad"], math.tau),
            0.45 + 0.1 * error[2] + self._integral,
        )

    def _control_fixed_wing(self, command, velocity):
        model, speed = self._model, math.hypot(*velocity[:2])
        turn = -np.angle(complex(*command[:2]) / complex(*velocity[:2]))
        limit = self._vehicle.max_acceleration
        bank = math.atan(min(max(0.6 * speed * turn, -limit), limit) / _GRAVITY_M_S2)
        speed_error = math.hypot(*command[:2]) - speed
        climb_error = min(command[2], speed - _MIN_CLIMB_SPEED_M_S) - velocity[2]
        self._integral += 0.03 * climb_error * _CONTROL_PERIOD_S
        pitch = (command[2] + climb_error) / speed
        return (
            2 * (bank - model["attitude/phi-rad"]) - 0.4 * model["velocities/p-rad_sec"],
            -2.5 * (pitch - model["attitude/theta-rad"])
            + 0.6 * model["velocities/thetadot-rad_sec"]
            - 3 * self._integral,
            -3 * model["aero/beta-rad"],
            0.5 + 0.3 * speed_error + 0.2 * command[2],
        )
