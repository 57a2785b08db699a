"""Teams that draw their actions, and teams made of two others' agents."""

from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
from support import configure
from test_methods import BOXES, MIXED

from mahrl.core.context import Clock, Context
from mahrl.core.observations import ObservationBatch
from mahrl.errors import RunError
from mahrl.evaluation.export import exported
from mahrl.jobs import Job
from mahrl.policies.cross_play import CrossPlayPolicy, TrainedTeam
from mahrl.runs.team import Team

FIRST_KIND = np.array([True, False, True, False])
STOCHASTIC = [
    ("ppo", {}, MIXED),
    ("mappo", {}, MIXED),
    ("a3c", {"agents": {"big": {"hidden": [3]}, "scout_1": {"hidden": []}}}, MIXED),
    ("sac", {"shared_by": "type"}, BOXES),
    ("sac", {"connected": {"hold": 2}}, BOXES),
]
DETERMINISTIC = [
    ("dqn", {}, {}),
    ("matd3", {}, BOXES),
    ("td3", {"connected": {"hold": 2}, "agents": {"big": {"noise": 0}}}, BOXES),
    ("ccea", {"population_per": "type", "normalise_observations": True}, MIXED),
    ("merl", {}, BOXES),
    (
        "hierarchical",
        {"selector": "evolved", "skills": {"shared_by": "type"}},
        BOXES | {"skills": True},
    ),
]


def crowd(method, keys, domain):
    source = {"domain": {"id": "toys:Crowd", **domain}, "method": {"id": method, **keys}}
    return configure(source | {"budget": {"frames": 1e6}})


def drawn_team(config, seed):
    rng = np.random.default_rng(seed)
    optimizers = config.method.optimizers(config.spec, Context(rng, "cpu", Clock(), 1, 1))
    team = {k: v for each in optimizers.values() for k, v in each.champion().items()}
    return {name: rng.normal(0, 0.2, array.shape).astype("f") for name, array in team.items()}


def observations_of(spec, episodes, alike=False):
    observed = ObservationBatch(spec)
    observed.allocate(episodes)
    shape = observed.observations.shape
    observed.observations[:] = np.random.default_rng(0).normal(size=shape[alike:])
    return observed


def actions(policy, team, episodes=50, alike=False):
    policy.start(Job.greedy(team, np.arange(episodes, dtype=np.uint64)))
    return policy.act(observations_of(policy.spec, episodes, alike), np.arange(episodes)).copy()


def marking(agents):
    return {"sampled": np.float32(agents)[None, :, None]}


@pytest.mark.parametrize(("method", "keys", "domain"), STOCHASTIC + DETERMINISTIC)
def test_each_agent_of_a_mixed_team_acts_as_in_its_own(method, keys, domain):
    config = crowd(method, keys, domain)
    policy, first, second = (
        config.method.policy(config.spec),
        *map(drawn_team, [config] * 2, (1, 2), strict=True),
    )
    assert policy.is_stochastic == ((method, keys, domain) in STOCHASTIC)
    second |= marking([1] * 4) if policy.is_stochastic else {}
    one, other = actions(policy, first), actions(policy, second)
    differs = (one != other).any(axis=(0, 2))
    assert differs[FIRST_KIND].any()
    assert differs[~FIRST_KIND].any()
    mixed = actions(policy, policy.mixed(first, second, FIRST_KIND))
    np.testing.assert_array_equal(mixed, np.where(FIRST_KIND[:, None], other, one))


def test_agents_that_share_a_network_cannot_be_mixed():
    config = crowd("mappo", {}, MIXED)
    team = drawn_team(config, 1)
    with pytest.raises(RunError, match="agents that share members"):
        config.method.policy(config.spec).mixed(team, team, np.arange(4) == 0)


@pytest.mark.parametrize(("method", "keys", "domain"), STOCHASTIC)
def test_marked_agents_draw_their_actions_in_play_in_a_cast_and_in_onnx(method, keys, domain):
    config, episodes = crowd(method, keys, domain), 4000
    spec, marked = config.spec, np.array([True, True, False, False])
    policy, greedy = config.method.policy(spec), drawn_team(config, 1)
    team, act = greedy | marking(marked), partial(actions, episodes=episodes, alike=True)
    drawn = act(policy, team)
    assert np.ptp(drawn, axis=0).any(axis=1).tolist() == marked.tolist()
    np.testing.assert_array_equal(drawn[:, ~marked], act(policy, greedy)[:, ~marked])
    trained_team = TrainedTeam(config.method.policy, spec, team, np.ones(4, bool))
    np.testing.assert_array_equal(act(CrossPlayPolicy([trained_team], (), spec), {}), drawn)

    job = Job.greedy(greedy, np.arange(episodes, dtype=np.uint64))
    policy.start(replace(job, noise=job.noise + 1))
    observed = observations_of(spec, episodes, alike=True)
    explored = policy.act(observed, np.arange(episodes))
    np.testing.assert_array_equal(drawn[:, marked], explored[:, marked])

    onnxruntime.set_seed(0)
    model = exported(Team(config.method, spec, team, 0)).SerializeToString()
    session = onnxruntime.InferenceSession(model)
    known = {"observations": observed.observations, "action_mask": observed.action_mask}
    known |= {"step": observed.times, "memory": 0 * policy.memory}
    (given,) = session.run(
        ["actions"], {each.name: known[each.name] for each in session.get_inputs()}
    )
    for agent, space in enumerate(spec.action_spaces):
        rows = drawn[:, agent]
        wanted = np.array([np.ravel(space.action(row, row[spec.continuous :])) for row in rows])
        found = given[:, agent, 0 if space.continuous else spec.continuous :][:, : wanted.shape[1]]
        for figure in (np.mean, np.std):
            np.testing.assert_allclose(figure(found, axis=0), figure(wanted, axis=0), atol=0.1)
