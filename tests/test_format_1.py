"""Folders that the release of format 1 wrote open, score alike and resume."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from format_1.write import ROVER, RUNS

import mahrl
from mahrl.config import yaml_text
from mahrl.demos.store import Demonstrations

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _folders():
    with tarfile.open(Path(__file__).with_name("format_1") / "folders.tar.xz") as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_scores_alike_and_resumes(name):
    run = mahrl.Run(f"runs/{name}")
    before = run.summary
    scores = mahrl.evaluate(run.path, trust=True)
    assert {key: scores[key] for key in before["test"]} == pytest.approx(before["test"])
    assert mahrl.load(run.path, at=0, trust=True).play == "greedy"
    assert bool(run.populations) == ("population" in RUNS[name][1])

    same = mahrl.resume(run.path, trust=True, quiet=True).summary
    assert (same["digest"], same["test"]["return"]) == (before["digest"], scores["return"])
    after = mahrl.resume(run.path, ["budget.generations=6"], trust=True, quiet=True).summary
    assert (after["status"], after["generations"], after["play"]) == ("finished", 6, "greedy")
    assert (after["digest"] == before["digest"]) == (name == "random")
    assert "sides" not in after


def test_a_run_keeps_the_settings_that_it_was_made_with():
    for name in ("ppo", "mappo", "own_skill"):
        mahrl.resume(f"runs/{name}", trust=True, quiet=True)
    ppo, mappo, skilled = (
        yaml_text.read(Path(f"runs/{name}/config.yaml")) for name in ("ppo", "mappo", "own_skill")
    )
    assert ppo["domain"]["kwargs"] == {"sides": 3, "doubled": "no"}
    assert (ppo["method"]["entropy"], ppo["method"]["byte_range"]) == (0, 255)
    assert ppo["method"]["normalise_observations"] is ppo["method"]["normalise_rewards"] is False
    assert mappo["method"]["normalise_observations"] == "elementwise"
    assert mappo["method"]["normalise_rewards"] == "returns"
    assert (mappo["domain"]["sides"], mappo["play"]) == ("one", "greedy")
    assert skilled["method"]["skills"]["opaque"]


@pytest.mark.parametrize("name", ["hierarchical", "ppo", "a3c", "d4pg", "merl"])
def test_its_config_trains_what_it_trained(name):
    run = mahrl.Run(f"runs/{name}")
    again = mahrl.train(run.config_file, trust=True, quiet=True)
    before, after = (each.read_checkpoint()["loop"]["learned"] for each in (run, again))
    for part, arrays in before.items():
        for key, array in arrays.items():
            np.testing.assert_allclose(after[part][key], array, rtol=1e-2, atol=1e-3)


def test_teams_act_and_export_and_models_predict():
    team = mahrl.load("runs/hierarchical")
    keys = {key: value for key, value in ROVER.items() if key != "id"}
    env = mahrl.make("rover", **keys)
    observations, infos = env.reset(seed=1)
    assert team.act(observations, infos).keys() == observations.keys()
    mahrl.export("runs/sac", "sac.onnx")
    assert Path("sac.onnx").stat().st_size
    following, _ = mahrl.Run("runs/sac").forward_model().predict("agent_0", [1, 0, 0], [0])
    assert following.shape == (3,)


def test_demonstrations_open_and_teach():
    assert len(Demonstrations("demos").picked(None)) == 2
    domain, method = RUNS["clone"]
    config = {"domain": domain, "method": method, "budget": {"generations": 1}}
    assert mahrl.train(config, quiet=True).summary["status"] == "finished"


def test_a_study_reports_and_goes_on_under_its_own_defaults():
    with Path("study/results.csv").open() as file:
        before = [float(row["return"]) for row in csv.DictReader(file)]
    mahrl.report("study")
    for _ in range(2):
        rows = mahrl.ablate("study.yaml", "study", jobs=1, quiet=True).results
        assert [row["status"] for row in rows] == ["finished"] * 4
    assert [row["return"] for row in rows] == pytest.approx(before)
    assert json.loads(Path("study/study.json").read_text())["first_version"] == 1
    assert yaml_text.read(Path("study/runs/mappo/seed_2/config.yaml"))["method"]["entropy"] == 0
