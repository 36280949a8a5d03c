"""A quadrotor in two simulators that other people wrote: the `l2f` package, and MuJoCo."""

import copy
import json
from pathlib import Path

import l2f
import mujoco
import numpy as np
from l2f import vector8

STOCK_MASS = 0.0306
INERTIA = [9.416557e-6, 9.644052e-6, 17.45952e-6]
THRUST = [0.00352526, 0.01437313, 0.09223048]
LAG_UP, LAG_DOWN = 0.0554545, 0.249394
# The quick build of `l2f` has only this batch size. All but the first vehicle are ignored.
BATCH = 8
STATE = ("position", "orientation", "linear_velocity", "angular_velocity", "rpm")


class L2f:
    """The package's default vehicle and starts, as `change` edits their parameters."""

    def __init__(self, change):
        self.device, self.rng = l2f.Device(), vector8.VectorRng()
        self.env, self.parameters = (
            vector8.VectorEnvironment(),
            vector8.VectorParameters(),
        )
        self.state = vector8.VectorState()
        vector8.initialize_environment(self.device, self.env)
        vector8.initial_parameters(self.device, self.env, self.parameters)
        own = (self.device, self.env.environments[0])
        values = json.loads(l2f.parameters_to_json(*own, self.parameters.parameters[0]))
        # The JSON has six decimals, which loses most of these.
        values["dynamics"]["J"] = np.diag(INERTIA).tolist()
        values["dynamics"]["rotor_thrust_coefficients"] = [THRUST] * 4
        change(values)
        l2f.parameters_from_json(
            *own, json.dumps(values), self.parameters.parameters[0]
        )
        self.common = (self.device, self.env, self.parameters)

    @classmethod
    def with_mass(cls, mass):
        return cls(lambda values: values["dynamics"].update(mass=mass))

    def reset(self, seed):
        """Draws a start, and returns its parts in the order of `STATE`."""
        vector8.initialize_rng(self.device, self.rng, seed)
        vector8.sample_initial_state(*self.common, self.state, self.rng)
        return [np.array(getattr(self.state.states[0], part)) for part in STATE]

    def place(self, parts):
        for name, part in zip(STATE, parts, strict=True):
            setattr(self.state.states[0], name, part)

    def observe(self):
        rows = np.zeros((BATCH, self.env.OBSERVATION_DIM), np.float32)
        vector8.observe(*self.common, self.state, rows, self.rng)
        return rows[0]

    def step(self, action):
        """Returns the reward, and whether the vehicle has crashed."""
        action = np.array([action] * BATCH, np.float32)
        before = copy.copy(self.state)
        reward, has_crashed = np.zeros(BATCH, np.float32), np.zeros(BATCH, bool)
        vector8.step(*self.common, before, action, self.state, self.rng)
        vector8.reward(*self.common, before, action, self.state, reward, self.rng)
        vector8.terminated(*self.common, self.state, has_crashed, self.rng)
        return float(reward[0]), bool(has_crashed[0])


class Mujoco:
    """It takes its starts from `l2f`, so that both simulators play the same episodes."""

    SUBSTEPS = 5

    def __init__(self, mass):
        spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("crazyflie.xml")))
        spec.body("frame").mass = mass
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.starts = L2f.with_mass(mass)

    def reset(self, seed):
        parts = position, orientation, velocity, rate, self.rotors = self.starts.reset(
            seed
        )
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = np.concatenate([position, orientation])
        self.data.qvel = np.concatenate([velocity, rate])
        return parts

    def observe(self):
        rotation = np.zeros(9)
        mujoco.mju_quat2Mat(rotation, self.data.qpos[3:])
        return np.concatenate([self.data.qpos[:3], rotation, self.data.qvel]).astype(
            np.float32
        )

    def step(self, action):
        target = (np.asarray(action) + 1) / 2
        kept = np.exp(
            -self.model.opt.timestep / np.where(target >= self.rotors, LAG_UP, LAG_DOWN)
        )
        for _ in range(self.SUBSTEPS):
            earlier, self.rotors = self.rotors, target + kept * (self.rotors - target)
            speed = (earlier + self.rotors) / 2
            self.data.ctrl = (THRUST[2] * speed + THRUST[1]) * speed + THRUST[0]
            mujoco.mj_step(self.model, self.data)
