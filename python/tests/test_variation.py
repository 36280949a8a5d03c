"""Randomisation, privileged groups, info and stress tests, from Python."""

import sys
from pathlib import Path

import policy_toolkit as pt
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv

sys.path.insert(0, str(Path(__file__).parents[2] / "tests/python"))
from varied import Scales, Slider

BRIEFLY = {"steps": 2048, "gate_steps": 300, "force": True, "quiet": True}


def test_a_class_is_randomised_and_stressed(tmp_path):
    ranges = {"mass": (2.0, 3.0), "action_delay": (0, 2)}
    run = pt.train(Scales, randomize=ranges, out=tmp_path / "run", **BRIEFLY)
    score = pt.evaluate(run.policy, Scales, quiet=True)
    assert score.info["terms/weight"]["mean"] == pytest.approx(25, abs=1)
    assert score.success_rate == 1

    found = pt.stress(run.policy, Scales, vary={"mass": (1.0, 3.0)}, episodes=5)
    low, high = found.result["alone"][0]["kept"]
    assert 0.95 * 2.5 <= low < 2.5 and high == 3
    assert "is kept" in str(found) and found.svg.startswith("<svg")


def test_an_environment_that_is_already_made_has_only_conditions(tmp_path):
    with pytest.raises(pt.Error, match="pass its class or a function"):
        pt.train(Scales(), randomize={"mass": (1, 2)}, out=tmp_path / "no", **BRIEFLY)
    pt.train(Scales(), randomize={"action_gain": (1, 2)}, out=tmp_path / "a", **BRIEFLY)


@pytest.mark.parametrize("mode", [*AutoresetMode, "stable_baselines"])
def test_each_kind_of_batch_reports_the_info_of_whole_episodes(mode, tmp_path):
    copies = [lambda: Scales(mass=2.0)] * 4
    is_gymnasiums = isinstance(mode, AutoresetMode)
    batch = (
        SyncVectorEnv(copies, autoreset_mode=mode)
        if is_gymnasiums
        else DummyVecEnv(copies)
    )
    run = pt.train(batch, out=tmp_path / "run", **BRIEFLY)
    info = run.result["info"]
    assert info["=formula"] == {"sum": 15, "mean": 3, "last": 5}
    assert info["terms/weight"]["sum"] == 100 and run.result["success_rate"] == 1
    assert "ignored_at_reset" not in info
    rows = (run.path / "info.csv").read_text().splitlines()
    assert {row.split(",", 3)[3] for row in rows if "=formula" in row} == {
        "15.0,3.0,5.0"
    }


def test_a_batchs_critic_group_stays_out_of_the_policy(tmp_path):
    run = pt.train(SyncVectorEnv([Slider] * 4), out=tmp_path / "run", **BRIEFLY)
    assert run.policy.act([0.5]).shape == (1,)
