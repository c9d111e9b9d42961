"""The docs against the product."""

import re
from pathlib import Path

import pytest
import typer

import doakit as dk
from doakit.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_every_link_has_a_target():
    def anchors(page):
        return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("(?m)^#+ (.*)", page)]

    for path, page in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page):
            target = (path.parent / name).resolve() if name else path
            assert target.exists(), (path, name)
            assert not anchor or anchor in anchors(PAGES[target]), (path, name, anchor)


def test_every_option_and_public_name_is_documented():
    commands = typer.main.get_command(app).commands.values()
    options = {name for command in commands for option in command.params for name in option.opts if name[:2] == "--"}
    assert options - set(re.findall(r"--[\w-]+", "".join(PAGES.values()))) == {"--output"}  # the docs write -o
    assert set(dk.__all__) <= set(re.findall(r"\w+", PAGES[ROOT / "docs/api.md"]))


@pytest.mark.parametrize("name", ["README.md", "docs/api.md"])
def test_the_first_python_example_runs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"(?s)```python\n(.*?)```", PAGES[ROOT / name])[0], {})
    assert "['ok']" in capsys.readouterr().out
