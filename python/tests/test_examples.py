"""Runs the examples and the manual's page as a reader would."""

import re
import subprocess
import sys
import zipfile

import nbclient
import nbformat
from conftest import REPOSITORY


def test_the_notebook_goes_from_a_cell_to_an_arduino_library(workshop):
    notebook = nbformat.read(REPOSITORY / "examples/notebook/ball_and_beam.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    lines = [line for cell in cells for line in cell.source.splitlines()]
    assert sum(bool(re.search(r"\b(pt|run)\b", line)) for line in lines) <= 10

    nbclient.execute(notebook, cwd=str(workshop))
    outputs = [output for cell in cells for output in cell.outputs]
    printed = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"gate: passed, return: (.*)", printed)[1]) > 90
    assert "# 100%" in printed
    assert any("image/png" in output.get("data", {}) for output in outputs)
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert any("<iframe" in page and "can flash this" in page for page in pages)
    library = zipfile.ZipFile("beam.zip")
    assert "beam/library.properties" in library.namelist()
    assert b"BEAM_IN_POSITION" in library.read("beam/src/beam.h")


def test_optuna_tunes_and_prunes():
    script = REPOSITORY / "examples/tuning/tune.py"
    done = subprocess.run(
        [sys.executable, script, "8"], capture_output=True, text=True, check=True
    )
    assert "pruned" in done.stderr
    assert float(re.search(r"return (\S+)", done.stdout)[1]) > -400


def test_the_manuals_code_runs(workshop):
    page = (REPOSITORY / "docs/start/python.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert [line.split()[0] for line in done.stdout.splitlines()[::2]] == ["passed"] * 2
    assert (workshop / "lib/pole/src/pole.c").exists()
