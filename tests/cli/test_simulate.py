from pathlib import Path

import pytest

import doakit as dk
from doakit.core.dataset_file import load_dataset

SCENES = Path(__file__).parents[2] / "examples" / "scenes"
ARRAY = '[array]\nshape = "kraken"\nradius_m = 0.2\n'


def test_the_example_scenes_have_the_papers_sizes():
    assert dk.Scene.load(SCENES / "cae-dann-paper.toml").rows == 180_000
    assert dk.Scene.load(SCENES / "tree-paper.toml").rows * 19 == 3_693_600


def test_a_file_and_a_folder_hold_the_same_rows(doakit, tmp_path):
    doakit("simulate", SCENES / "two-sources.toml", "-o", tmp_path / "one.npz")
    doakit("simulate", SCENES / "two-sources.toml", "-o", tmp_path / "many", "--shards")
    one, many = load_dataset(tmp_path / "one.npz"), load_dataset(tmp_path / "many")
    assert one.azimuth_deg.shape == (200, 2)
    assert (one.extras["iq"] == many.extras["iq"]).all()
    refusal = doakit("simulate", SCENES / "two-sources.toml", "-o", tmp_path / "many", "--shards", code=2)
    assert "name a new folder" in refusal.err


@pytest.mark.parametrize(
    ("top", "source", "cause"),
    [
        ("", "azimuth = 3", "source.0.azimuth: unknown key"),
        ("", "azimuth_deg = {from = 0, to = 9}", "{start, stop, step}"),
        ("", "azimuth_deg = [[1, 2]]", "give a number"),
        ("", "azimuth_deg = {low = 330, high = 30}", "low is above high"),
        ("", "azimuth_deg = {start = 0, stop = 360, step = 1e-9}", "1,000,000"),
        ("", "azimuth_deg = {start = 0, stop = 360, step = 0}", "check start, stop and step"),
        ("", "azimuth_deg = nan", "not within"),
        ("", "azimuth_deg = 0\nelevation_deg = [0, 91]", "91 is not within ±90"),
        ("placements = 100_000_000", "azimuth_deg = 0", "--shards"),
        ("placements = 100_000\nrepeats = 100_000", "azimuth_deg = 0", "over the limit of 1,000,000,000"),
        ("samples = true\nsnapshots = 100_000_000", "azimuth_deg = 0", "lower snapshots"),
    ],
)
def test_a_bad_scene_is_refused_by_name(doakit, tmp_path, top, source, cause):
    scene, output = tmp_path / "scene.toml", tmp_path / "out.npz"
    scene.write_text(f'frequency_hz = "433MHz"\n{top}\n{ARRAY}[[source]]\n{source}\n')
    output.write_text("earlier")
    message = doakit("simulate", scene, "-o", output, code=2).err
    assert str(scene) in message
    assert cause in message
    assert output.read_text() == "earlier"
