"""`quantize` on live models, whose own outputs the gate compares with."""

import gymnasium
import numpy
import policy_toolkit as pt
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

ROWS = numpy.random.default_rng(0).uniform(-1, 1, (400, 3)).astype("f")
# An untrained policy cannot show a return, so only its actions are judged.
BRIEFLY = {"quiet": True, "gate_steps": 800, "weights": "int16"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def network(inputs=3, outputs=2):
    return nn.Sequential(
        nn.Linear(inputs, 16), nn.Tanh(), nn.Dropout(), nn.Linear(16, outputs)
    )


class Module(nn.Module):
    def __init__(self, forward, outputs=2):
        super().__init__()
        self.network, self.function = network(3, outputs), forward

    def forward(self, observation):
        return self.function(self.network(observation), observation)


def test_a_module_that_balances_the_pole_passes_and_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(4, 2, bias=False), nn.Dropout())
    module[0].weight.data = torch.tensor([[0, 0, 0, 0], [0.1, 0.5, 10, 2]])
    for env in ("CartPole-v1", gymnasium.make_vec("CartPole-v1", 64)):
        policy = pt.quantize(module, env=env, quiet=True)
        assert policy.gate == "passed"
        assert pt.evaluate(policy, "CartPole-v1").mean_return > 475
    assert module.training


@pytest.mark.parametrize(
    ("forward", "options"),
    [
        (lambda y, _: y.tanh(), {}),
        (lambda y, _: (y.tanh(), y.sum()), {}),
        (lambda y, _: (y.exp(), y.tanh()), {"output": 1}),
        (lambda y, _: {"std": y.exp(), "action": y.tanh()}, {}),
        (lambda y, _: {"features": y.repeat(1, 2), "action": y.tanh()}, {}),
        (lambda y, _: torch.distributions.Normal(y.tanh(), 1.0), {}),
        (lambda y, _: y, {"head": "tanh", "input_range": [(-1, 1)] * 3}),
    ],
)
def test_the_action_is_found_among_a_modules_results(forward, options):
    module = Module(forward)
    policy = pt.quantize(module, calibration=torch.tensor(ROWS), quiet=True, **options)
    expected = module.eval().network(torch.tensor(ROWS)).tanh().detach().numpy()
    assert policy.gate == "passed"
    assert abs(policy.act(ROWS) - expected).max() < 0.02


def test_choices_doubles_and_scripts():
    chooser = Module(lambda y, _: torch.distributions.Categorical(logits=y), 3).eval()
    # With ReLU, large inputs give logits whose exponentials overflow.
    chooser.network[1] = nn.ReLU()
    policy = pt.quantize(chooser, calibration=ROWS, head="argmax", quiet=True)
    expected = chooser(torch.tensor(ROWS)).logits.argmax(1).numpy()
    assert (policy.act(ROWS) == expected).mean() > 0.98
    for module in (network().double(), torch.jit.script(network())):
        assert pt.quantize(module, calibration=ROWS, quiet=True).gate == "passed"


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(3, 8), nn.Linear(8, 1)

    def forward(self, observation, state):
        features, state = self.cell(observation[None], state)
        return self.head(features[0]).tanh(), state


class Keeping(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRU(3, 8), nn.Linear(8, 1)
        self.register_buffer("state", torch.zeros(1, 1, 8))

    def forward(self, observation):
        features, state = self.cell(observation[None], self.state)
        self.state[:] = state
        return self.head(features[0]).tanh()


def test_a_hidden_state_is_an_argument_or_a_scripts_buffer():
    module, state = Recurrent(), (torch.zeros(1, 1, 8),) * 2
    policy = pt.quantize(
        module, "Pendulum-v1", example=(torch.zeros(1, 3), state), **BRIEFLY
    )
    for row in ROWS[:20]:
        action, state = module(torch.tensor(row[None]), state)
        assert policy.act(row) == pytest.approx(2 * action.item(), abs=0.01)

    script = torch.jit.script(Keeping())
    policy = pt.quantize(script, "Pendulum-v1", **BRIEFLY)
    with torch.no_grad():
        for row in ROWS[:20]:
            action = script(torch.tensor(row[None])).item()
            assert policy.act(row) == pytest.approx(2 * action, abs=0.01)


def test_wrappers_lie_between_the_machine_and_the_module():
    def make():
        env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), 0, 0.5)
        env = gymnasium.wrappers.RescaleObservation(env, -3, 3)
        return gymnasium.wrappers.FrameStackObservation(env, 2)

    module = nn.Sequential(nn.Flatten(), network(6, 1))
    assert pt.quantize(module, make(), **BRIEFLY).report["attempts"][-1]["open_loop"][
        "passed"
    ]


def test_a_module_that_its_export_misses_is_refused():
    # Tracing takes one side of the branch, and the states of the task take both.
    branching = Module(lambda y, x: y if x[0, 2] < 3 else -y, 1)
    with pytest.raises(
        pt.RefusedError, match="does not act as its exported network does"
    ):
        pt.quantize(branching, "Pendulum-v1", force=True, **BRIEFLY)
    for module, cause in [
        (Module(lambda y, _: y + torch.randn(2)), "two results for one input"),
        (Keeping(), "torch.jit.script"),
        (Module(lambda y, _: (y, y.exp())), "Pass `output`"),
        (Recurrent(), "pass `example`"),
    ]:
        with pytest.raises(pt.InputError, match=cause):
            pt.quantize(module, calibration=ROWS)
    with pytest.raises(pt.InputError, match="acts on each row"):
        pt.quantize(network(), calibration=ROWS.reshape(40, 10, 3))


def test_the_gates_refusal_is_an_exception_unless_forced():
    steep = nn.Sequential(nn.Linear(3, 1, bias=False), nn.Tanh())
    steep[0].weight.data = torch.tensor([[3e4, -3e4, 0.5]])
    rows = ROWS * [1, 0, 1] + ROWS[:, :1] * [0, 1, 0]
    with pytest.raises(pt.RefusedError, match="--force"):
        pt.quantize(steep, calibration=rows, quiet=True)
    assert (
        pt.quantize(steep, calibration=rows, quiet=True, force=True).gate == "refused"
    )


def normalized(name="Pendulum-v1"):
    return vec_env.VecNormalize(make_vec_env(name, 2, seed=0))


def agrees(model, policy, raw_env, tolerance=0.05):
    """Plays the model behind its wrappers, and gives the policy what lies beneath them."""
    env, state = model.get_env(), None
    observations, starts = env.reset(), [True] * env.num_envs
    policy.reset()
    for _ in range(8):
        actions, state = model.predict(observations, state, starts, deterministic=True)
        assert policy.act(raw_env()) == pytest.approx(actions, abs=tolerance)
        observations, _, starts, _ = env.step(actions)


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layer = nn.Linear(3, 8)

    def forward(self, observations):
        return self.layer(observations).tanh()


OWN_EXTRACTOR = {"policy_kwargs": {"features_extractor_class": Extractor}}


@pytest.mark.parametrize(
    "make",
    [
        lambda env: sb3.PPO("MlpPolicy", env, n_steps=64),
        lambda env: sb3.SAC("MlpPolicy", env, policy_kwargs={"net_arch": [16]}),
        lambda env: sb3.A2C("MlpPolicy", vec_env.VecFrameStack(env, 3)),
        lambda env: sb3.PPO("MlpPolicy", env, n_steps=64, **OWN_EXTRACTOR),
        lambda env: sb3.TD3("MlpPolicy", env, **OWN_EXTRACTOR),
        lambda env: sb3_contrib.RecurrentPPO(
            "MlpLstmPolicy", env, n_steps=64, policy_kwargs={"lstm_hidden_size": 8}
        ),
    ],
    ids=["ppo", "sac", "stacked", "extractor", "squashed-extractor", "recurrent"],
)
def test_a_live_agent_brings_its_normaliser_and_its_environment(make):
    env = normalized()
    model = make(env).learn(128)
    env.training = False
    agrees(model, pt.quantize(model, **BRIEFLY), env.get_original_obs)


def test_an_agent_is_normalised_once_and_by_its_own_statistics():
    env = normalized()
    model = sb3.PPO("MlpPolicy", env, n_steps=64).learn(128)
    model.policy.action_net.weight.data *= 30
    env.training = False
    unsynced = vec_env.VecNormalize(make_vec_env("Pendulum-v1"), training=False)
    for other in (lambda: env, unsynced):
        agrees(model, pt.quantize(model, other, **BRIEFLY), env.get_original_obs)

    def frozen():
        single = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
        single.obs_rms, single.update_running_mean = env.obs_rms, False
        return single

    with pytest.raises(pt.InputError, match="just the same again"):
        pt.quantize(model, frozen, **BRIEFLY)
    model.env = None
    with pytest.raises(pt.InputError, match="has seen no observations"):
        pt.quantize(model, unsynced, **BRIEFLY)


def test_a_trained_agent_passes_as_its_file_does():
    env = normalized("CartPole-v1")
    model = sb3.PPO("MlpPolicy", env, n_steps=256, seed=0).learn(3000)
    live = pt.quantize(model, "CartPole-v1", quiet=True)
    model.save("agent.zip")
    stored = pt.quantize("agent.zip", "CartPole-v1", normalize=env, quiet=True)
    assert live.gate == "passed"
    assert live.to_bytes() == stored.to_bytes()
    with pytest.raises(pt.InputError, match="normaliser seems to be missing"):
        pt.quantize(sb3.PPO.load("agent.zip"), "CartPole-v1")

    # The file holds the weights, and nothing of a hook.
    model.policy.action_net.register_forward_hook(lambda _, __, logits: -logits)
    with pytest.raises(pt.RefusedError, match="of its choices differ"):
        pt.quantize(model, "CartPole-v1", quiet=True)


class Showing(gymnasium.Env):
    def __init__(self, space):
        self.observation_space, self.action_space = (
            space,
            gymnasium.spaces.Box(-1, 1, (2,)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return (
            self.observation_space.sample(),
            0.0,
            self.np_random.random() < 0.2,
            False,
            {},
        )


@pytest.mark.parametrize("kind", ["MultiInputPolicy", "CnnPolicy"])
def test_dicts_choices_and_stacked_pictures_reach_the_agent_as_it_knows_them(kind):
    spaces = gymnasium.spaces
    members = {
        "b": spaces.Discrete(3),
        "a": spaces.Box(-1, 1, (2,)),
        "c": spaces.MultiDiscrete([2, 3]),
    }
    if kind == "CnnPolicy":
        env = make_vec_env(
            lambda: Showing(spaces.Box(0, 255, (36, 36, 3), numpy.uint8))
        )
        env = vec_env.VecFrameStack(env, 2)
    else:
        env = make_vec_env(lambda: Showing(spaces.Dict(members)))
    model = sb3.PPO(kind, env, n_steps=64)
    model.policy.action_net.weight.data *= 30
    policy = pt.quantize(model, **{**BRIEFLY, "gate_steps": 200}, force=True)
    assert policy.report["attempts"][-1]["open_loop"]["error_p99"] < 0.02
