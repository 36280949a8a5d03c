"""Plays the overcooked-ai package, whose rules are the new ones.

FOLDER games LAYOUT...   a game on each, with all that both cooks earn and observe
FOLDER speed LAYOUT      its steps a second under random actions

FOLDER is the virtual environment that holds the package.
"""

import json
import random
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np

PACKAGES = next(Path(sys.argv[1]).glob("lib/*/site-packages"))
STEPS = 400
MISSTEP_CHANCE = 0.05


def load():
    sys.path.append(str(PACKAGES))
    # It registers itself with a Gym, and spells infinity as NumPy did then.
    sys.modules["gym.envs.registration"] = Mock()
    np.Inf = np.inf
    from overcooked_ai_py.mdp import actions, overcooked_mdp
    from overcooked_ai_py.planning import planners

    return actions.Action, overcooked_mdp.OvercookedGridworld, planners.MotionPlanner


Action, Gridworld, MotionPlanner = load()


def errand(mdp, planner, state, player, rng):
    """The actions that take a cook to some tile that suits what it holds, and use it."""
    held = player.held_object and player.held_object.name
    pots = mdp.get_pot_states(state)
    if pots["3_items"]:
        tiles = {None: "P", "soup": "S"}.get(held, "X")
    elif pots["cooking"] or pots["ready"]:
        tiles = {None: "D", "soup": "S", "dish": "P"}.get(held, "PX")
    else:
        tiles = {None: "OOOOTTTX", "soup": "SSX", "dish": "X"}.get(held, "PPPPPX")
    targets = mdp.terrain_pos_dict[rng.choice(tiles)]
    goals = [
        goal for target in targets for goal in planner.motion_goals_for_pos[target]
    ]
    here = player.pos_and_or
    goals = [
        goal for goal in goals if planner.is_valid_motion_start_goal_pair(here, goal)
    ]
    return (
        list(planner.get_plan(here, rng.choice(goals))[0]) if goals else [Action.STAY]
    )


def game(name):
    mdp, rng = Gridworld.from_layout_name(name), random.Random(0)
    planner = MotionPlanner(mdp, counter_goals=mdp.get_counter_locations())
    state, errands, steps = mdp.get_standard_start_state(), [[], []], []
    for _ in range(STEPS):
        for seat, player in enumerate(state.players):
            if rng.random() < MISSTEP_CHANCE:
                errands[seat] = [rng.choice(Action.ALL_ACTIONS)]
            errands[seat] = errands[seat] or errand(mdp, planner, state, player, rng)
        actions = tuple(errand.pop(0) for errand in errands)
        state, earned = mdp.get_state_transition(state, actions)
        # Of two counters that are equally near, it takes the one that was filled first, which no
        # state records. We take the first in reading order.
        state.objects = dict(
            sorted(state.objects.items(), key=lambda entry: entry[0][::-1])
        )
        features = mdp.featurize_state(state, Mock(motion_planner=planner))
        steps.append(
            {
                "actions": [Action.ACTION_TO_INDEX[action] for action in actions],
                "score": sum(earned["sparse_reward_by_agent"]),
                "shaped": earned["shaped_reward_by_agent"],
                "features": np.ravel(features).tolist(),
                "grid": np.ravel(mdp.lossless_state_encoding(state, STEPS)).tolist(),
            }
        )
    return {
        "file": f"{PACKAGES}/overcooked_ai_py/data/layouts/{name}.layout",
        "steps": steps,
    }


def speed(name, games=10):
    mdp, start = Gridworld.from_layout_name(name), time.perf_counter()
    for _ in range(games):
        state = mdp.get_standard_start_state()
        for _ in range(STEPS):
            state, _ = mdp.get_state_transition(
                state, random.choices(Action.ALL_ACTIONS, k=2)
            )
    return games * STEPS / (time.perf_counter() - start)


command, *names = sys.argv[2:]
print(
    json.dumps(speed(*names) if command == "speed" else [game(name) for name in names])
)
