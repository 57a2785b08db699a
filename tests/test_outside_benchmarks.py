"""The field's benchmarks by id alone: tuples of agents, text, batches, turns and wrappers."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces, vector
from PIL import Image
from support import command, configure, outcome
from toys import Constant, Match

import mahrl
from mahrl.evaluation.checkup import findings
from mahrl.jobs import Job
from mahrl.policies.baselines import RandomPolicy
from mahrl.rollout.lockstep import roll_out
from mahrl.rollout.survey import survey

pytestmark = pytest.mark.filterwarnings("ignore")

FORAGING = "gymnasium:lbforaging:Foraging-8x8-2p-2f-coop-v3"
WAREHOUSE = "gymnasium:rware:rware-tiny-2ag-v2"
DOOR_KEY = "gymnasium:minigrid:MiniGrid-DoorKey-5x5-v0"
TICTACTOE = "pettingzoo:classic/tictactoe-v3"
HERE = "test_outside_benchmarks"


def config(domain, method="ppo", frames=None, **keys):
    budget = {"frames": frames} if frames else {"generations": 2}
    few = {"validation": {"episodes": 2}, "test": {"episodes": 3, "interval_episodes": 1}}
    parts = {"domain": {"id": domain, **keys}, "method": {"id": method, "envs": 4, "steps": 16}}
    return parts | few | {"budget": budget, "workers": 0}


def train(domain, *overrides, method="ppo", frames=None, **keys):
    return mahrl.train(config(domain, method, frames, **keys), overrides, quiet=True)


def random_steps(domain, seeds, **keys):
    world = configure(config(domain, **keys)).domain
    job = Job.greedy({}, np.array(seeds, np.uint64), record=True)
    return roll_out(job, RandomPolicy(world.spec()), world.build())


@pytest.mark.parametrize(
    ("domain", "keys"),
    [
        (FORAGING, {}),
        (WAREHOUSE, {"max_steps": 12}),
        (DOOR_KEY, {"max_steps": 12}),
        (TICTACTOE, {}),
        ("vmas:navigation", {"n_agents": 2, "max_steps": 4, "sides": "one"}),
        ("gymnasium:CartPole-v1", {"vectorization_mode": "vector_entry_point"}),
    ],
    ids=lambda value: value.rpartition(":")[2] if isinstance(value, str) else "",
)
def test_each_runs_is_checked_scored_and_drawn(domain, keys):
    run = train(domain, **keys)
    assert "ppo" in list(findings(configure(config(domain, **keys)).domain, 60))[-1]
    assert mahrl.evaluate(run.path) == run.summary["test"]
    code, _, errors = command("render", str(run.path), "-o", "episode.png")
    assert code == 0, errors
    assert np.asarray(Image.open("episode.png")).std() > 5


def test_a_tuple_of_agents_is_named_and_its_time_limit_is_a_truncation():
    steps = random_steps(FORAGING, [1]).transitions
    assert mahrl.make(FORAGING).possible_agents == ["agent_0", "agent_1"]
    assert (len(steps["acted"]), steps["truncated"][-1].all()) == (50, True)
    assert not steps["terminated"].any()


@pytest.mark.parametrize(
    ("original", "compiled"), [(FORAGING, {"id": "foraging"}), (WAREHOUSE, {"id": "warehouse"})]
)
def test_a_team_from_a_compiled_world_plays_in_the_original_and_back(original, compiled):
    here, there = train(compiled["id"], "validation.episodes=2", "test.episodes=1"), train(original)
    assert mahrl.evaluate(here.path, [f"domain.id={original}"])["length"] > 1
    assert mahrl.evaluate(there.path, [f"domain.id={compiled['id']}"], episodes=1)["length"] > 1


def test_a_run_says_that_it_leaves_text_out():
    Path("a.yaml").write_text(json.dumps(config(DOOR_KEY, max_steps=5)))
    code, *output = command("run", "a.yaml")
    assert (code, "mission is text" in "".join(output)) == (0, True)


def test_a_part_that_is_observed_alone_is_the_observation():
    env, whole = mahrl.make(DOOR_KEY, observe=["image"]), mahrl.make(DOOR_KEY)
    assert set(whole.observation_space("agent_0").keys()) == {"direction", "image"}
    np.testing.assert_array_equal(
        env.reset(seed=1)[0]["agent_0"], whole.reset(seed=1)[0]["agent_0"]["image"]
    )
    train(DOOR_KEY, "method.convolutions=[[4, 2, 1]]", observe=["image"], max_steps=5)


def test_wrappers_apply_in_order_and_a_run_keeps_their_code():
    Path("more.py").write_text(
        "import gymnasium\n"
        "def plus(env, amount, twice=False):\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda r: r + amount * (1 + twice))\n"
    )
    wrappers = [{"id": "ClipReward", "max_reward": 0.5}]
    wrappers.append({"id": "more.py:plus", "amount": 2, "twice": "no"})
    run = train("toys:Constant", wrappers=wrappers)
    assert run.summary["test"]["return"] == 5 * 2.5
    assert train("toys:Constant", wrappers=wrappers[::-1]).summary["test"]["return"] == 5 * 0.5
    Path("more.py").unlink()
    assert mahrl.evaluate(run.path)["return"] == 5 * 2.5


@pytest.mark.parametrize(
    ("domain", "keys", "message"),
    [
        (DOOR_KEY, {"observe": ["imgae"]}, "domain.observe.*did you mean 'image'"),
        (DOOR_KEY, {"observe": ["mission"]}, "no method takes a MissionSpace"),
        ("toys:Constant", {"observe": ["image"]}, "needs a Dict observation"),
        ("toys:Constant", {"wrappers": ["ClipRewards"]}, "did you mean 'ClipReward'"),
        (
            "toys:Constant",
            {"wrappers": [{"id": "ClipReward", "max": 1}]},
            "wrappers.0.max: unknown",
        ),
        ("toys:Constant", {"wrappers": [{"max_reward": 1}]}, "wrappers.0.id: is required"),
        ("toys:Constant", {"wrappers": ["NormalizeReward"]}, "normalise_rewards"),
        ("toys:Constant", {"wrappers": ["GrayscaleObservation"]}, "domain.wrappers.0: raised"),
        (f"{HERE}:Native", {"max_episode_steps": 3}, "set its own limit"),
        ("vmas:navigaton", {}, "did you mean 'navigation'"),
        ("vmas:navigation", {"n_agnets": 2}, "domain.n_agnets: unknown key"),
        ("vmas:navigation", {"isolate": ["numpy"]}, "domain.isolate"),
    ],
)
def test_a_mistake_is_named(domain, keys, message):
    with pytest.raises(mahrl.InputError, match=message):
        train(domain, **keys)


@pytest.mark.parametrize(
    ("domain", "module"),
    [("vmas:navigation", "vmas"), (WAREHOUSE, "rware"), ("gymnasium:rware-tiny-2ag-v2", "rware")],
)
def test_a_missing_package_is_named(monkeypatch, domain, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(mahrl.InputError, match=f"pip install {module}"):
        mahrl.make(domain)


def held(num_envs=3, mode="NextStep"):
    return gymnasium.make_vec("CartPole-v1", num_envs, "sync", {"autoreset_mode": mode})


def three(mode):
    return held(3, mode)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("factory", ["held", "three"])
def test_a_vector_env_trains_to_the_bit_as_its_single_env_does(factory, mode):
    single = train("gymnasium:CartPole-v1", "budget.generations=4")
    broken = train(f"{HERE}:{factory}", "budget.generations=2", mode=mode)
    mahrl.resume(broken.path, ["budget.generations=4"], quiet=True)
    assert outcome(broken)[0]["digest"] == single.summary["digest"]
    assert broken.summary["test"] == single.summary["test"]


class Native(vector.VectorEnv):
    """It hides its envs, so that only its own automatic resets can start an episode."""

    def __init__(self, num_envs, toy="Constant", mode="NextStep"):
        def make():
            env = Coin() if toy == "Match" else Constant("discrete")
            return gymnasium.wrappers.TimeLimit(env, 30)

        self.inner = vector.SyncVectorEnv([make] * num_envs, autoreset_mode=mode)
        for name in ("num_envs", "metadata", "single_observation_space", "single_action_space"):
            setattr(self, name, getattr(self.inner, name))
        self.reset, self.step = self.inner.reset, self.inner.step


class Coin(Match):
    """A wrong answer is given again, so episodes end at different times."""

    def __init__(self):
        super().__init__("discrete")

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return super().reset(seed=int(self.np_random.integers(2)))

    def step(self, action):
        right = not super().step(action)[1]
        return 7 + self.side, right - 1.0, right, False, {"is_success": right}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(("method", "tag"), [("ppo", "value/agent_0"), ("vdn", "q/team")])
def test_an_automatic_reset_is_no_step_of_an_episode(method, tag, mode):
    keys = {
        "ppo": "rate: 3e-3",
        "vdn": "warmup: 0, updates_per_frame: 0.2, rate: 0.01, network: dense, tau: 0.3",
    }
    given = f"method={{gamma: 0.9, normalise_rewards: false, hidden: [8], {keys[method]}}}"
    run = train(f"{HERE}:Native", given, method=method, frames=2500, mode=mode)
    assert {row["train/length"] for row in run.metrics if "train/length" in row} == {5}
    assert {row["train/return"] for row in run.metrics if "train/return" in row} == {5}
    assert run.metrics[-2][tag] == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_native_vector_env_is_learned(mode):
    keys = {"toy": "Match", "mode": mode}
    run = train(f"{HERE}:Native", "method.rate=3e-3", "test.episodes=40", frames=3000, **keys)
    assert (run.summary["test"]["return"], run.summary["test"]["success"]) == (0, 1)


@pytest.mark.parametrize("continuous", [True, False])
def test_a_vmas_episode_is_the_same_in_any_batch_and_in_vmas_itself(continuous):
    import torch
    import vmas

    keys = {"n_agents": 2, "max_steps": 6, "continuous_actions": continuous}
    batch, alone = (random_steps("vmas:navigation", s, **keys) for s in ([4, 5, 6], [5]))
    steps = alone.transitions
    np.testing.assert_allclose(batch.transitions["rewards"][6:12], steps["rewards"], atol=1e-6)
    assert steps["truncated"].any(axis=1).tolist() == [False] * 5 + [True]

    env = vmas.make_env("navigation", 1, **keys)
    env.seed(5)
    env.reset_at(0)
    for actions, seen in zip(steps["actions"], steps["next_observations"], strict=True):
        given = env.step(list(torch.tensor(actions[:, None])))[0]
        np.testing.assert_allclose(torch.cat(given), seen, atol=1e-6)


def test_vmas_scenarios_draw_their_goals_and_may_shape_their_rewards_as_they_like():
    env = mahrl.make("vmas:simple_speaker_listener")
    assert len({tuple(env.reset(seed=seed)[0]["speaker_0"]) for seed in range(12)}) == 3
    assert random_steps("vmas:wheel", [1, 2], max_steps=2).frames == 4


def test_an_envs_own_limit_can_be_raised():
    assert random_steps(FORAGING, [1], max_episode_steps=70).lengths.tolist() == [70]


def test_a_vector_env_takes_vector_wrappers():
    keys = {"vectorization_mode": "sync", "wrappers": [{"ID": "ClipReward", "max_reward": 0.5}]}
    played = random_steps("gymnasium:CartPole-v1", [1, 2], **keys)
    assert (played.returns == played.lengths / 2).all()


def normalising():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


def test_an_env_that_gathers_statistics_is_not_renewed_for_each_episode():
    found = survey(configure(config(f"{HERE}:normalising")).domain)
    assert (found.isolate, found.is_repeatable, found.refusal) == ((), False, None)


class Nim(pettingzoo.AECEnv):
    """Take one or two of five sticks; whoever takes the last wins. It has no masks."""

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["first", "second"]

    def observation_space(self, agent):
        return spaces.Discrete(6)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.sticks

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.sticks = self.possible_agents[:], "first", 5
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self.sticks = max(self.sticks - action, 0)
        self.rewards = {a: (not self.sticks) * (1 if a == mover else -1) for a in self.agents}
        self.terminations = dict.fromkeys(self.agents, not self.sticks)
        self.agent_selection = "second" if mover == "first" else "first"
        return None


@pytest.mark.parametrize(
    ("method", "keys"), [("ppo", "rate: 3e-3"), ("dqn", "warmup: 200, target_every: 20")]
)
def test_a_reward_between_turns_reaches_the_move_that_led_to_it(method, keys):
    """The loser is paid on the winner's turn. The winning move leaves a multiple of three."""
    run = train(f"{HERE}:Nim", f"method={{{keys}}}", "play=greedy", method=method, frames=4000)
    team = mahrl.load(run.path, "last")

    def move(agent, sticks):
        return team.act({agent: {"observation": sticks, "turn": np.ones(1)}})[agent]

    assert (move("first", 5), move("first", 2), move("second", 2)) == (2, 2, 2)
    assert run.summary["test"]["return/first"] == 1


def test_turns_follow_the_game_and_a_team_plays_in_its_own_loop():
    steps = random_steps(TICTACTOE, range(20)).transitions
    options, times = steps["action_mask"].sum(axis=2), steps["next_times"]
    frames, movers = np.arange(len(times)), (times - 1) % 2
    assert (options[frames, movers] == 10 - times).all()
    assert (options[frames, 1 - movers] == 1).all()
    assert (steps["rewards"].sum(axis=1) == 0).all()  # an illegal move would cost only its maker

    team, env = mahrl.load(train(TICTACTOE).path), pettingzoo.make("aec", "classic/tictactoe-v3")
    env.reset()
    for agent in env.agent_iter():
        seen, _, over, *_ = env.last()
        action = None if over else team.act({agent: seen})[agent]
        assert over or seen["action_mask"][action]
        env.step(action)
