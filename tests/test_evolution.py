import random

import numpy as np
import pytest
from support import SMALL, configure

from mahrl.context import Context
from mahrl.jobs import Result
from mahrl.networks.dense import Dense
from mahrl.populations import selection, teams
from mahrl.populations.selection import Member
from mahrl.populations.settings import SSNESettings
from mahrl.populations.ssne import Populations
from mahrl.populations.variation import vary

NETWORK = Dense((9, 20, 10))  # layers of 200 and 210 weights
STILL = {"mutation": 0, "crossover": 0, "blend": 0, "extinction": 0, "output_shift": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def numbered(members, **settings):
    """One population whose every weight is its member's row."""
    genomes = np.arange(members, dtype=np.float32)[None, :, None].repeat(NETWORK.size, axis=2)
    return Populations(genomes, NETWORK, SSNESettings(**STILL | settings))


def pairs(*fitness):
    return np.array(fitness, float)[None, :, None].repeat(2, axis=2)


def test_every_member_plays_in_evals_shuffled_teams(rng):
    formed = teams.shuffled(members=30, populations=3, evals=2, aligned=0, rng=rng)
    assert [np.bincount(column).tolist() for column in formed.T] == [[2] * 30] * 3
    assert (formed[:, 0] != formed[:, 1]).mean() > 0.8


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [("max", [[4, 8], [8, 4]]), ("mean", [[2.5, 5], [4.5, 3]]), ("min", [[1, 2], [1, 2]])],
)
def test_fitness_reduces_a_members_teams(reduction, expected):
    formed, scores = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([[1], [2], [4], [8.0]])
    assert teams.member_fitness(formed, scores, 2, reduction)[..., 0].tolist() == expected


def test_a_lineage_score_weighs_the_last_ten_fitnesses_against_the_present():
    populations = numbered(2)
    assert populations.lineage_scores(pairs(4, 0))[0, 0, 0] == 4
    for fitness in [100, *range(1, 11)]:
        populations.score(pairs(fitness, 0))
    assert populations.lineage_scores(pairs(2, 0))[0, 0, 0] == 0.75 * 5.5 + 0.25 * 2


def test_elites_are_kept_by_fitness_and_by_lineage_and_offspring_inherit_a_line(rng):
    populations = numbered(10, elites=0.2, tournament=200)
    populations.score(pairs(0, 0, 0, 9, 0, 0, 0, 0, 0, 0))
    populations.score(pairs(1, 1, 1, 0, 1, 1, 1, 2, 1, 1))
    populations.breed(Context(rng))
    assert populations.genomes[0, :, 0].tolist() == [7, 7, 7, 3, 7, 7, 7, 7, 7, 7]
    assert populations.lines[0, 0, :, 0].tolist() == [2, 2, 2, 0, 2, 2, 2, 2, 2, 2]


def test_the_discounted_return_only_breaks_ties():
    config, rng = configure(SMALL, "method.id=ccea", "method.episodes=1"), np.random.default_rng(0)
    evolution = config.method.optimizers(config.spec, Context(rng))["populations"]
    members, (returns, discounted) = evolution.ask()["members"], np.zeros((2, 12))
    returns[:3], discounted[:3] = [1, 1, 0.9], [0.5, 0.6, 0.9]
    evolution.tell(Result(returns, discounted, np.ones(12, int)))
    np.testing.assert_array_equal(evolution.champion()["members"][0], members[1])


def test_kin_teams_share_one_genome_and_the_rest_are_shuffled(rng):
    config = configure(SMALL, "method.id=ccea", "method.episodes=1", "method.kin=0.5")
    evolution = config.method.optimizers(config.spec, Context(rng))["populations"]
    for _ in range(5):
        members, returns = evolution.ask()["members"], rng.random(12)
        evolution.tell(Result(returns, returns, np.ones(12, int)))
    assert (members[:, 0] == members[:, 1]).all(axis=1).tolist() == [True] * 6 + [False] * 6


def test_the_output_shift_moves_one_outputs_bias(rng):
    genomes = np.zeros((1, 2000, NETWORK.size), np.float32)
    vary(
        genomes, NETWORK, SSNESettings(**STILL | {"mutation": 1, "output_shift": 50}), Context(rng)
    )
    assert abs(genomes[..., :-10]).max() < 5
    assert genomes[..., -10:].sum(axis=2).std() == pytest.approx(50, rel=0.1)


def test_statistics_worked_out_on_paper():
    populations = numbered(2)
    populations.score(pairs(1, 4))
    expected = {"fitness_max": 4, "fitness_mean": 2.5, "fitness_min": 1, "diversity": 0.5}
    assert populations.metrics() == [expected | {"hall_of_fame": 4}]


def test_an_extinction_spares_elites_and_brings_back_the_famous(rng):
    populations = numbered(10, elites=0.1, extinction=1, extinction_magnitude=1, hall_of_fame=1)
    populations.score(pairs(*range(10)))
    populations.restart(populations.genomes)
    populations.score(pairs(0, 0, 50, 0, 0, 0, 0, 0, 0, 0))
    populations.genomes[0, 2] = 20
    populations.breed(Context(rng))
    firsts = populations.genomes[0, :, 0]
    assert sorted(firsts[firsts >= 1]) == [2, 20]


def test_anchors_are_good_and_unlike_each_other():
    members = [Member(row, [-row], [-row]) for row in range(9)]
    behaviour = np.array([0, 0.1, 5, 5.1, -3, 99, 99, 99, 99], np.float32)[:, None]
    assert selection.anchors(members, behaviour, [0], 2) == [3, 4]


def test_selection_leaves_the_users_generator_alone(rng):
    populations, before = numbered(6), random.getstate()
    populations.score(pairs(*range(6)))
    populations.breed(Context(rng))
    assert random.getstate() == before


def test_crossover_swaps_whole_neurons(rng):
    genomes = numbered(2).genomes.repeat(50, axis=0)
    vary(genomes, NETWORK, SSNESettings(**STILL | {"crossover": 1}), Context(rng))
    assert (genomes.sum(axis=1) == 1).all()
    assert 0.1 < genomes[:, 0].mean() < 0.4
    for layer in NETWORK.layers(genomes):
        assert (layer == layer[..., :1, :]).all()


def test_a_blend_lies_between_its_parents(rng):
    genomes = numbered(2).genomes.repeat(500, axis=0)
    vary(genomes, NETWORK, SSNESettings(**STILL | {"blend": 0.15}), Context(rng))
    assert (genomes == genomes[..., :1]).all()
    assert ((genomes > 0) & (genomes < 1)).mean() == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize(
    ("noise", "median"), [("gaussian", 0.674), ("laplace", 0.693), ("uniform", 0.5)]
)
def test_mutation_changes_few_weights_by_the_stated_mixture(noise, median, rng):
    genomes = np.full((1, 8000, NETWORK.size), 1000, np.float32)
    settings = {"mutation": 0.9, "mutated_share": 0.05, "mutation_scale": 1e-4, "noise": noise}
    vary(genomes, NETWORK, SSNESettings(**STILL | settings), Context(rng))
    changed = [(layer != 1000).sum(axis=(2, 3)) for layer in NETWORK.layers(genomes)]
    assert [counts.max() for counts in changed] == [10, 10]
    assert (changed[0] > 0).mean() == pytest.approx(0.9, abs=0.02)

    new = genomes[genomes != 1000]
    redrawn, steps = abs(new) < 1, abs(new - 1000) / 0.1
    assert redrawn.mean() == pytest.approx(0.05, abs=0.005)
    assert (steps[~redrawn] > 10).sum() / len(new) == pytest.approx(0.046, abs=0.005)
    assert np.median(steps[steps < 10]) == pytest.approx(median, abs=0.015)


def test_mutated_weights_are_clamped(rng):
    genomes = np.ones((1, 100, NETWORK.size), np.float32)
    vary(genomes, NETWORK, SSNESettings(clamp=1.5), Context(rng))
    assert abs(genomes).max() == 1.5


def test_populations_share_ancestors_and_are_redrawn_until_a_team_scores(rng):
    config = configure(SMALL, "method.id=ccea", "method.episodes=1")
    evolution = config.method.optimizers(config.spec, Context(rng))["populations"]

    def generation(best_return):
        members = evolution.ask()["members"]
        returns = np.zeros(12)
        returns[5] = best_return
        evolution.tell(Result(returns, returns, np.ones(12, int)))
        return members

    first, second, third = generation(0), generation(1), generation(0)
    assert (first[:, 0] == first[:, 1]).all()
    assert not np.isin(first, second).all(axis=2).any()
    assert (third[:, 0] != third[:, 1]).any()
    assert (third == second[5]).all(axis=2).any(axis=0).all()
