"""`cargo xtask test python_package::` runs these tests, with the package on the path."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def workshop(tmp_path, monkeypatch):
    """Each test has a folder of its own, and a record of trusted code of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path


@pytest.fixture
def models():
    return REPOSITORY / "models"


@pytest.fixture
def command(workshop):
    """Runs `trainer` or `policy` as the scripts that pip installs do."""
    for name in ("trainer", "policy"):
        script = workshop / "bin" / name
        script.parent.mkdir(exist_ok=True)
        script.write_text(
            f"#!{sys.executable}\nimport sys\n"
            f"from policy_toolkit._commands import {name}\nsys.exit({name}())\n"
        )
        script.chmod(0o755)

    def run(line, code=0):
        path = f"{workshop / 'bin'}:{os.environ['PATH']}"
        done = subprocess.run(
            line.split(),
            capture_output=True,
            check=False,
            text=True,
            env={**os.environ, "PATH": path},
        )
        assert done.returncode == code, done.stderr
        return done

    return run
