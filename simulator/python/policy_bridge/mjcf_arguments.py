"""The constants of a MuJoCo model that can be set by name, such as `pole.mass`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy

from policy_bridge.spaces import Refusal

AFFINE = int(mujoco.mjtBias.mjBIAS_AFFINE)
OF_JOINTS = ("damping", "frictionloss", "armature")


@dataclass
class Constant:
    nominal: float
    # Each is a field of the model, an index into it, and what a value of one puts there.
    places: list[tuple[str, Any, Any]]
    must_be_positive: bool = False
    may_be_negative: bool = False

    def check(self, name: str, value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            raise Refusal(f"`{name}` must be a number, and is {value!r}")
        if self.must_be_positive and value <= 0:
            raise Refusal(f"`{name}` must be positive, and is {value}")
        if value < 0 and not self.may_be_negative:
            raise Refusal(f"`{name}` must not be negative, and is {value}")

    def write(self, batch: Any, copy: int, value: float) -> None:
        for field, index, unit in self.places:
            batch.expand(field)[copy][index] = value * unit


def constants(model: Any) -> dict[str, Constant]:
    """Only what has a name in the model has one here."""
    found = dict(of_bodies(model)) | dict(of_joints(model)) | dict(of_actuators(model))
    for geom in map(model.geom, range(model.ngeom)):
        if geom.name and (geom.contype[0] or geom.conaffinity[0]):
            places = [("geom_friction", (geom.id, 0), 1.0)]
            found[f"{geom.name}.friction"] = Constant(geom.friction[0], places)
    if gravity := float(numpy.linalg.norm(model.opt.gravity)):
        down = model.opt.gravity / gravity
        found["gravity"] = Constant(gravity, [("opt.gravity", ..., down)])
    return found


def of_bodies(model: Any) -> Iterator[tuple[str, Constant]]:
    for body in map(model.body, range(1, model.nbody)):
        if body.name and (mass := body.mass[0]) > 0:
            # The body keeps its shape, so its inertia goes with its mass.
            inertia = ("body_inertia", body.id, body.inertia / mass)
            places = [("body_mass", body.id, 1.0), inertia]
            yield f"{body.name}.mass", Constant(mass, places, must_be_positive=True)


def of_joints(model: Any) -> Iterator[tuple[str, Constant]]:
    for joint in map(model.joint, range(model.njnt)):
        if not joint.name:
            continue
        dofs = numpy.flatnonzero(model.dof_jntid == joint.id)
        for kind in OF_JOINTS:
            nominal = getattr(model, f"dof_{kind}")[dofs[0]]
            yield (
                f"{joint.name}.{kind}",
                Constant(nominal, [(f"dof_{kind}", dofs, 1.0)]),
            )
        places = [("jnt_stiffness", joint.id, 1.0)]
        yield f"{joint.name}.stiffness", Constant(joint.stiffness[0], places)


def of_actuators(model: Any) -> Iterator[tuple[str, Constant]]:
    for index in range(model.nactuator):
        if not (name := model.actuator(index).name):
            continue
        gain, bias = model.actuator_gainprm[index, 0], model.actuator_biasprm[index]
        places: list[Any] = [("actuator_gainprm", (index, 0), 1.0)]
        # A servo's gain multiplies the position or the velocity that is fed back, too.
        if model.actuator_biastype[index] == AFFINE:
            fed_back = [part for part in (1, 2) if gain and bias[part] == -gain][:1]
            places += [("actuator_biasprm", (index, part), -1.0) for part in fed_back]
            if fed_back == [1]:
                damping = [("actuator_biasprm", (index, 2), -1.0)]
                yield f"{name}.kv", Constant(abs(bias[2]), damping)
        yield f"{name}.gain", Constant(gain, places, may_be_negative=True)
        output = model.actuator_outadr[index]
        gear = model.actuator_gear[output]
        if largest := gear[abs(gear).argmax()]:
            places = [("actuator_gear", output, gear / largest)]
            yield f"{name}.gear", Constant(largest, places, may_be_negative=True)
