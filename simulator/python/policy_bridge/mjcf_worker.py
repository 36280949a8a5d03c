"""Answers the requests for a MuJoCo model. Its copies are the simulations of one `Batch`.

Each starts from a seed of its own, so that a run resumes exactly, as with any single environment.
"""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy
from mujoco.batch import Batch

from policy_bridge import protocol
from policy_bridge.arguments import described
from policy_bridge.info import BatchTallies
from policy_bridge.mjcf_arguments import constants
from policy_bridge.mjcf_fields import (
    State,
    actuator_fields,
    check_names_differ,
    load_model,
    sensor_fields,
)
from policy_bridge.mjcf_task import Simulation, TaskFile
from policy_bridge.protocol import REQUEST, STEP, SUCCESS, with_length
from policy_bridge.rendering import image_reply
from policy_bridge.spaces import Refusal

STAGE = mujoco.mjtStage
# MuJoCo answers these by resetting the simulation, which would pass for a step.
UNSTABLE = slice(
    int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1
)
IMAGE_SIZE = (360, 480)
# A persistent batch keeps an MjData for each copy, so a step reuses the kinematics that the sensors needed.
# The results are the same, but in a larger batch the extra memory costs more time than that saves.
MAX_PERSISTENT_COPIES = 64


class MjcfWorker:
    def __init__(self, model: str, task: str, arguments: dict[str, Any]) -> None:
        # Otherwise MuJoCo would write a log file into the user's folder.
        mujoco.set_mju_user_warning(lambda _: None)
        self.model = load_model(model)
        self.task = TaskFile(task, self.model.opt.timestep)
        self.constants = constants(self.model)
        self.state = State(self.model) if arguments.pop("privileged", True) else None
        self.fields = list(sensor_fields(self.model))
        self.fields += self.state.fields() if self.state else []
        self.nominal = {name: own.nominal for name, own in self.constants.items()}
        # A task's parameter with the name of a constant follows that constant.
        self.nominal = self.task.defaults | self.nominal
        # TOML reads a key such as `rod.mass` as a table within a table.
        for name, own in list(arguments.items()):
            if isinstance(own, dict):
                del arguments[name]
                arguments |= {f"{name}.{key}": value for key, value in own.items()}
        self.given = self.checked(arguments)
        # An accelerometer needs every stage of the new state, and an encoder only the first ones.
        self.stage = max(int(STAGE.mjSTAGE_VEL), *self.model.sensor_needstage.tolist())
        self.renderer: Any = None
        self.count = 0

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for name, value in arguments.items():
            if name not in self.nominal:
                near = difflib.get_close_matches(name, self.nominal, 1)
                few = difflib.get_close_matches(name, self.nominal, 12, cutoff=0)
                hint = (
                    f"did you mean `{near[0]}`?"
                    if near
                    else f"the nearest are {', '.join(few)}"
                )
                raise Refusal(f"it has no argument `{name}`; {hint}")
            if not isinstance(value, (int, float)):
                raise Refusal(f"`{name}` must be a number, and is {value!r}")
            if name in self.constants:
                self.constants[name].check(name, value)
        return arguments

    def make(self, count: int) -> None:
        if count == self.count:
            return
        self.count = count
        sleeps = self.model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        is_persistent = count <= MAX_PERSISTENT_COPIES or sleeps or self.model.nplugin
        # There is a worker for each core, so each needs only one thread.
        self.batch = Batch(self.model, count, 1, bool(is_persistent))
        self.sim = Simulation(self.batch)
        self.qpos, self.qvel, self.ctrl, self.sensors = map(
            self.batch.bind, ("qpos", "qvel", "ctrl", "sensordata")
        )
        self.steps = numpy.zeros(count, int)
        self.values = {
            name: numpy.full(count, float(self.nominal[name]))
            for name in self.task.defaults
        }
        self.arguments: list[dict[str, Any]] = [{} for _ in range(count)]
        self.tallies = BatchTallies(count)
        flags = [(name, "?") for name in ("terminated", "truncated", "has_info")]
        self.rows = numpy.zeros(
            count,
            [("reward", "f8"), *flags, ("observation", "f4", (len(self.fields),))],
        )
        # MuJoCo fills only the fields that have been read, so this step shows it those of the task.
        for copy in range(count):
            self.reset(copy, copy, {})
        self.step(slice(0, count), numpy.zeros_like(self.ctrl))

    def describe(self) -> str:
        # A mistake in the task shows now, and with more than one copy, as shapes then differ.
        self.make(3)
        values = self.nominal | self.given
        return json.dumps(
            {
                "period": self.task.period,
                "observations": check_names_differ(self.fields),
                "actions": check_names_differ(list(actuator_fields(self.model))),
                "arguments": [
                    described(name, float(value), False)
                    | {
                        "is_of_reward": name not in self.constants
                        and self.task.shapes_only_the_reward(name)
                    }
                    for name, value in values.items()
                ],
                "is_masked": False,
                "frames": 1,
                "input_maps": [],
                "action_maps": [],
                "wants_normalizer": False,
            }
        )

    def set_arguments(self, copy: int, drawn: dict[str, Any]) -> None:
        arguments = self.given | self.checked(drawn)
        if arguments == self.arguments[copy]:
            return
        for name in self.arguments[copy] | arguments:
            value = arguments.get(name, self.nominal[name])
            if name in self.values:
                self.values[name][copy] = value
            if name in self.constants:
                self.constants[name].write(self.batch, copy, value)
        self.arguments[copy] = arguments
        self.batch.set_const([copy])

    def reset(self, copy: int, seed: int, drawn: dict[str, Any]) -> bytes:
        self.set_arguments(copy, drawn)
        copies = numpy.array([copy], numpy.int32)
        self.batch.reset(copies, stage=STAGE.mjSTAGE_VEL)
        before = self.batch.state.copy()
        self.task.call(
            "start",
            self.values,
            self.sim,
            copies,
            numpy.random.default_rng(seed),
            copies=copies,
        )
        before[copy] = self.batch.state[copy]
        if before.tobytes() != self.batch.state.tobytes():
            raise Refusal(
                f"start in {self.task.path} changed copies that it was not given: index with [copies]"
            )
        self.batch.forward(copies)
        self.steps[copy] = 0
        self.tallies.take(copy)
        self.rows[copy] = 0
        return self.observe(slice(copy, copy + 1))

    def step(self, copies: slice, actions: Any) -> bytes:
        task, count = self.task, self.count
        self.ctrl[copies] = actions
        ids = None if len(actions) == count else numpy.arange(count)[copies]
        self.batch.step(ids, task.substeps, self.stage)
        if self.batch.warning[copies, UNSTABLE, -1].any():
            raise Refusal(
                "the simulation became unstable: shorten the model's timestep, or add damping or armature"
            )
        self.steps[copies] += 1

        reward, info = task.call("reward", self.values, self.sim), {}
        if isinstance(reward, Mapping):
            info = task.columns(reward, count, "reward", "reward/")
            reward = sum(info.values())
        if (more := task.call("info", self.values, self.sim)) is not None:
            info |= task.columns(more, count, "info", "")
        self.tallies.add_columns(info, copies)
        end = task.call("end", self.values, self.sim)
        rows = self.rows
        rows["reward"] = task.column(reward, count, "reward")
        rows["terminated"] = "end" in task.functions and task.column(end, count, "end")
        rows["truncated"] = self.steps >= task.episode_steps
        rows["has_info"] = bool(info)
        return self.observe(copies)

    def observe(self, copies: slice) -> bytes:
        parts = [self.sensors[copies]]
        if self.state:
            parts += self.state.read(self.qpos[copies], self.qvel[copies])
        numpy.concatenate(parts, axis=1, out=self.rows["observation"][copies])
        return bytes(self.rows[copies].tobytes())

    def render(self, copy: int) -> Any:
        """The model's first camera takes the picture, if it has one."""
        if self.renderer is None:
            rows, columns = IMAGE_SIZE
            visual = self.model.vis.global_
            try:
                self.renderer = mujoco.Renderer(
                    self.model,
                    min(rows, visual.offheight),
                    min(columns, visual.offwidth),
                )
            except Exception as error:  # noqa: BLE001
                raise Refusal(
                    f"MuJoCo cannot draw ({error}). Without a display it needs OSMesa, Debian's libosmesa6"
                ) from None
        data = self.batch.get_data(copy)
        mujoco.mj_forward(self.model, data)
        self.renderer.update_scene(data, 0 if self.model.ncam else -1)
        return self.renderer.render()

    def answer(self, request: bytes) -> bytes:
        kind, first, count, seed, _ = REQUEST.unpack_from(request)
        body = request[REQUEST.size :]
        if kind == STEP:
            actions = numpy.frombuffer(body, numpy.float32).reshape(count, -1)
            return SUCCESS + self.step(slice(first, first + count), actions)
        if kind == protocol.RESET:
            return SUCCESS + self.reset(first, seed, json.loads(body or "{}"))
        if kind == protocol.INFO:
            return SUCCESS + with_length(json.dumps(self.tallies.take(first)))
        if kind == protocol.RENDER:
            return SUCCESS + image_reply(self.render(first))
        if kind == protocol.MAKE:
            self.make(count)
            return SUCCESS
        return SUCCESS + with_length(self.describe())

    def close(self) -> None:
        if self.renderer:
            self.renderer.close()
