import os
import signal
import subprocess
import sys

import pytest

import doakit as dk
from doakit.support.atomic import atomic_write, write_text


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    return path


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False)


def test_an_error_leaves_the_earlier_file_and_no_draft(earlier):
    with pytest.raises(KeyboardInterrupt), atomic_write(earlier, "w") as stream:
        stream.write("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_leaves_the_earlier_file(earlier):
    code = """import os, sys; from doakit.support.atomic import atomic_write
with atomic_write(sys.argv[1]) as stream: stream.write(bytes(10**6)); os.kill(os.getpid(), 9)"""
    assert python(code, earlier).returncode == -signal.SIGKILL
    assert earlier.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_running_out_of_room_leaves_the_earlier_file_and_names_it(earlier):
    code = """import resource, sys; from doakit.support.atomic import write_text
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_text(sys.argv[1], "x" * 10**6)"""
    assert f"File too large: '{earlier}'" in python(code, earlier).stderr
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_a_private_mode_are_kept(earlier):
    earlier.chmod(0o600)
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier)
    write_text(link, "later")
    assert (link.is_symlink(), earlier.read_text(), earlier.stat().st_mode & 0o777) == (True, "later", 0o600)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(dk.InputError, match="nowhere does not exist"):
        write_text(tmp_path / "nowhere" / "out.csv", "")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_a_zip_reaches_standard_output_whole(tmp_path):
    code = "import doakit as dk; dk.Dataset([[1, 0], [0, 1]], dk.Array.linear(2, 0.1), 1e9).save('/dev/stdout')"
    with (tmp_path / "a.npz").open("wb") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert dk.read(tmp_path / "a.npz").cov.tolist() == [[[1, 0], [0, 1]]]
