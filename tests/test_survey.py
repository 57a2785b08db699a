"""A run checks someone else's env as it starts, and reads it as its author meant."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import configure, train_on

import mahrl
from mahrl.domains.external.interface import step_limit

SHORT = ("method.steps=16", "method.epochs=1", "test.episodes=20")


@pytest.mark.parametrize("env", ["the_dial", "Communal"])
def test_copies_that_affect_each_other_are_refused(env):
    with pytest.raises(mahrl.InputError, match="its copies affect each other"):
        train_on(env, "ppo", 2000)
    assert not Path("runs").exists()
    with pytest.raises(mahrl.RunError, match="its copies affect each other"):
        list(mahrl.check(f"outsiders:{env}"))


@pytest.mark.parametrize("source", ["numpy", "random", "numba", "episodes"])
def test_what_can_be_mended_gives_one_result_with_any_workers_and_after_a_resume(source):
    keys, before = (f"domain.source={source}", *SHORT), np.random.get_state()[1].copy()
    alone = train_on("Careless", "ppo", 900, *keys).summary
    assert (np.random.get_state()[1] == before).all()
    train_on("Careless", "ppo", 500, *keys, "test.every=45", out="out")
    shared = mahrl.resume("out", ["budget.frames=900", "workers=2"], quiet=True).summary
    assert (alone["digest"], alone["test"]) == (shared["digest"], shared["test"])
    assert alone["repeatable"] is shared["repeatable"] is True
    assert mahrl.evaluate("out")["return"] == alone["test"]["return"]


def test_what_cannot_be_mended_is_said_in_the_summary_and_the_report(caplog):
    run = train_on("Careless", "ppo", 600, "domain.source=entropy", *SHORT, out="out")
    assert run.summary["repeatable"] is False
    assert "cannot be repeated" in caplog.text
    mahrl.report("out")
    assert any("repeat" in page.read_text() for page in Path("out").rglob("*.html"))


def test_an_env_that_fails_in_the_survey_leaves_a_run_that_can_be_resumed():
    text = "import os, outsiders\nclass Env(outsiders.Dial):\n  def step(self, action):\n"
    Path("env.py").write_text(f"{text}    os.stat('ready')\n    return super().step(action)")
    with pytest.raises(mahrl.RunError, match=r"(?s)step 1 after reset.*FileNotFoundError"):
        train_on("Dial", "random", 500, "domain.id=env.py:Env", out="out")
    assert mahrl.Run("out").summary["status"] == "failed"
    Path("ready").touch()
    assert mahrl.resume("out", quiet=True).summary["repeatable"]


@pytest.mark.parametrize(("word", "meant"), [("no", False), ("Off", False), ("YES", True)])
def test_yes_and_no_reach_a_factory_as_bools(word, meant):
    assert mahrl.make("outsiders:Dial", smooth=word).env.smooth is meant
    env = mahrl.make("pettingzoo:mpe/simple_spread-v4", continuous_actions=word)
    assert isinstance(env.action_space("agent_0"), gymnasium.spaces.Box) == meant


def test_such_a_word_needs_a_sign_of_what_the_factory_wants():
    with pytest.raises(mahrl.InputError, match=r"domain.source: .*domain.kwargs.source"):
        mahrl.make("outsiders:Careless", source="no")
    assert mahrl.make("outsiders:Careless", kwargs={"source": "no"}).env.source == "no"


def test_a_team_that_trained_with_masks_in_infos_needs_them():
    team = mahrl.load(train_on("Masked", "random", 500).path)
    observations, infos = mahrl.make("outsiders:Masked").reset(seed=0)
    with pytest.raises(mahrl.InputError, match=r"team.act\(observations, infos\)"):
        team.act(observations)
    assert {team.act(observations, infos)["agent_0"] for _ in range(20)} == {0}


def test_no_state_is_asked_of_a_terminated_episode_and_check_asks_for_the_others():
    assert train_on("Stateful", "mappo", 600, "method.critic_reads=state", *SHORT).summary["test"]
    with pytest.raises(mahrl.RunError, match="AssertionError"):
        list(mahrl.check("outsiders:Stateful", ["broken=true"]))


def test_an_episodes_limit_is_found_under_any_layer_and_counted_in_the_outer_steps():
    class Inner:
        max_cycles, step = 25, None

    class Outer:
        env, step = Inner(), None

    skipping = type("frame_skip_par", (), {"env": Outer(), "num_frames": 4, "step": None})
    assert (step_limit(Outer()), step_limit(skipping())) == (25, 7)
    assert step_limit(gymnasium.wrappers.RepeatAction(gymnasium.make("CartPole-v1"), 2)) == 250


@pytest.mark.parametrize("part", ["reset", "step"])
def test_an_env_of_the_old_api_is_told_so(part):
    with pytest.raises((mahrl.InputError, mahrl.RunError), match="from before Gymnasium"):
        list(mahrl.check("outsiders:Outdated", [f"part={part}"]))


def test_check_refuses_what_would_not_fit_in_memory():
    text = "from outsiders import *\nclass Env(Dial):\n    def __init__(self):\n"
    text += "        super().__init__()\n        self.observation_space = Discrete(2**36)"
    Path("env.py").write_text(text)
    with pytest.raises(mahrl.InputError, match="GiB of memory"):
        list(mahrl.check("env.py:Env"))


def test_atari_is_sticky_by_default():
    assert configure("pong_a3c").domain.sticky == 0.25
