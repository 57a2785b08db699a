import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from pettingzoo.test import parallel_api_test
from support import ROOT, command, configure, outcome, start_command, wait_for

import mahrl
from mahrl.core.context import Clock
from mahrl.plans import Segments
from mahrl.policies.baselines import RandomPolicy
from mahrl.rollout.lockstep import roll_out

TINY = {
    "workers": 0,
    "method": {"id": "a2c", "envs": 2, "steps": 4, "hidden": [4]},
    "budget": {"generations": 3},
    "validation": {"episodes": 1},
    "test": {"episodes": 2, "interval_episodes": 1},
}
FACTORY = """\
import gymnasium
from beside import NAME
__import__("os").write(1, b"loading")
open("imported", "w").close()
def make(steps=20):
    return gymnasium.make(NAME, max_episode_steps=steps)
"""


def train(domain, *overrides, out=None, **keys):
    return mahrl.train(TINY | {"domain": {"id": domain, **keys}}, overrides, out, quiet=True)


@pytest.fixture
def lab():
    """A config and its plugin file, in another folder than the working one."""
    Path("lab").mkdir()
    Path("lab/beside.py").write_text("NAME = 'CartPole-v1'")
    Path("lab/mine.py").write_text(FACTORY)
    Path("lab/config.yaml").write_text(json.dumps(TINY | {"domain": {"id": "mine.py:make"}}))
    return "lab/config.yaml"


@pytest.mark.parametrize(
    ("domain", "keys", "length"),
    [
        ("gymnasium:Pendulum-v1", {"g": 5, "max_episode_steps": 7}, 7),
        ("Gymnasium:pendulum-v1", {}, 200),
        ("pettingzoo:mpe/simple_spread-v4", {"N": 2, "max_cycles": 6}, 6),
        ("pettingzoo:mpe/simple_speaker_listener_v4", {"max_episode_steps": 3}, 3),
        ("toys:turn_based", {}, 3),
        (f"{ROOT}/tests/toys.py:Constant", {"length": 9}, 9),
    ],
)
def test_every_form_of_id_trains_and_takes_its_keys(domain, keys, length):
    assert train(domain, **keys).summary["test"]["length"] == length
    env = mahrl.make(domain, **keys)
    assert set(env.reset(seed=0)[0]) == set(env.possible_agents)


def test_a_gymnasium_env_is_a_parallel_env_with_one_agent():
    env = mahrl.make("gymnasium:CartPole-v1")
    parallel_api_test(env)
    assert env.possible_agents == ["agent_0"]


@pytest.mark.parametrize(
    ("domain", "keys", "message"),
    [
        ("gymnasium:Cartpol-v1", {}, "domain.id: Gymnasium has no .* did you mean 'CartPole-v1'"),
        ("gymnasium:Pendulum-v1", {"gee": 1}, "domain.gee: unknown key"),
        ("pettingzoo:mpe/simple_sprad-v4", {}, "did you mean 'mpe/simple_spread-v4'"),
        ("toys:Constant", {"lenght": 1}, "domain.lenght: unknown key; did you mean 'length'"),
        ("toys:Constant", {"actions": "none"}, "could not be opened: KeyError"),
        ("toys:Constnt", {}, "did you mean 'Constant'"),
        ("nothing.py:make", {}, "there is no file .*nothing.py"),
        ("no.such:make", {}, "there is no module no.such"),
        ("os:getpid", {}, "gave a int, not a PettingZoo or Gymnasium environment"),
        ("CartPole-v1", {}, "gymnasium:NAME"),
    ],
)
def test_a_bad_domain_is_refused_before_any_folder_is_made(domain, keys, message):
    with pytest.raises(mahrl.InputError, match=message):
        train(domain, **keys)
    assert not Path("runs").exists()


def test_transitions_never_cross_a_reset_and_parallel_episodes_never_share_a_seed():
    config = configure(TINY | {"domain": {"id": "toys:Crowd"}})
    domain, policy, plan = config.domain.build(), RandomPolicy(config.spec), Segments(3, 40)
    seeds, start = [], domain.start
    domain.start = lambda episodes, new: (seeds.extend(new.tolist()), start(episodes, new))
    recorder = roll_out(plan.job({}, 1, Clock()), policy, domain).transitions
    assert len(set(seeds)) == len(seeds) > 15

    big = 1  # its observation starts with the env's own time
    assert (
        recorder["observations"][:, big, 0] + 1 == recorder["next_observations"][:, big, 0]
    ).all()
    assert (recorder["next_times"] == recorder["next_observations"][:, big, 0]).all()
    times = recorder["next_times"]
    assert (recorder["acted"][:, 2] == (times <= 3)).all()
    assert (recorder["terminated"][:, 2] == (times == 3)).all()
    assert (recorder["acted"][:, 3] == (times > 2)).all()


def test_a_nested_observation_is_flattened_as_on_paper():
    space = configure(TINY | {"domain": {"id": "toys:Crowd"}}).spec.observation_spaces[3]
    row = np.zeros(space.width, np.float32)
    space.flatten({"picture": [[1, 2], [3, 4]], "more": {"parts": (2, [1, 0], [1, 1])}}, row)
    assert row.tolist() == [0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"\['more'\] \['parts'\] \[0\] holds 3"):
        space.flatten({"picture": [[1, 2], [3, 4]], "more": {"parts": (3, [1, 0], [1, 1])}}, row)


def test_a_loaded_team_keeps_to_masks_and_takes_agents_as_they_come():
    team, env = mahrl.load(train("toys:Crowd").path), mahrl.make("toys:Crowd")
    steps = 0
    for seed in range(10):
        observations, infos = env.reset(seed=seed)
        team.reset()
        while env.agents:  # the env asserts that each action is allowed
            observations, _, _, _, infos = env.step(team.act(observations, infos))
            steps += 1
    assert steps >= 40


def test_a_skill_mask_is_obeyed_and_metrics_are_logged():
    domain = {"id": "toys:Crowd", "actions": ["box"] * 3, "skills": True}
    method = {"id": "hierarchical", "selector": "evolved", "hidden": []}
    config = configure(TINY | {"domain": domain, "method": method})
    policy, width = config.method.policy(config.spec), config.spec.observation_size
    members = np.zeros((1, 3, width + 1, 2), np.float32)
    members[..., -1, 0] = 1  # always prefers "rise"
    skills = np.zeros((1, 2, config.method.skills.build(width, 2).size), np.float32)
    job = Segments(2, 50).job({"members": members.reshape(1, 3, -1), "skills": skills}, 1, Clock())
    result = roll_out(replace(job, noise=0 * job.noise), policy, config.worlds["train"].build())
    banned = result.transitions["observations"][:, 1, 1]
    assert (result.transitions["option"][:, 1] == (banned == 0)).all()
    assert (result.metrics["time"] > 3).all()


def test_a_function_adds_skills_to_an_unchanged_env():
    method = {"id": "hierarchical", "population": 4, "episodes": 1, "skills.first_frames": 9e4}
    method["skills.rewards"] = f"{ROOT}/tests/toys.py:pendulum_skills"
    config = TINY | {"domain": {"id": "gymnasium:Pendulum-v1"}, "method": method}
    run = mahrl.train(config, ["workers=1"], quiet=True)
    assert {"skill_q/rise", "skill_q/slow"} <= set(run.metrics[2])
    assert "rewards: plugins/toys.py:pendulum_skills" in run.config_file.read_text()
    assert mahrl.evaluate(run.path) == run.summary["test"]


BOTH = "domain toys:Pair, agents left, right, step 2"
RIGHT = "domain toys:Pair, agent right, step 2"


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raise", 0, rf"(?s){BOTH}.*KeyError: 'no such wheel'.*toys\.py"),
        ("raise", 1, rf"(?s){BOTH}.*KeyError: 'no such wheel'.*toys\.py"),
        ("hang", 0, f"{BOTH}.*no answer in 2 s"),
        ("hang", 1, f"no answer in 2 s .* in {BOTH}"),
        ("exit", 0, f"{BOTH}.*SystemExit: 3"),
        ("die", "auto", f"exited with status 3 in {BOTH}"),
        ("nan", 0, f"{RIGHT}.*value 1 of the observation is nan"),
        ("shape", 0, rf"{RIGHT}.*has shape \(1,\), not \(2,\)"),
        ("missing", 0, f"{RIGHT}.*the observation is missing"),
        ("list", 0, f"{BOTH}.*the rewards are a list"),
        ("stranger", 0, "agent rihgt, step 2.*not in possible_agents"),
        ("reward", 0, f"{RIGHT}.*the reward is nan"),
        ("rewards", 0, rf"{RIGHT}.*the reward is a ndarray of shape \(2,\)"),
    ],
)
def test_a_faulty_plugin_is_named_with_agent_and_step_and_the_run_resumes(fault, workers, message):
    sound = train("toys:Pair")
    with pytest.raises(mahrl.RunError, match=message):
        train("toys:Pair", f"workers={workers}", "worker_timeout=2", out="out", fault=fault)
    Path("mended").touch()
    assert outcome(mahrl.resume("out", ["workers=0"], quiet=True)) == outcome(sound)


def test_a_killed_workers_episodes_in_flight_are_rebuilt_exactly():
    config = TINY | {"domain": {"id": "gymnasium:Pendulum-v1"}, "budget": {"generations": 500}}
    Path("config.yaml").write_text(json.dumps(config))
    process = start_command("run", "config.yaml", "workers=2", "--out", "out")
    wait_for(lambda: len(mahrl.Run("out").team_frames()) > 3)
    psutil.Process(process.pid).children()[1].kill()
    assert "running its jobs again" in process.communicate()[1]
    assert outcome(mahrl.Run("out")) == outcome(mahrl.train(config, quiet=True))


def test_an_env_that_ignores_its_seed_still_resumes_but_says_so(caplog):
    run = train("toys:Pair", "budget.generations=2", fault="unseeded")
    assert mahrl.resume(run.path, ["budget.generations=4"], quiet=True).summary["generations"] == 4
    assert "did not repeat itself" in caplog.text


def test_a_plugin_file_lies_beside_its_config_and_travels_with_the_run(lab):
    status, out, _ = command("run", lab, "workers=1", "--out", "out", "--json")
    assert (status, json.loads(out)["status"]) == (0, "finished")
    assert Path("out/plugins/mine.py").read_text() == FACTORY
    unbroken = mahrl.train(lab, ["budget.generations=5"], quiet=True)
    Path("lab/mine.py").unlink()
    shutil.move("out", "moved")
    assert outcome(mahrl.resume("moved", ["budget.generations=5"], quiet=True)) == outcome(unbroken)
    assert outcome(mahrl.train("moved/config.yaml", quiet=True)) == outcome(unbroken)


def test_a_changed_plugin_file_is_refused_unless_accepted(lab):
    run = mahrl.train(lab, quiet=True)
    Path("lab/mine.py").write_text(FACTORY.replace("20", "3"))
    with pytest.raises(mahrl.InputError, match=r"mine\.py has changed.*--accept-changes"):
        mahrl.resume(run.path)
    assert mahrl.evaluate(run.path) == run.summary["test"]
    assert mahrl.resume(run.path, accept_changes=True, quiet=True).summary["test"]["length"] == 3
    assert mahrl.resume(run.path, quiet=True).summary["test"]["length"] == 3


def test_someone_elses_run_imports_no_code_without_trust(lab, monkeypatch):
    run = mahrl.train(lab, quiet=True)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("another_user").absolute()))
    Path("imported").unlink()
    for verb in ("eval", "resume"):
        status, _, err = command(verb, str(run.path))
        assert (status, "--trust" in err) == (2, True)
    assert mahrl.load(run.path).act({"agent_0": np.zeros(4)})["agent_0"] in (0, 1)
    assert not Path("imported").exists()

    assert mahrl.resume(run.path, trust=True, quiet=True).summary["status"] == "finished"
    with pytest.raises(mahrl.InputError, match="--trust"):
        mahrl.evaluate(run.path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("id: toys:Pair", "id: pathlib:Path"),
        ("fault:", "fault: raise #"),
        ("domain: {}", "domain: {id: 'gymnasium:this:CartPole-v1'}"),
    ],
)
def test_ones_own_run_is_not_trusted_once_its_config_is_altered(old, new):
    run = train("toys:Pair", fault=None)
    run.config_file.write_text(run.config_file.read_text().replace(old, new))
    with pytest.raises(mahrl.InputError, match="--trust"):
        mahrl.evaluate(run.path)


def test_a_run_that_names_no_code_needs_no_trust(monkeypatch):
    run = train("gymnasium:CartPole-v1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("another_user").absolute()))
    assert mahrl.evaluate(run.path) == run.summary["test"]


def test_check_reports_a_sound_domain_and_fails_an_unsound_one():
    lines = "\n".join(mahrl.check("rover", ["steps=5"]))
    assert "2 x uav: observes Box(12), acts in Box(2)" in lines
    assert (
        "methods: hierarchical, ccea, merl, mappo, matd3, maddpg, ppo, a2c, a3c, acktr, clone,"
        in lines
    )
    status, out, err = command("check", "toys:Pair", "fault=unseeded")
    assert (status, "Discrete(2)" in out, "is not reproducible" in err) == (1, True, True)
    with pytest.raises(mahrl.RunError, match=RIGHT):
        list(mahrl.check("toys:Pair", ["fault=nan"]))


def test_the_installable_example_is_found_by_its_entry_point_and_learns():
    shutil.copytree(ROOT / "examples/courier", "courier")
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        "./courier",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    prelude = f"sys.path.append({os.fspath(Path('site').absolute())!r})"
    assert "courier" in command("list", prelude=prelude)[1].split()
    status, out, _ = command(
        "run", "courier/courier.yaml", "budget.score=0.8", "--json", prelude=prelude
    )
    assert status == 0
    assert json.loads(out)["test"]["success"] >= 0.7


def test_the_battery_example_is_short_compiled_and_limits_motion():
    example = ROOT / "examples/battery"
    assert len((example / "battery.py").read_text().splitlines()) < 60
    env = mahrl.make(f"{example}/battery.py:Battery", drain=0.5, recharge=0.25)
    env.reset(seed=0, options={"layout": {"agents": {"uav_0": [0, 0]}}})
    seen = []
    for _ in range(5):
        observations = env.step(dict.fromkeys(env.agents, (1, 0)))[0]
        seen.append((env.state()[0], observations["uav_0"][-1]))
    assert seen == [(1, 0.5), (2, 0), (2, 0.25), (2, 0.5), (3, 0)]

    with pytest.raises(mahrl.InputError, match=r"did you mean 'domain\.drain'"):
        configure(example / "battery.yaml", "domain.drian=1")
    run = mahrl.train(example / "battery.yaml", ["workers=1", "budget.frames=1e6"], quiet=True)
    assert run.summary["test"]["success"] >= 0.9


PAID = """\
import gymnasium, toys
from wages import WAGE
class Paid(toys.Constant):
    def __init__(self, table={}, cap=1, high=1, size=1):
        self.action_space, self.ending, self.length = gymnasium.spaces.Box(-1, high), "both", 1
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,))
        self.pay = min(table.get(1, WAGE), cap)
    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, self.pay, *rest
"""


def paid(folder, wage):
    Path(folder).mkdir()
    Path(folder, "env.py").write_text(PAID)
    Path(folder, "wages.py").write_text(f"WAGE = {wage}")
    return f"{folder}/env.py:Paid"


def test_a_plugins_keys_come_back_from_a_run_as_they_went_in():
    run = train(paid("a", 0), table={1: np.float32(5)}, cap=np.inf)
    resumed = mahrl.resume(run.path, ["budget.generations=4"], quiet=True)
    assert resumed.summary["test"]["return"] == mahrl.evaluate(run.path)["return"] == 5
    with pytest.raises(mahrl.InputError, match=r"domain\.cap: a config cannot hold .* object"):
        train("a/env.py:Paid", cap=object())


def test_each_plugin_imports_its_own_neighbours_also_from_a_runs_copy():
    runs = [train(paid(folder, wage)) for folder, wage in (("a", 0.5), ("b", 0.25))]
    assert [run.summary["test"]["return"] for run in runs] == [0.5, 0.25]
    assert mahrl.train(runs[0].config_file, quiet=True).summary["test"]["return"] == 0.5


def test_a_team_is_not_put_in_a_world_that_it_does_not_fit():
    run = train(paid("a", 1))
    with pytest.raises(mahrl.InputError, match="action ranges"):
        mahrl.evaluate(run.path, ["domain.high=10"])
    Path("a/env.py").write_text(PAID.replace("size=1", "size=2"))
    with pytest.raises(mahrl.InputError, match=r"observations are Box\(2\), not Box\(1\)"):
        mahrl.resume(run.path, accept_changes=True)
    assert (run.path / "plugins/env.py").read_text() == PAID

    Path("a/env.py").write_text(PAID + "# a note")
    mahrl.resume(run.path, accept_changes=True, quiet=True)
    assert PAID in [file.read_text() for file in run.path.glob("plugins/env.py.*")]


@pytest.mark.parametrize("stated", [None, 500])
def test_validation_leaves_a_small_budget_mostly_to_training(stated):
    overrides = (
        "budget={generations: null, frames: 4000}",
        "validation.episodes=10",
        "method.steps=50",
    )
    run = train("toys:Constant", *overrides, length=500, max_episode_steps=stated)
    assert 2800 <= run.summary["generations"] * 100 < run.summary["frames"] <= 4000
    assert run.summary["validation"]["return"] == 500


def test_make_truncates_as_a_run_does():
    env = mahrl.make("toys:Pair", max_episode_steps=2)
    for _ in range(2):
        env.reset()
        flags = [env.step(dict.fromkeys(env.agents, 0))[3]["left"] for _ in range(2)]
        assert (flags, env.agents) == ([False, True], [])


def test_a_factorys_annotations_may_name_what_is_not_imported():
    Path("typed.py").write_text(
        "import toys\ndef make(length: Unknown = 5, strict: bool = True) -> Missing:\n"
        "    return toys.Constant(length=length + strict)\n"
    )
    assert train("typed.py:make", length=2, strict="no").summary["test"]["length"] == 2
