import random

import numpy as np
import pytest
from support import SMALL, configure

from mahrl.core.context import Context
from mahrl.jobs import Result
from mahrl.networks.dense import Dense
from mahrl.populations import formation, selection
from mahrl.populations.ancestry import FOUNDER, OFFSPRING, Ancestry
from mahrl.populations.coevolution import member_fitness
from mahrl.populations.formation import Roster
from mahrl.populations.selection import Member
from mahrl.populations.settings import CoevolutionSettings
from mahrl.populations.ssne import Populations
from mahrl.populations.variation import SSNE

NETWORK = Dense((9, 20, 10))  # layers of 200 and 210 weights
STILL = {"mutation": 0, "crossover": 0, "blend": 0, "output_shift": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def numbered(members, **keys):
    """One population whose every weight is its member's row."""
    genomes = np.arange(members, dtype=np.float32)[None, :, None].repeat(NETWORK.size, axis=2)
    settings = CoevolutionSettings(
        selection={"extinction": 0} | keys, variation={"id": "ssne"} | STILL
    )
    return Populations(genomes, NETWORK, settings, Context(np.random.default_rng(0)))


def vary(genomes, rng, **keys):
    SSNE(id="ssne", **{"clamp": 1e6, "mutated_share": 0.05, "mutation_scale": 0.1} | keys).vary(
        genomes, NETWORK, Context(rng)
    )


def evolving(rng, *overrides):
    config = configure(SMALL, "method.id=ccea", "method.episodes=1", *overrides)
    return config.method.optimizers(config.spec, Context(rng))["populations"]


def told(evolution, returns, **more):
    members, returns = evolution.ask()["members"], np.array(returns, float)
    evolution.tell(Result(returns, returns, np.ones(len(returns), int), **more))
    return members


def pairs(*fitness):
    return np.array(fitness, float)[None, :, None].repeat(2, axis=2)


def test_every_member_plays_in_evals_shuffled_teams(rng):
    formed = formation.Shuffled(id="").form(Roster(populations=3, members=30, evals=2), rng)
    assert [np.bincount(column).tolist() for column in formed.T] == [[2] * 30] * 3
    assert (formed[:, 0] != formed[:, 1]).mean() > 0.8


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [("max", [[4, 8], [8, 4]]), ("mean", [[2.5, 5], [4.5, 3]]), ("min", [[1, 2], [1, 2]])],
)
def test_fitness_reduces_a_members_teams(reduction, expected):
    formed, scores = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([[1], [2], [4], [8.0]])
    assert (
        member_fitness(formed, scores[:, None].repeat(2, axis=1), 2, reduction)[..., 0].tolist()
        == expected
    )


def test_a_lineage_score_weighs_the_last_ten_fitnesses_against_the_present():
    populations = numbered(2)
    assert populations.lineage_scores(pairs(4, 0))[0, 0, 0] == 4
    for fitness in [100, *range(1, 11)]:
        populations.score(pairs(fitness, 0))
    assert populations.lineage_scores(pairs(2, 0))[0, 0, 0] == 0.75 * 5.5 + 0.25 * 2


def test_elites_are_kept_by_fitness_and_by_lineage_and_offspring_inherit_a_line():
    populations = numbered(10, elites=0.2, tournament=200)
    populations.score(pairs(0, 0, 0, 9, 0, 0, 0, 0, 0, 0))
    populations.score(pairs(1, 1, 1, 0, 1, 1, 1, 2, 1, 1))
    populations.breed()
    assert populations.genomes[0, :, 0].tolist() == [7, 7, 7, 3, 7, 7, 7, 7, 7, 7]
    assert populations.lines[0, 0, :, 0].tolist() == [2, 2, 2, 0, 2, 2, 2, 2, 2, 2]


def test_the_discounted_return_only_breaks_ties():
    config, rng = configure(SMALL, "method.id=ccea", "method.episodes=1"), np.random.default_rng(0)
    evolution = config.method.optimizers(config.spec, Context(rng))["populations"]
    members, (returns, discounted) = evolution.ask()["members"], np.zeros((2, 12))
    returns[:3], discounted[:3] = [1, 1, 0.9], [0.5, 0.6, 0.9]
    evolution.tell(Result(returns, discounted, np.ones(12, int)))
    np.testing.assert_array_equal(evolution.champion()["members"][0], members[1])


def test_each_member_meets_the_champions_and_further_evals_are_shuffled(rng):
    rule, roster = formation.WithChampions(id=""), Roster(populations=2, members=3, evals=2)
    formed = rule.form(roster, rng)
    assert formed[:6].tolist() == [[0, 3], [1, 3], [2, 3], [3, 0], [3, 1], [3, 2]]
    assert np.sort(formed[6:], axis=0).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert rule.count(roster) == 9


@pytest.mark.parametrize(("famous", "partners"), [(0, {3}), (2, {4, 5})])
def test_partners_come_from_the_hall_of_fame_once_it_has_any(famous, partners, rng):
    rule, roster = formation.WithTheFamous(id=""), Roster(2, 3, 10, famous)
    formed = rule.form(roster, rng)
    assert set(formed.max(axis=1)) == partners
    assert [np.bincount(column)[:3].tolist() for column in formed.T] == [[10] * 3] * 2
    assert len(formed) == rule.count(roster)


@pytest.mark.parametrize("rule", ["champions", "hall_of_fame"])
def test_partners_are_the_genomes_that_did_best(rule, rng):
    evolution = evolving(rng, f"method.formation={rule}")
    best = told(evolution, np.arange(24) == 5)[5]
    members = evolution.ask()["members"]
    assert (members[:12, 1] == best[1]).all()
    assert (members[12:, 0] == best[0]).all()


@pytest.mark.parametrize(
    ("per", "names", "networks"),
    [("agent", ["uav_0", "uav_1"], 2), ("type", ["uav"], 1), ("team", ["team"], 2)],
)
def test_a_population_serves_an_agent_a_type_or_the_team(per, names, networks, rng):
    evolution = evolving(rng, f"method.population_per={per}", "method.variation.mutation=0")
    members = told(evolution, np.arange(12))
    assert (evolution.names, members.shape[1]) == (names, networks)
    assert (evolution.champion()["members"][0] == members[11]).all()


def test_each_member_gets_its_own_agents_credit(rng):
    evolution = evolving(rng, "method.credit=D")
    without = -np.stack([np.arange(12.0), np.zeros(12)], axis=1)[..., None]
    members = told(evolution, np.arange(12) == 2, counterfactuals=without)
    assert evolution.populations.lines[0, :, :, 0].tolist() == [list(range(12)), [0] * 12]
    assert (evolution.champion()["members"][0] == members[2]).all()


def test_a_migrant_takes_an_offsprings_place_with_no_past():
    populations = numbered(4, elites=0.5)
    populations.score(pairs(5, 6, 0, 1))
    populations.breed(np.full((1, NETWORK.size), 9, np.float32))
    assert populations.genomes[0, :3, 0].tolist() == [0, 1, 9]
    assert populations.line_lengths[0, :, 0].tolist() == [1, 1, 0, 1]


def test_the_family_tree_keeps_the_living_lines_and_forgets_the_rest(rng):
    ancestry, lines = Ancestry(1, 50), [[i] for i in range(50)]
    ancestry.add(np.s_[:, :], FOUNDER, 0)
    for generation in range(1, 1000):
        parents = rng.integers(50, size=50)
        ancestry.add((0, np.arange(50)), OFFSPRING, generation, (0, parents))
        lines = [[*lines[parent], 50 * generation + i] for i, parent in enumerate(parents)]
    table, row, found = ancestry.state()["table"], ancestry.living[0, 7], []
    while row >= 0:
        found.append(table["id"][row])
        row = table["parent"][row]
    assert found[::-1] == lines[7]
    assert len(table["id"]) < 10_000


def test_the_output_shift_moves_one_outputs_bias(rng):
    genomes = np.zeros((1, 2000, NETWORK.size), np.float32)
    vary(genomes, rng, **STILL | {"mutation": 1, "output_shift": 50})
    assert abs(genomes[..., :-10]).max() < 5
    assert genomes[..., -10:].sum(axis=2).std() == pytest.approx(50, rel=0.1)


def test_statistics_worked_out_on_paper():
    populations = numbered(2)
    populations.score(pairs(1, 4))
    expected = {"fitness_max": 4, "fitness_mean": 2.5, "fitness_min": 1, "diversity": 0.5}
    expected |= {"fitness_q1": 1, "fitness_q3": 4}
    assert populations.metrics() == [
        expected | {"hall_of_fame": 4, "lineage_score": 2.5, "lines_alive": 2}
    ]


def test_an_extinction_spares_elites_and_brings_back_the_famous():
    populations = numbered(10, elites=0.1, extinction=1, extinction_magnitude=1, hall_of_fame=1)
    populations.score(pairs(*range(10)))
    populations.restart(populations.genomes)
    populations.score(pairs(0, 0, 50, 0, 0, 0, 0, 0, 0, 0))
    populations.genomes[0, 2] = 20
    populations.breed()
    firsts = populations.genomes[0, :, 0]
    assert sorted(firsts[firsts >= 1]) == [2, 20]


def test_anchors_are_good_and_unlike_each_other():
    members = [Member(row, [-row], [-row]) for row in range(9)]
    behaviour = np.array([0, 0.1, 5, 5.1, -3, 99, 99, 99, 99], np.float32)[:, None]
    assert selection.anchors(members, behaviour, [0], 2) == [3, 4]


def test_selection_leaves_the_users_generator_alone():
    populations, before = numbered(6), random.getstate()
    populations.score(pairs(*range(6)))
    populations.breed()
    assert random.getstate() == before


def test_crossover_swaps_whole_neurons(rng):
    genomes = numbered(2).genomes.repeat(50, axis=0)
    vary(genomes, rng, **STILL | {"crossover": 1})
    assert (genomes.sum(axis=1) == 1).all()
    assert 0.1 < genomes[:, 0].mean() < 0.4
    for layer in NETWORK.layers(genomes):
        assert (layer == layer[..., :1, :]).all()


def test_a_blend_lies_between_its_parents(rng):
    genomes = numbered(2).genomes.repeat(500, axis=0)
    vary(genomes, rng, **STILL | {"blend": 0.15})
    assert (genomes == genomes[..., :1]).all()
    assert ((genomes > 0) & (genomes < 1)).mean() == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize(
    ("noise", "median"), [("gaussian", 0.674), ("laplace", 0.693), ("uniform", 0.5)]
)
def test_mutation_changes_few_weights_by_the_stated_mixture(noise, median, rng):
    genomes = np.full((1, 8000, NETWORK.size), 1000, np.float32)
    settings = {"mutation": 0.9, "mutated_share": 0.05, "mutation_scale": 1e-4, "noise": noise}
    vary(genomes, rng, **STILL | settings)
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
    vary(genomes, rng, clamp=1.5)
    assert abs(genomes).max() == 1.5


def test_populations_share_ancestors_and_are_redrawn_until_a_team_scores(rng):
    evolution = evolving(rng)
    first, second, third = (told(evolution, best * (np.arange(12) == 5)) for best in (0, 1, 0))
    assert (first[:, 0] == first[:, 1]).all()
    assert not np.isin(first, second).all(axis=2).any()
    assert (third[:, 0] != third[:, 1]).any()
    assert (third == second[5]).all(axis=2).any(axis=0).all()


def test_a_tournament_goes_to_the_fittest_and_ties_to_the_discounted_return():
    fitness = np.array([[[1.0, 9], [2, 0], [2, 1]]])
    winners = selection.parents(fitness, 9000, 2, np.random.default_rng(0))
    assert np.bincount(winners[0]) / 9000 == pytest.approx([1 / 9, 3 / 9, 5 / 9], abs=0.02)
