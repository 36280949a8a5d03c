"""What goes wrong in a user's code comes back as its cause, and loses no checkpoint."""

import os
import signal
import threading

import checkpoints
import gymnasium
import numpy
import policy_toolkit as pt
import pytest
import simulators

SETTINGS = {"quiet": True, "rollout_steps": 16, "checkpoint_seconds": 0, "force": True}
SETTINGS |= {"hidden": [8], "gate_steps": 400, "steps": 2000, "evaluate_every": 1e9}
SETTINGS |= {"envs": simulators.COPIES}


@pytest.fixture(autouse=True)
def hear_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def explode(result):
    raise ZeroDivisionError("the motor burnt out")


def with_first(change):
    def changed(result):
        first = result[0]
        if hasattr(first, "batch_size"):
            first["policy"] = change(first["policy"])
            return result
        return change(first), *result[1:]

    return changed


FAULTS = {
    "exception": (explode, "(?s)Traceback.*in explode.*the motor burnt out"),
    "nan": (
        with_first(lambda values: values * numpy.nan),
        "observed NaN as `observation_0`",
    ),
    "shape": (
        with_first(lambda values: values[..., :1]),
        "observation.* has the shape",
    ),
    "reward": (
        lambda result: (result[0], result[1] * numpy.nan, *result[2:]),
        "NaN or infinite reward",
    ),
}
ENVS = {
    "single": simulators.Single,
    "gymnasium": simulators.Batch,
    "sb3": simulators.stable_baselines,
    "rsl_rl": simulators.rsl_rl,
}


def failing(make, fault, is_broken):
    def broken():
        env = make()
        step = env.step
        env.step = lambda action: fault(step(action)) if is_broken else step(action)
        return env

    return broken


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", ENVS)
def test_a_fault_gives_its_cause_and_the_run_resumes(kind, fault):
    is_broken = []
    change, cause = FAULTS[fault]
    make = failing(ENVS[kind], change, is_broken)

    def sabotage(progress):
        if progress.steps == 640:
            is_broken.append(True)

    with pytest.raises(pt.EnvError, match=cause) as raised:
        pt.train(make, out="run", callback=sabotage, **SETTINGS)
    assert isinstance(raised.value.__cause__, ZeroDivisionError) == (
        fault == "exception"
    )
    assert checkpoints.steps_of("run") == 640
    is_broken.clear()
    assert pt.train(make, resume="run", **SETTINGS).steps == 2000


BROKEN = """
import simulators, numpy
class Broken(simulators.Batch):
    steps = 0
    def step(self, actions):
        self.steps += 1
        observations, *rest = super().step(actions)
        if self.steps > 80:
            {}
        return observations, *rest
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("observations[3, 1] = numpy.inf", "observed inf as `observation_1`"),
        ("observations = observations.T", "the shape (2, 8), and 8 copies need (8, 2)"),
        ("rest[0] = rest[0][:1]", "its reward has the shape (1,)"),
    ],
)
def test_a_fault_in_a_workers_batch_does_too(
    fault, cause, command, workshop, monkeypatch
):
    (workshop / "broken.py").write_text(BROKEN.format(fault))
    path = f"{os.environ['PYTHONPATH']}:{os.path.dirname(__file__)}"
    monkeypatch.setenv("PYTHONPATH", path)
    flags = "--out run --rollout-steps 16 --checkpoint-seconds 0"
    assert cause in command(f"trainer --env gym:broken.py:Broken {flags}", 1).stderr
    assert checkpoints.steps_of("run") == 640


@pytest.mark.parametrize("kind", ["native", "single", "gymnasium"])
def test_ctrl_c_leaves_a_checkpoint_of_the_update_that_it_fell_in(kind):
    make, seen = "CartPole-v1", []
    if kind != "native":

        def interrupt(result):
            if len(seen) == 3:
                seen.append(None)
                signal.raise_signal(signal.SIGINT)
            return result

        make = failing(ENVS[kind], interrupt, True)

    def watch(progress):
        seen.append(progress.steps)
        if kind == "native" and len(seen) == 4:
            signal.raise_signal(signal.SIGINT)

    settings = {**SETTINGS, "checkpoint_seconds": 1e6}
    with pytest.raises(
        KeyboardInterrupt, match="at step 512; continue with --resume run"
    ):
        pt.train(make, out="run", callback=watch, **settings)
    assert checkpoints.steps_of("run") == 512
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    resumed = pt.train(make, resume="run", **settings)
    if kind != "gymnasium":
        assert resumed.policy.to_bytes() == pt.train(make, **settings).policy.to_bytes()


def test_ctrl_c_stops_an_evaluation(models):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        pt.evaluate(models / "LunarLander-v2.policy", episodes=10_000_000)


def test_ctrl_c_stops_a_batch_in_the_middle_of_its_episodes(models):
    steps = []

    def interrupt(result):
        steps.append(None)
        if len(steps) == 20:
            signal.raise_signal(signal.SIGINT)
        return result

    make = failing(lambda: gymnasium.make_vec("CartPole-v1", 4), interrupt, True)
    with pytest.raises(KeyboardInterrupt):
        pt.evaluate(models / "CartPole-v1.policy", make)
    assert len(steps) == 20


def test_a_callbacks_exception_is_raised_once_a_checkpoint_is_stored():
    def prune(progress):
        if progress.steps == 256:
            raise LookupError("pruned")

    with pytest.raises(LookupError, match="pruned"):
        pt.train("CartPole-v1", out="run", callback=prune, rollout_steps=16, quiet=True)
    assert checkpoints.steps_of("run") == 256


def test_a_panic_becomes_an_ordinary_exception():
    with pytest.raises(pt.Error, match="fault of its own: planted"):
        pt._native.Work(None).plant_panic()


def test_errors_have_their_classes_and_the_commands_messages(command, models):
    lander = models / "LunarLander-v2.policy"
    for call, kind, line in [
        (lambda: pt.train("Lander"), pt.EnvError, "trainer --env Lander"),
        (lambda: pt.load("absent"), pt.FileError, "policy inspect absent"),
        (
            lambda: pt.train("CartPole-v1", gamma=2),
            pt.InputError,
            "trainer --env CartPole-v1 --gamma 2",
        ),
        (
            lambda: pt.train("CartPole-v1", max_flash="1K"),
            pt.BudgetError,
            "trainer --env CartPole-v1 --max-flash 1K",
        ),
        (
            lambda: pt.evaluate(lander, on="serial:absent"),
            pt.DeviceError,
            f"policy eval {lander} --on serial:absent",
        ),
    ]:
        with pytest.raises(kind) as raised:
            call()
        assert command(line, 1).stderr.endswith(f": {raised.value}\n")

    for call, cause in [
        (
            lambda: pt.train("CartPole-v1", learnin_rate=1),
            "did you mean `learning_rate`",
        ),
        (lambda: pt.train("CartPole-v1", steps="many"), "invalid value 'many'"),
        (lambda: pt.train("CartPole-v1", tb="yes"), "`tb` must be true or false"),
        (lambda: pt.train(), "no environment is named"),
        (lambda: pt.train(3), "`env` is a int"),
        (lambda: pt.train("Pendulum-v1", env_arg={"g": print}), "not a Python literal"),
        (lambda: pt.evaluate(lander, episodes=0), "invalid value '0'"),
        (lambda: pt.quantize(3), "`model` is a int"),
    ]:
        with pytest.raises(pt.InputError, match=cause):
            call()
