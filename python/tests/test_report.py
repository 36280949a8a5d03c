"""Tests the reports that a notebook shows."""

import html
import re

import gymnasium
import policy_toolkit as pt
from conftest import REPOSITORY


def shown(thing):
    page = html.unescape(re.search(r'srcdoc="([^"]*)"', thing._repr_html_())[1])
    return without_spans(page)


def without_spans(page):
    return re.sub("</?span>", "", page)


def test_a_run_shows_its_report_and_any_later_stress_test(workshop):
    def make(render_mode=None):
        return gymnasium.make("CartPole-v1", render_mode=render_mode)

    run = pt.train(make, steps=20_000, force=True, out='a"<b>')
    page = shown(run)
    assert page == without_spans((run.path / "report.html").read_text())
    assert "pt.stress(policy, env)" in page and "<b>/" not in page
    pt.stress(run.policy, make, vary={"action_delay": (0, 2)}, episodes=5)
    assert "Kept alone" in shown(run)


def test_a_quantized_policy_shows_its_report_and_saves_it(workshop):
    policy = pt.quantize(REPOSITORY / "models/LunarLander-v2.onnx", "LunarLander-v2")
    assert "You can flash this" in shown(policy)
    assert "policy.export_source" in shown(policy)
    pt.stress(policy, vary={"action_delay": (0, 2)}, episodes=5)
    policy.save("lander.policy")
    page = without_spans((workshop / "lander.report.html").read_text())
    assert "Kept alone" in page and "policy export lander.policy" in page
    assert pt.load("lander.policy")._repr_html_() is None
    assert policy.float_policy._repr_html_() is None

    pt.load(REPOSITORY / "models/CartPole-v1.policy").save("lander.policy")
    assert not (workshop / "lander.report.html").exists()
