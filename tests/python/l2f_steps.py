"""Plays recorded steps again in the `l2f` package, each from the state that we started it in.

Usage: l2f_steps.py ID STEPS.json
A step is an observation, which ends with the rotors, and an action. It prints what each gives.
"""

import json
import sys
from pathlib import Path

import numpy as np
from flyers import L2f
from scipy.spatial.transform import Rotation


def as_the_zoo_hovers(values):
    values["integration"]["dt"] = 0.02
    values["dynamics"].update(
        mass=0.025,
        rotor_thrust_coefficients=[[0, 0, 0.1302]] * 4,
        rotor_time_constants_rising=[0.072] * 4,
        rotor_time_constants_falling=[0.072] * 4,
    )
    # The package's own weights are shifted by one field, so every one is set.
    reward = values["mdp"]["reward"]
    reward.update({name: 0.0 for name in reward if name != "non_negative"})
    reward.update(
        scale=0.1,
        constant=1.1,
        position=10,
        orientation=2.5,
        linear_velocity=1,
        action=2,
    )
    values["mdp"]["termination"]["linear_velocity_threshold"] = 10


def play(simulator, observation, action):
    orientation = Rotation.from_matrix(np.reshape(observation[3:12], (3, 3))).as_quat(
        scalar_first=True
    )
    rotors = (np.array(observation[-4:]) + 1) / 2
    simulator.place(
        [observation[:3], orientation, observation[12:15], observation[15:18], rotors]
    )
    reward, has_crashed = simulator.step(action)
    return {
        "motion": simulator.observe()[:18].tolist(),
        "rotors": (2 * simulator.state.states[0].rpm - 1).tolist(),
        "reward": reward,
        "has_crashed": has_crashed,
    }


if __name__ == "__main__":
    simulator = L2f(
        as_the_zoo_hovers if sys.argv[1] == "Quadrotor-v0" else lambda _: None
    )
    steps = json.loads(Path(sys.argv[2]).read_text())
    print(json.dumps([play(simulator, *step) for step in steps]))
