"""The examples, run as their comments say."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

needs_a_shell = pytest.mark.skipif(os.name != "posix", reason="needs sh")


def mean_errors_deg(program, example, folder):
    """From the table that each example ends with."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [program, EXAMPLES / example], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = done.stdout.rpartition("method ")[2].splitlines()[1:]
    return {row.split()[0]: float(row.split()[2]) for row in rows}


@needs_a_shell
def test_kraken_recordings_and_a_sheet(tmp_path):
    error_deg = mean_errors_deg("sh", "kraken.sh", tmp_path)
    assert error_deg["here.doa"] < error_deg["music"] / 2
    assert (tmp_path / "bearings.csv").read_text().count(",ok,") == 12


@needs_a_shell
def test_a_bluetooth_array_in_a_new_room(tmp_path):
    error_deg = mean_errors_deg("sh", "bluetooth.sh", tmp_path)
    assert error_deg["hall.doa"] < 0.7 * min(error_deg["music"], error_deg["office.doa"])
    assert (tmp_path / "bearings.csv").read_text().count(",ok,") == 20


def test_an_estimator_of_ones_own_on_matlab_files(tmp_path):
    error_deg = mean_errors_deg(sys.executable, "matlab.py", tmp_path)
    assert error_deg["music"] < error_deg["mine"] < 1
    assert "mine" in (tmp_path / "report.html").read_text(encoding="utf-8")
