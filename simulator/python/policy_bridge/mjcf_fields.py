"""A MuJoCo model's sensors, actuators and state as named fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy

from policy_bridge.spaces import Refusal, finite, fraction_bits

HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
UNITS = {
    "accelerometer": "m/s^2",
    "ballangvel": "rad/s",
    "clock": "s",
    "force": "N",
    "frameangacc": "rad/s^2",
    "frameangvel": "rad/s",
    "framelinacc": "m/s^2",
    "framelinvel": "m/s",
    "framepos": "m",
    "gyro": "rad/s",
    "rangefinder": "m",
    "torque": "N m",
    "touch": "N",
    "velocimeter": "m/s",
}
UNBOUNDED = (-numpy.inf, numpy.inf)
AXES = {3: "xyz", 4: "wxyz"}


def load_model(path: str) -> Any:
    try:
        model = mujoco.MjModel.from_xml_path(path)
    except ValueError as error:
        raise Refusal(f"cannot read the model {path}: {str(error).strip()}") from None
    for count, kind in [(model.nsensor, "sensor"), (model.nu, "actuator")]:
        if not count:
            raise Refusal(f"the model {path} has no <{kind}>, and a policy needs one")
    return model


def field(name: str, unit: str, bounds: Any = UNBOUNDED) -> dict[str, Any]:
    low, high = map(finite, bounds)
    bits = fraction_bits(low, high)
    return {"name": name, "unit": unit, "low": low, "high": high, "fitting_bits": bits}


def numbered(name: str, count: int) -> list[str]:
    if count == 1:
        return [name]
    return [f"{name}_{part}" for part in AXES.get(count, range(count))]


def sensor_fields(model: Any) -> Iterator[dict[str, Any]]:
    for index in range(model.nsensor):
        sensor = model.sensor(index)
        kind = mujoco.mjtSensor(sensor.type[0]).name.removeprefix("mjSENS_").lower()
        unit = UNITS.get(kind, "")
        if re.fullmatch("joint(pos|vel)", kind):
            unit = "rad" if model.jnt_type[sensor.objid[0]] == HINGE else "m"
            unit += "/s" if kind == "jointvel" else ""
        for name in numbered(sensor.name or f"{kind}_{index}", int(sensor.dim[0])):
            yield field(name, unit)


def actuator_fields(model: Any) -> Iterator[dict[str, Any]]:
    for index in range(model.nactuator):
        first, count = model.actuator_ctrladr[index], model.actuator_ctrlnum[index]
        names = numbered(model.actuator(index).name or f"actuator_{index}", int(count))
        for control, name in enumerate(names, first):
            is_limited = model.actuator_ctrllimited[control]
            yield field(
                name, "", model.actuator_ctrlrange[control] if is_limited else UNBOUNDED
            )


class State:
    """The exact positions and velocities, which only a critic is shown."""

    def __init__(self, model: Any) -> None:
        # A hinge without limits may make any number of turns.
        is_endless = (model.jnt_type == HINGE) & ~model.jnt_limited.astype(bool)
        self.angles = model.jnt_qposadr[is_endless]
        self.names = [
            *(f"qpos_{index}" for index in range(model.nq)),
            *(f"qvel_{index}" for index in range(model.nv)),
            *(
                f"{kind}_qpos_{index}"
                for kind in ("sin", "cos")
                for index in self.angles
            ),
        ]

    def fields(self) -> list[dict[str, Any]]:
        return [field(name, "") | {"is_privileged": True} for name in self.names]

    def read(self, qpos: Any, qvel: Any) -> list[Any]:
        angles = qpos.take(self.angles, axis=1)
        return [qpos, qvel, numpy.sin(angles), numpy.cos(angles)]


def check_names_differ(fields: list[dict[str, Any]]) -> list[dict[str, Any]]:
    names = [own["name"] for own in fields]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Refusal(f"two of the model's fields are named `{twice[0]}`: rename one")
    return fields
