"""Selectors, what they choose among, and the plan of a generation."""

import numpy as np
import pytest
from support import SMALL, configure, train_small

import mahrl
from mahrl.config.sources import read_layers
from mahrl.core.context import Clock, Context
from mahrl.jobs import Job, Result
from mahrl.plans import Episodes, ExtraTeam
from mahrl.policies.options import Options
from mahrl.rollout.lockstep import roll_out

pytestmark = pytest.mark.usefixtures("_workers_in_process")

SPEC = configure("rover_2uav").spec  # channels: uav, A, B
SEEN = np.float32([[[-1, 0.5, -1, 0.2, 0.1, 0.3, 0.3, -1, -1, -1, -1, -1]]])
ONLY = np.arange(1)


def first_generation(*overrides):
    config = configure(SMALL, "method.episodes=4", *overrides)
    parts = config.method.optimizers(config.spec, Context(np.random.default_rng(0)))
    parameters = {k: v for each in parts.values() for k, v in each.ask().items()}
    extra = [team for each in parts.values() for team in each.extra_teams()]
    job = config.plan().job(parameters, 1, Clock(), extra)
    return parts, roll_out(job, config.method.policy(config.spec), config.worlds["train"].build())


def test_pooling_focusing_and_availability_worked_out_on_paper():
    options, focused = Options(SPEC, compass=True), np.zeros((1, 1, 4), np.float32)
    assert options.strongest(SEEN).ravel() == pytest.approx([0.5, 0.3, -1])
    assert options.available(SEEN, None).ravel().tolist() == [1, 1, 0, 0, *[1] * 6]
    options.focus(SEEN, np.array([[1]]), ONLY, focused)
    assert focused.ravel() == pytest.approx([-1, 0.3, -1, -1])

    chosen, scores = np.zeros((1, 1), int), np.float32([[[1, 2, 9, 9, 0, 0, 0, 0, 0, 0]]])
    options.choose(
        scores,
        options.strongest(SEEN),
        np.zeros((1, 10), bool),
        np.ones((1, 1), bool),
        ONLY,
        chosen,
    )
    assert chosen == 1


def test_spent_skills_are_those_available_at_first_and_not_at_last():
    blind = np.full_like(SEEN, -1)
    steps = {
        "episode": np.array([0, 0, 2, 2, 2]),
        "next_times": np.array([1, 2, 1, 2, 3]),
        "next_observations": np.concatenate([SEEN, blind, SEEN, blind, SEEN]),
        "next_skill_mask": np.zeros((5, 1, 0)),
    }
    result = Result(*np.zeros((3, 3)), transitions=steps)
    assert Options(SPEC, compass=True).spent(result).tolist() == [4, 0, 0]


@pytest.mark.parametrize("sets", ["all", "type"])
def test_compass_moves_go_at_full_speed_along_the_axes(sets):
    keys = ("domain.agents.truck.count=1", f"method.skills.shared_by={sets}", "method.hidden=[]")
    config = configure(SMALL, *keys, "method.population_per=type")
    parts = config.method.optimizers(config.spec, Context(np.random.default_rng(0)))
    policy, members = (
        config.method.policy(config.spec),
        0 * parts["selectors"].champion()["members"],
    )
    for move, expected in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        members[..., move - 4] = move + 1
        parameters = parts["skills"].champion() | {"members": members}
        job = Job.greedy(parameters, np.arange(2, dtype=np.uint64), record=True)
        actions = roll_out(job, policy, config.domain.build()).transitions["actions"]
        np.testing.assert_allclose(actions, np.broadcast_to(expected, actions.shape), atol=1e-6)


def test_a_choice_is_held_for_k_steps():
    keys = ("method.population_per=type", "method.rematches=0.5", "method.hidden=[16]")
    steps = first_generation("method.selector={id: random, hold: 3}", *keys)[1].transitions
    changed = (steps["option"][1:] != steps["option"][:-1]).any(axis=1)
    assert set(steps["next_times"][1:][changed]) == {1, 4, 7, 10}


def test_dqn_discounts_a_held_choice_by_gamma_to_the_k():
    """Only choices are drawn. Each sums up to three rewards, and then bootstraps."""
    keys = ("method.selector={id: dqn, hold: 3, gamma: 0.5, n_step: 1}", "method.rematches=0.5")
    parts, result = first_generation(*keys, "domain.radius=0", "domain.steps=8")
    result.transitions["rewards"][:] = 1
    parts["dqn"].tell(result)
    rows, weights = parts["dqn"].replay.draw(256, np.random.default_rng(0))
    batch, times = (
        parts["dqn"]._batches(rows, weights, 1)[0],
        parts["dqn"].replay.take("next_times", rows),
    )
    found = zip(
        times.ravel(), batch.rewards.ravel().tolist(), batch.discounts.ravel().tolist(), strict=True
    )
    assert set(found) == {(1, 1.75, 0.125), (4, 1.75, 0.125), (7, 1.5, 0.25)}


def test_practice_teams_play_one_skill_each_and_their_frames_count():
    steps = first_generation("method.skills.practice_teams=3")[1].transitions
    team = steps["episode"] // 4
    assert [set(steps["option"][team == 12 + i].ravel()) for i in range(3)] == [{0}, {1}, {2}]
    plain, practised = (
        train_small("budget.generations=1", f"method.skills.practice_teams={n}").metrics[1]
        for n in (0, 3)
    )
    assert practised["frames"] > 1.2 * plain["frames"]
    assert practised["replay/fill"] == 1


def test_a_probes_worst_worlds_are_played_again_until_others_take_their_place():
    plan = Episodes(teams=2, episodes=4, probes=1, rematches=2)
    parameters = {"members": np.zeros((2, 1, 1))}
    probe = ExtraTeam({"members": np.ones((1, 1, 1))}, is_probe=True)

    def generation(number, *probed):
        job = plan.job(parameters, 1, Clock(0, number), [probe])
        heard = plan.advance(Result(*[np.array([0] * 8 + list(probed))] * 3))
        assert (job.parameters["members"].ravel().tolist(), len(heard.returns)) == ([0, 0, 1], 8)
        assert (job.seeds[0] == job.seeds[1]).all()
        return job.seeds[0].tolist(), job.seeds[2].tolist()

    (_, first), (played, second) = generation(0, 1, 0, 1, 1), generation(1, 1, 1, 1, 0)
    assert [seed in first for seed in played] == [True, False, False, False]
    assert (
        generation(2, 1, 1, 1, 1)[0][:2]
        == generation(3, 1, 1, 1, 1)[0][:2]
        == [second[3], first[1]]
    )


def skills_of(run, at="last"):
    return mahrl.load(run.path, at).parameters["skills"][0]


def test_frozen_skills_stay_put_while_selectors_go_on(small_run):
    run = train_small("method.skills.freeze_after=25000")
    updates = [row["replay/updates"] for row in run.metrics if "replay/updates" in row]
    assert 0 < updates[3] == updates[-1]
    longer = train_small("method.skills.freeze_after=25000", "budget.generations=10")
    assert (skills_of(longer) == skills_of(run)).all()
    assert (skills_of(small_run) != skills_of(run)).any()
    assert longer.summary["digest"] != run.summary["digest"]


def test_skills_move_to_another_world_by_name(small_run):
    world = "domain.pois.Z={count: 1, coupling: {uav: 1}}", "domain.agents.uav.count=3"
    source = f"method.skills.source={small_run.path}", "budget.generations=2"
    theirs = skills_of(small_run)  # A's two, then the UAVs' two; here Z's come between
    ours = skills_of(train_small(*world, *source), at=0)
    assert (ours[[0, 1, 4, 5]] == theirs).all()
    assert not np.isin(ours[2:4], theirs).all()

    frozen = (*world, *source, "method.skills.freeze_after=0")
    with pytest.raises(mahrl.InputError, match=r"no skill 'go_to_Z'.*never learn.*stand_ins"):
        train_small(*frozen)
    stand_ins = "method.skills.stand_ins={go_to_Z: go_to_A, go_away_from_Z: go_away_from_A}"
    assert (skills_of(train_small(*frozen, stand_ins)) == theirs[[0, 1, 0, 1, 2, 3]]).all()
    with pytest.raises(mahrl.InputError, match=r"source: its skills have hidden \[8\], and these"):
        train_small(*source, "method.skills.hidden=[9]")


@pytest.mark.parametrize(
    ("overrides", "solved"),
    [
        (["method.skills.learner=ddpg"], True),
        (["method.skills.learner=sac", "method.population_per=agent"], True),
        (["method.selector=both"], True),
        (["method.selector=dqn"], True),
        (["method.skills.learner=random", "budget.frames=3e5"], False),
        (["method.selector=random", "budget.frames=2e5"], False),
    ],
    ids=str,
)
def test_both_levels_must_learn_to_solve_rover_2uav(overrides, solved):
    run = mahrl.train("rover_2uav", ["workers=0", "budget.score=0.95", *overrides], quiet=True)
    assert run.summary["test"]["success"] == pytest.approx(int(solved), abs=0.13)


def test_a_run_gives_its_populations_fitness_and_lineage():
    run = train_small("method.selector={id: both, sync_period: 7}")
    population = run.populations["uav_1"]
    logged = [row for row in run.metrics if "train/return" in row][-1]
    assert (list(run.populations), len(population)) == (["uav_0", "uav_1"], 12)
    assert population.fitness.max() == logged["fitness_max/uav_1"]
    champion = mahrl.load(run.path, "last").parameters["members"][0, 1]
    assert (population.genomes == champion).all(axis=1).any()

    lines = [population.lineage(member) for member in range(12)]
    assert [(line[0].id, line[0].fitness) for line in lines] == list(
        zip(population.ids, population.fitness, strict=True)
    )
    assert [(line[0].origin, line[0].born) for line in lines].count(("migrant", 7)) == 1
    longest = max(lines, key=len)
    assert [each.origin for each in longest] == ["offspring"] * (len(longest) - 1) + ["founder"]
    assert [each.born for each in longest] == sorted({each.born for each in longest}, reverse=True)
    assert train_small("method.id=random", "budget.generations=1").populations == {}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["selector=dqn", "credit=D"], "credit: has no use with dqn selectors"),
        (["selector=random", "hidden=[4]"], "hidden: has no use"),
        (["selector.sync_period=3"], "selector.sync_period: unknown key"),
        (["selector=evolvd"], "selector.id: unknown selector 'evolvd'; did you mean 'evolved'"),
        (["selector=dqn", "network=gru"], "network: DQN selectors cannot train a network with"),
        (["skills.learner=sac", "skills.actor_every=3"], "actor_every: has no use with .*sac"),
        (["skills.stand_ins={a: b}"], "stand_ins: has no use without method.skills.source"),
        (["formation=hall_of_fame", "selection.hall_of_fame=0"], "must be above 0"),
        (["formation=champions"], "formation: has no use with a single population"),
        (["credit=D", "selector=random"], "credit: has no use with random selectors"),
        (["fitness=min"], "fitness: has no use unless method.evals is above 1"),
        (["rematches=0.1"], "rematches: is less than one of the 6 episodes"),
        (["selector=dqn", "skills.recorded_episodes=2"], "DQN records them all"),
        (["id=a3c", "critic_reads=state"], "critic_reads: unknown key"),
        (["id=mappo", "dense_rewards={go_to_a: 1}"], "go_to_a: unknown skill; did you mean"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(overrides, message):
    with pytest.raises(mahrl.InputError, match=f"method.*{message}"):
        configure("rover_2uav", *(f"method.{each}" for each in overrides))


def test_a_parts_keys_may_come_before_its_id_and_shared_ones_survive_a_change(caplog):
    keys = ("method.selector.sync_period=5", "method.SELECTOR.hold=2", "method.selector=Both")
    selector = configure("rover_2uav", *keys).method.selector
    assert (selector.id, selector.sync_period, selector.hold) == ("both", 5, 2)
    base = {"extends": "rover_2uav", "method.selector": {"id": "both", "hold": 2, "rate": 0.1}}
    assert configure(base, "method.selector.id=evolved").method.selector.hold == 2
    assert caplog.messages == [
        "method.selector.id is now evolved, which drops method.selector.rate"
    ]


def test_a_selector_that_does_not_evolve_drops_inherited_keys_of_evolution(caplog):
    assert configure("rover_2uav_reference", "method.selector=dqn").method.hidden == (256, 256)
    assert "drops method.rematches, method.fitness, method.selection" in caplog.text


def test_an_agent_that_joins_during_a_hold_chooses_at_once():
    domain = "domain={id: 'toys:Crowd', skills: true, actions: [box, box, box]}"
    steps = first_generation(domain, "method.selector={id: random, hold: 10}")[1].transitions
    assert (steps["option"][steps["acted"]] >= 0).all()
    assert (np.diff(steps["option"][:, 0])[steps["next_times"][1:] > 1] == 0).all()


def test_the_ladders_configs_differ_only_in_world_and_budget():
    rungs = ["2uav", "chain4", "6uav", "tight", "trucks", "12uav"]
    for rung in [*rungs, "split", "tour", "cue", "search", "swarm"]:
        keys = dict(read_layers(f"rover_{rung}")[-1].entries)
        assert keys["method"] == {"id": "hierarchical"}
        assert keys.keys() <= {"seed", "domain", "method", "budget"}
