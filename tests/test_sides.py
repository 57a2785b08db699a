"""Agents whose rewards conflict learn, are kept and are reported by their own side's return."""

from dataclasses import replace

import numpy as np
import pytest
from support import command, configure, train_on

import mahrl
from mahrl.domains.sides import ConflictWatch
from mahrl.jobs import Result
from mahrl.rollout.survey import survey
from mahrl.training.budget import Counters, FrameBudget
from mahrl.training.validation import Validation

CONTEST = {
    "domain": {"id": "outsiders:Contest"},
    "method": {"id": "ccea"},
    "budget": {"frames": 1e5},
}


@pytest.mark.parametrize(
    ("method", "frames", "keys"),
    [
        ("ccea", 3e4, []),
        ("ccea", 3e4, ["domain.dogs=1", "method.population_per=type"]),
        ("ccea", 2e4, ["method.credit={id: fitness_critic, updates: 20}"]),
        ("mappo", 1.2e4, []),
        ("dqn", 4e3, []),
    ],
)
def test_both_sides_learn(method, frames, keys):
    run = train_on("Contest", method, frames, *keys)
    summary, test = run.summary, run.summary["test"]
    last = [row for row in run.metrics if "train/cat" in row][-1]
    assert min(last["train/cat"], last["train/dog"]) > 0.6  # and not just a lucky champion
    assert min(test["cat"], test["dog"]) > 0.85
    assert list(summary["sides"]) == ["cat", "dog"]
    assert test["return/cat_0"] == test["return/cat"] == -test["return/dog"]


def test_each_side_is_reported_and_scored_again_by_its_own_return():
    run = train_on("Contest", "random", 600, "domain.payoff=[[1,-1],[-2,2]]", out="out")
    test, scores = run.summary["test"], mahrl.evaluate("out", ["domain.dogs=3"])
    assert test["return/dog"] == pytest.approx(-2 * test["return/cat"])
    assert scores["return/dog_2"] == pytest.approx(scores["return/dog"]) != 0
    assert "return cat" in command("eval", "out", prelude="import outsiders")[1]
    assert mahrl.resume("out", ["budget.frames=900"], quiet=True).summary["sides"]["cat"] == [
        "cat_0"
    ]


@pytest.mark.parametrize(
    ("domain", "sides"),
    [
        ({"payoff": [[1, 0], [0, 1]]}, "one"),  # paid apart, with no conflict
        ({"payoff": [[1, 2], [1, 2]]}, None),  # paid alike
        ({"payoff": [[1, -1], [-3, 1]]}, {"cat": ("cat",), "dog": ("dog",)}),
        ({"id": "pettingzoo:mpe/simple_spread-v4"}, "one"),
        (
            {"id": "pettingzoo:mpe/simple_tag-v4"},
            {"adversary": ("adversary",), "agent": ("agent",)},
        ),
    ],
)
def test_sides_are_inferred_from_random_play(domain, sides):
    world = configure(CONTEST | {"domain": CONTEST["domain"] | domain}).domain
    assert survey(world).sides in ((sides, None) if sides == "one" else (sides,))


def test_named_sides_win_over_inferred_ones():
    named = train_on("Contest", "random", 900, "domain.sides={A: cat_0, B: [dog_0], C: dog_1}")
    assert named.summary["sides"] == {"A": ["cat_0"], "B": ["dog_0"], "C": ["dog_1"]}
    assert "sides" not in train_on("Contest", "random", 900, "domain.sides=One").summary


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["domain.sides={a: cats, b: dog}"], "no agent or type is called 'cats'.*'cat'"),
        (["domain.sides={a: cat}"], "dog_0 is on no side"),
        (["domain.sides={a: [cat, dog], b: dog}"], "dog is on two sides"),
        (["budget.score=3"], "budget.score"),
        (["method.id=ccea", "method.population_per=team"], "one member cannot play opposed sides"),
    ],
)
def test_what_cannot_hold_with_sides_is_refused(keys, message):
    with pytest.raises(mahrl.InputError, match=message):
        train_on("Contest", "ppo", 1e4, *keys)


def test_a_side_is_not_kept_for_having_met_a_weak_opponent():
    """A team is each side's strength, and a side earns its lead."""
    config = configure(CONTEST, "domain={dogs: 1, sides: [cat, dog]}", "validation.episodes=2")

    def play(job):
        cat, dog = job.parameters["members"][0, :, 0]
        by_side = np.tile([cat - dog, dog - cat], (2, job.seeds.size, 1))
        zeros = np.zeros(job.seeds.size)
        played = Result(zeros, zeros, np.full(len(zeros), 4), 4 * len(zeros), by_side=by_side)
        return played.stamped(len(zeros))

    counters = Counters()
    validation = Validation(config, counters, FrameBudget(None, 4, counters), play)
    for strengths, kept in [((5, 0), (5, 0)), ((6, 9), (6, 9)), ((4, 0), (6, 9)), ((7, 8), (7, 9))]:
        counters.generations += 1
        validation({"members": np.float32(strengths).reshape(1, 2, 1)})
        assert tuple(validation.kept["members"].ravel()) == kept


def test_a_conflict_that_random_play_missed_stops_the_run():
    watch = ConflictWatch(configure(CONTEST, "domain.dogs=1").spec, is_needed=True)
    zeros = np.zeros(6)
    draws = Result(zeros, zeros, zeros, metrics={"return/cat_0": zeros, "return/dog_0": zeros})
    wins = replace(draws, metrics={"return/cat_0": zeros + 1, "return/dog_0": zeros - 1})
    for result in (draws, draws, wins):
        watch.tell(result)
    with pytest.raises(mahrl.RunError, match="some agents win when others lose"):
        watch.tell(wins)


@pytest.mark.parametrize(("task", "populations"), [("tag", 2), ("spread", 3)])
def test_ccea_shares_a_population_within_a_type_only_against_opponents(task, populations):
    keys = {"domain": {"id": "particles", "task": task}, "method": {"id": "ccea", "population": 4}}
    run = mahrl.train(keys, ["budget.generations=1", "workers=0", "test.episodes=1"], quiet=True)
    assert len(run.populations) == populations
