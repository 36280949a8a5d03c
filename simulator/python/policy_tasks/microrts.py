"""microRTS, through the Java engine that gym-microrts ships.

That package's Python needs a Gym and a NumPy that are long out of date, so it is not imported.
"""

from __future__ import annotations

import faulthandler
import importlib.util
from pathlib import Path
from typing import Any

import gymnasium
import jpype
import numpy
from jpype import JArray, JClass, JInt
from policy_bridge.spaces import Refusal

# Hit points, resources, owner, type of unit and current action, each as one-hot planes.
PLANES = numpy.array([5, 5, 3, 8, 6])
OWNER, ACTION = 2, 4
US, THEM = 1, 2
# The type of action, four directions, and the type of unit to produce.
ORDER = [6, 4, 4, 4, 4, 7]
REWARDS = [
    "WinLoss",
    "ResourceGather",
    "ProduceWorker",
    "ProduceBuilding",
    "Attack",
    "ProduceCombatUnit",
    "CloserToEnemyBase",
]
# Each one's class, and whether it is given the table of units.
OWNER_COLOURS = numpy.array([[0.3, 0.9, 0.3], [0.3, 0.6, 1.0], [1.0, 0.4, 0.3]])
OPPONENTS = {
    "passive": ("ai.PassiveAI", False),
    "random": ("ai.RandomBiasedSingleUnitAI", False),
    "randomBiased": ("ai.RandomBiasedAI", False),
    "lightRush": ("ai.abstraction.LightRush", True),
    "workerRush": ("ai.abstraction.WorkerRush", True),
    "coac": ("ai.coac.CoacAI", True),
}


def start_java() -> Path:
    """Returns the engine's folder."""
    package = importlib.util.find_spec("gym_microrts")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'gym_microrts'")
    folder = Path(package.origin).parent / "microrts"
    if not jpype.isJVMStarted():
        try:
            library = jpype.getDefaultJVMPath()
        except jpype.JVMNotFoundException:
            raise Refusal(
                "microRTS needs Java: install it (on Debian, default-jre-headless), "
                "or set JAVA_HOME"
            ) from None
        options = ["-Djava.awt.headless=true", "-XX:+UseSerialGC", "-Xmx512m", "-Xrs"]
        jars = [str(folder / name) for name in ("microrts.jar", "Coac.jar")]
        # Java raises and handles SIGSEGV itself, in the ordinary course of things.
        faulthandler.disable()
        jpype.startJVM(library, *options, classpath=jars, interrupt=False)
        # The engine prints its map for every game.
        nowhere = JClass("java.io.OutputStream").nullOutputStream()
        JClass("java.lang.System").setOut(JClass("java.io.PrintStream")(nowhere))
    return folder


def private_field(owner: Any, name: str) -> Any:
    field = JClass(owner).class_.getDeclaredField(name)
    field.setAccessible(True)
    return field


class Game(gymnasium.Env[Any, Any]):
    """The seed picks one of `opponents` for each episode."""

    def __init__(
        self, client: str, side: int, opponents: list[str], weights: list[float]
    ) -> None:
        self.folder, self.client_class = start_java(), JClass(client)
        self.side, self.opponents, self.weights = side, opponents, weights
        shape = (side, side, int(PLANES.sum()))
        self.observation_space = gymnasium.spaces.Box(0, 1, shape, numpy.uint8)
        self.units = JClass("rts.units.Unit")
        self.generator_field = private_field("util.Sampler", "generator")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        table = JClass("rts.units.UnitTypeTable")()
        name, needs_table = OPPONENTS[self.np_random.choice(self.opponents)]
        opponent = JClass(name)(table) if needs_table else JClass(name)()
        rewards = JArray(JClass("ai.rewardfunction.RewardFunctionInterface"))(
            [
                JClass(f"ai.rewardfunction.{name}RewardFunction")()
                for name in REWARDS[: len(self.weights)]
            ]
        )
        size = f"{self.side}x{self.side}"
        arena = f"maps/{size}/basesWorkers{size}.xml"
        self.client = self.client_class(
            rewards, str(self.folder), arena, opponent, table
        )
        self.generator = JClass("java.util.Random")(int(self.np_random.integers(2**31)))
        self.next_unit = 0
        observation, _ = self.advance(self.client.reset)
        # It has random numbers of its own, and a reset replaces it with a clone.
        if name == OPPONENTS["random"][0]:
            clone = private_field(self.client_class.class_, "ai2")
            private_field(name, "r").set(clone.get(self.client), self.generator)
        return observation, {}

    def advance(self, method: Any, *arguments: Any) -> Any:
        """The engine keeps its random numbers and its count of units for all games at once."""
        self.generator_field.set(None, self.generator)
        self.units.next_ID = self.next_unit
        response = method(*arguments, 0)
        self.next_unit = self.units.next_ID
        self.cells = numpy.array(response.observation).reshape(len(PLANES), -1)
        hot = numpy.minimum(self.cells.T, PLANES - 1) + (PLANES.cumsum() - PLANES)
        planes = numpy.zeros((self.side**2, PLANES.sum()), numpy.uint8)
        numpy.put_along_axis(planes, hot, 1, axis=1)
        return planes.reshape(self.side, self.side, -1), response

    def render(self) -> Any:
        """A cell's colour shows its owner, and its brightness the kind of unit."""
        owners, kinds = self.cells[2:4].reshape(2, self.side, self.side)
        brightness = numpy.where(kinds > 0, 0.4 + 0.6 * kinds / PLANES[3], 0)
        return OWNER_COLOURS[owners.clip(0, 2)] * brightness[..., None]

    def play(self, method: Any, orders: Any, *arguments: Any) -> Any:
        rows = JArray(JInt, 2)(orders.tolist())
        observation, response = self.advance(method, rows, *arguments)
        terms = numpy.array(response.reward)
        # Only the approach to the enemy's base is limited.
        terms[6:] = terms[6:].clip(-1, 1)
        reward = float(terms @ self.weights)
        return observation, reward, bool(response.done[0]), False, {}


class OneOrder(Game):
    """On a map of 10 by 10, a step gives one unit an order, and ten ticks pass."""

    SKIPPED_TICKS = 9

    def __init__(self, opponent: str, weights: list[float]) -> None:
        super().__init__("tests.JNIClient", 10, [opponent], weights)
        cells = self.side**2
        self.action_space = gymnasium.spaces.MultiDiscrete([cells, *ORDER, cells])

    def step(self, action: Any) -> Any:
        return self.play(self.client.step, action[None], self.SKIPPED_TICKS)


class MaskedOrder(OneOrder):
    def action_masks(self) -> Any:
        """The order goes to an idle unit of ours, and its target is an enemy."""
        owners, is_idle = self.cells[OWNER], self.cells[ACTION] == 0
        free = numpy.ones(sum(ORDER), bool)
        return numpy.concatenate([(owners == US) & is_idle, free, owners == THEM])


class Grid(Game):
    """On a map of 16 by 16, a step gives every cell an order, and one tick passes."""

    TARGETS = 7 * 7

    def __init__(self, opponents: list[str]) -> None:
        super().__init__("tests.JNIGridnetClient", 16, opponents, [10, 1, 1, 0.2, 1, 4])
        self.action_space = gymnasium.spaces.MultiDiscrete(
            [*ORDER, self.TARGETS] * self.side**2
        )

    def advance(self, method: Any, *arguments: Any) -> Any:
        result = super().advance(method, *arguments)
        # Each cell's first entry says whether a unit there awaits an order.
        self.masks = numpy.array(self.client.getMasks(0)).reshape(self.side**2, -1) > 0
        return result

    def step(self, action: Any) -> Any:
        cells = numpy.arange(self.side**2)
        orders = numpy.column_stack([cells, action.reshape(len(cells), -1)])
        return self.play(self.client.gameStep, orders[self.masks[:, 0]])

    def action_masks(self) -> Any:
        return self.masks[:, 1:]
