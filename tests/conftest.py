import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("doakit", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("doakit")


@pytest.fixture(scope="session")
def data_folder():
    """The measured and ray-traced datasets, which are not part of this repository."""
    if "DOAKIT_DATA" not in os.environ:
        pytest.skip("set DOAKIT_DATA to the folder of measured and ray-traced datasets")
    return Path(os.environ["DOAKIT_DATA"])


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def doakit(capsys):
    """Run the command line in this process: `doakit("info", path)`. It must end with `code`."""
    from doakit.cli.app import main

    def run(*words, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        outcome = Outcome(ended.value.code or 0, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
