"""Has Optuna choose PPO's settings for a small network, and prune the trials that lag.

Usage: python tune.py [TRIALS]
"""

import sys
import tempfile
from typing import Any

import optuna
import policy_toolkit as pt

ENV = "Pendulum-v1"
FIXED: dict[str, Any] = {"steps": 200_000, "hidden": [16, 16], "quiet": True}
REPORT_EVERY = 20_480


def objective(trial: optuna.Trial) -> float:
    settings: dict[str, Any] = {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 2e-2, log=True),
        "gamma": trial.suggest_float("gamma", 0.85, 0.995),
        "epochs": trial.suggest_int("epochs", 2, 16),
    }

    def report(progress: pt.Progress) -> None:
        if progress.mean_return is not None and progress.steps % REPORT_EVERY == 0:
            trial.report(progress.mean_return, progress.steps)
            if trial.should_prune():
                raise optuna.TrialPruned

    with tempfile.TemporaryDirectory() as folder:
        return pt.train(
            ENV, out=folder, callback=report, **FIXED, **settings
        ).mean_return


def main(trials: int) -> None:
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    # Settings that diverge, or that the gate refuses, are just bad trials.
    study.optimize(objective, trials, catch=(pt.DivergedError, pt.RefusedError))

    # The best trial's score is flattered by the choice, so new seeds train and judge again.
    run = pt.train(ENV, seed=2, **FIXED, **study.best_params)
    score = pt.evaluate(run.policy, seed=1_000_000)
    print(f"{study.best_params} return {score.mean_return:.1f} in {run.path}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
