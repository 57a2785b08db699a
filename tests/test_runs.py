import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SMALL, board_steps, command, outcome, train_small, write_small

import mahrl
from mahrl.core.seeds import episode_seeds
from mahrl.system import files


def test_the_headline_config_learns_its_task():
    summary = mahrl.train("rover_2uav", ["workers=0"], quiet=True).summary
    assert summary["status"] == "finished"
    assert summary["frames"] <= 10**6
    assert summary["test"]["episodes"] == 1000
    assert summary["test"]["success"] >= 0.98


def test_ccea_learns_a_loosely_coupled_task():
    run = train_small("method.id=ccea", "method.episodes=16", "budget.generations=150")
    assert run.summary["test"]["return"] > run.metrics[0]["test/return"] + 0.25


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_workers_change_nothing(small_run, workers):
    assert outcome(train_small(f"workers={workers}")) == outcome(small_run)


@pytest.mark.parametrize(
    "override",
    [
        "seed=2",
        "method.evals=2",
        "method.network.layer_norm=true",
        "method.rematches=0.5",
        "method.population_per=team",
        "method.selection.anchors=2",
        "method.selection.tournament=1",
        *(f"method.skills.{key}=0.1" for key in ("noise", "gamma", "tau", "reward_scale")),
        *(f"method.skills.{key}=0.1" for key in ("actor_rate", "critic_rate")),
        *(
            f"method.skills.{key}=0.1"
            for key in ("target_noise", "target_noise_clip", "saturation_penalty")
        ),
        *(f"method.skills.{key}=3" for key in ("actor_every", "recorded_episodes")),
    ],
)
def test_a_key_changes_what_is_learned(small_run, override):
    assert train_small(override).summary["digest"] != small_run.summary["digest"]


def test_the_discount_ranks_teams_whose_returns_are_equal():
    runs = [train_small("method.episodes=1", f"method.gamma={gamma}") for gamma in (0.9, 1)]
    assert runs[0].summary["digest"] != runs[1].summary["digest"]


def test_each_fitness_rule_gives_its_own_run():
    rules = ("max", "mean", "min")
    runs = [train_small("method.evals=3", f"method.fitness={rule}") for rule in rules]
    assert len({run.summary["digest"] for run in runs}) == 3


def test_tests_never_influence_the_run(small_run):
    other = train_small("test.every=1", "test.episodes=7", "test.domain.radius=0")
    assert other.summary["test"]["return"] == 0 < small_run.summary["test"]["return"]
    for name in ("digest", "frames", "validation"):
        assert other.summary[name] == small_run.summary[name]


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["method.id=ccea", "method.selection={anchors: 2, extinction: 0.5}"],
        ["method.id=random"],
    ],
)
def test_a_run_continued_past_its_budget_equals_an_unbroken_one(overrides):
    broken = train_small(*overrides, "budget.generations=1")
    for generations in (4, 4, 6, 8):
        mahrl.resume(broken.path, [f"budget.generations={generations}"], quiet=True)
    unbroken = train_small(*overrides)
    assert outcome(broken) == outcome(unbroken)
    steps = board_steps(broken)
    assert steps["train/return"] == board_steps(unbroken)["train/return"]
    assert all(each == sorted(set(each)) for each in steps.values())


def test_the_dashboard_has_every_promised_figure(small_run):
    promised = """fitness_max/uav_0 fitness_mean/uav_1 fitness_min/uav_1 diversity/uav_0
        validation/return test/success skill_q/go_to_A skill_loss/go_to_uav skill_return/go_to_A
        skill_use/uav_1/go_away_from_A speed/frames_per_second seconds/rollout seconds/update
        memory/main_mb replay/fill"""
    steps = board_steps(small_run)
    assert set(promised.split()) <= set(steps)
    assert (steps["test/return"][0], steps["test/return"][-1]) == (0, small_run.summary["frames"])
    assert len(steps["test/return"]) > 3


def test_frames_count_training_and_validation_and_never_exceed_the_budget():
    run = train_small("budget.generations=7")
    spent = sum(
        row.get("train/length", 0) * 12 * 64 + row.get("validation/length", 0) * 20
        for row in run.metrics
    )
    assert run.summary["frames"] == round(spent)
    assert 47_500 <= train_small("budget={generations: null, frames: 5e4}").summary["frames"] <= 5e4


def test_the_score_and_seconds_budgets_end_a_run():
    run = train_small("budget={generations: 999, score: 0.3}", "validation.every=1")
    scores = [row["validation/return"] for row in run.metrics[1:]]
    assert max(scores[:-1], default=0) < 0.3 <= scores[-1]
    assert train_small("budget={generations: null, seconds: 0.3}").summary["seconds"] >= 0.3


def test_the_kept_team_is_the_best_on_validation_and_the_later_on_a_tie():
    run = train_small("validation={episodes: 2, every: 1}", "budget.generations=20")
    best = max((row["validation/return"], row["frames"]) for row in run.metrics[1:])
    assert (run.summary["validation"]["return"], mahrl.load(run.path).frames) == best


def test_a_loaded_team_plays_the_final_test_exactly(small_run):
    shutil.copytree(small_run.path, "moved")
    team, env, returns = mahrl.load("moved"), mahrl.make("rover", **SMALL["domain"]), []
    for seed in episode_seeds(1, "test", 0, 30).tolist():
        observations, infos = env.reset(seed=seed)
        team.reset()
        returns.append(0)
        while env.agents:
            observations, rewards, _, _, infos = env.step(team.act(observations, infos))
            returns[-1] += rewards["uav_0"]
    assert np.mean(returns) == pytest.approx(small_run.summary["test"]["return"])
    assert mahrl.evaluate("moved") == small_run.summary["test"]


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ({"uav0": []}, "did you mean"),
        ({"uav_0": [1]}, "shape"),
        ({"uav_1": [np.nan] * 8}, "finite"),
    ],
)
def test_a_team_refuses_bad_observations(small_run, observations, message):
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.load(small_run.path).act(observations)


def test_eval_takes_other_teams_seeds_and_worlds(small_run):
    path, first = small_run.path, small_run.metrics[0]
    assert mahrl.evaluate(path, at=0, episodes=10)["return"] == first["test/return"]
    assert mahrl.load(path, at="last").frames == small_run.summary["frames"]
    assert mahrl.evaluate(path, seed=9) != small_run.summary["test"]
    assert mahrl.evaluate(path, ["domain.radius=99"])["length"] == 1
    assert mahrl.evaluate(path, ["workers=1"]) == small_run.summary["test"]
    for override, message in [
        ("domain.sensor.sectors=8", "could not act"),
        ("method.hidden=[3]", "method.hidden: cannot change"),
    ]:
        with pytest.raises(mahrl.InputError, match=message):
            mahrl.evaluate(path, [override])


def test_init_from_starts_with_what_another_run_learned(small_run):
    origin = f"init_from={small_run.path}"
    run = train_small(origin, "budget.generations=1", "seed=5", "domain.radius=1")
    inherited, last = mahrl.load(run.path, at=0), mahrl.load(small_run.path, at="last")
    np.testing.assert_equal(inherited.parameters, last.parameters)
    for override, message in [("method.population=9", "shape"), ("method.id=ccea", "method")]:
        with pytest.raises(mahrl.InputError, match=f"init_from: .*{message}"):
            train_small(origin, override, out="never")
    assert not Path("never").exists()


def test_a_runs_config_is_enough_to_run_it_again(small_run):
    assert outcome(mahrl.train(small_run.config_file, quiet=True)) == outcome(small_run)


def test_a_run_is_never_overwritten_nor_resumed_under_other_settings(small_run):
    shutil.copytree(small_run.path, "copy")
    before = {file: file.read_bytes() for file in Path("copy").rglob("*.*")}
    with pytest.raises(mahrl.InputError, match="already holds a run"):
        train_small(out="copy")
    with pytest.raises(mahrl.InputError, match=r"method\.skills\.tau: cannot change"):
        mahrl.resume("copy", ["method.skills.tau=0.5"])
    assert before == {file: file.read_bytes() for file in Path("copy").rglob("*.*")}

    config = Path("copy/config.yaml")
    config.write_text(config.read_text().replace("seed: 1", "seed: 2"))
    with pytest.raises(mahrl.InputError, match="seed: cannot change"):
        mahrl.resume("copy")


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-1] + b"\x55"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(small_run, damage, caplog):
    run = train_small("budget.generations=5", "checkpoint.generations=2")
    run.checkpoint_file.write_bytes(damage(run.checkpoint_file.read_bytes()))
    mahrl.resume(run.path, ["budget.generations=8"], quiet=True)
    assert "Using the checkpoint before it" in caplog.text
    assert outcome(run) == outcome(small_run)


def test_a_file_from_a_later_release_is_named_as_such(monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(files.FORMAT_VERSIONS, "team", 99)
        files.write_state(Path("team"), "team", {})
    with pytest.raises(mahrl.InputError, match="version 99; upgrade"):
        files.read_state(Path("team"), "team")


def test_training_works_off_the_main_thread_and_restores_torchs_threads(small_run):
    torch.set_num_threads(2)
    thread = threading.Thread(target=lambda: train_small(out="threaded"))
    thread.start()
    thread.join()
    assert outcome(mahrl.Run("threaded")) == outcome(small_run)
    assert torch.get_num_threads() == 2


def test_a_script_needs_no_main_guard_and_loading_imports_no_domain_or_torch(small_run):
    Path("script.py").write_text(f"import mahrl\nmahrl.train({SMALL!r}, ['workers=2'], 'out')")
    subprocess.run([sys.executable, "script.py"], check=True, capture_output=True)
    assert outcome(mahrl.Run("out")) == outcome(small_run)

    code = "import sys, mahrl; mahrl.load('out').act({'uav_0': [0] * 8}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "mahrl.domains.rover", "pettingzoo"} & set(modules)


def test_the_commands_print_plain_lines_or_only_json(small_run):
    status, out, _ = command("run", write_small(), "budget.generations=2")
    [folder] = map(str, Path("runs").iterdir())
    assert status == 0
    assert "tensorboard --logdir runs\n" in out
    assert "\x1b" not in out
    status, out, _ = command("resume", folder, "--json", "budget.generations=8")
    assert (status, json.loads(out)["digest"]) == (0, small_run.summary["digest"])
    assert json.loads(command("eval", folder, "--json")[1]) == small_run.summary["test"]
    assert {"rover", "hierarchical", "rover_2uav"} <= set(command("list")[1].split())


def test_bad_input_exits_2_with_one_line_and_no_heavy_imports():
    report = "import atexit; atexit.register(lambda: print({'torch', 'numba'} & set(sys.modules)))"
    status, out, err = command("run", "rover_2uav", "sed=1", prelude=report)
    assert (status, out) == (2, "set()\n")
    assert err == "error: override: sed: unknown key; did you mean 'seed'?\n"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_without_a_card_is_refused():
    with pytest.raises(mahrl.InputError, match="no CUDA device"):
        train_small("device=cuda")
    assert not Path("runs").exists()


SCHEDULED = {
    "workers": 0,
    "domain": {"id": "toys:Pair"},
    "method": {"id": "dqn", "warmup": 0, "steps": 10, "epsilon": {"frames": None, "floor": 0}},
    "budget": {"generations": 2},
}


@pytest.mark.parametrize(
    ("at_first", "later", "epsilons", "remark"),
    [
        ([], [], [0.5, 0, 0.25, 0], "Schedules now run over 4 generations, not 2 generations"),
        (["horizon.generations=2"], [], [0.5, 0, 0, 0], "Schedules still end at 2 generations"),
        (["horizon.generations=2"], ["horizon.generations=8"], [0.5, 0, 0.625, 0.5], "over 8"),
    ],
)
def test_schedules_stretch_to_a_new_budget(at_first, later, epsilons, remark, capsys):
    run = mahrl.train(SCHEDULED, at_first, quiet=True)
    with pytest.raises(mahrl.InputError, match="needs `frames`, or a budget"):
        mahrl.resume(run.path, ["budget={generations: null, seconds: 9}", "horizon.generations=~"])
    mahrl.resume(run.path, ["budget.generations=4", *later])
    seen = [row["exploration/epsilon"] for row in run.metrics if "exploration/epsilon" in row]
    assert seen == epsilons
    assert remark in capsys.readouterr().out


@pytest.mark.parametrize("budget", ["generations=7", "frames=20000"])
def test_a_budget_below_what_is_spent_is_refused(small_run, budget):
    shutil.copytree(small_run.path, "copy")
    with pytest.raises(mahrl.InputError, match=r"is below the [\d,]+ that the run has spent"):
        mahrl.resume("copy", [f"budget.{budget}"])
    assert Path("copy/config.yaml").read_text() == small_run.config_file.read_text()
