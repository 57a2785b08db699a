"""Central critics, dense rewards and MERL."""

import numpy as np
import pytest
from support import configure
from test_methods import train

import mahrl
from mahrl.core.context import Clock, Context
from mahrl.policies.baselines import RandomPolicy
from mahrl.rollout.lockstep import roll_out

pytestmark = pytest.mark.usefixtures("_workers_in_process")


@pytest.mark.parametrize("method", ["ccea", "merl", "mappo", "matd3", "maddpg"])
def test_each_baseline_learns_the_loose_world(method):
    run = mahrl.train(f"rover_loose_{method}", ["workers=0", "budget.score=0.95"], quiet=True)
    assert run.metrics[0]["test/return"] < 0.6
    assert run.summary["test"]["return"] > 0.9


@pytest.mark.parametrize(
    ("method", "reads", "loss"),
    [
        ("ppo", None, 2),
        ("mappo", "observations", 1),
        ("mappo", "state", 1),
        ("td3", None, 1),
        ("matd3", "observations", 0),
        ("maddpg", "state", 0),
    ],
)
def test_a_central_critic_explains_what_a_local_one_cannot(method, reads, loss):
    """Each is paid the other's coin, of variance 1, and on-policy also a coin that nobody sees."""
    keys = [f"method.critic_reads={reads}"] if reads else ["method.shared_by=type"]
    keys.append("method.normalise_rewards=false")
    run = train("Secrets", method, 4000 if "ppo" in method else 600, *keys, luck="ppo" in method)
    losses = [row["loss/spy"] for row in run.metrics if "loss/spy" in row]
    assert np.mean(losses[-6:]) == pytest.approx(loss, abs=0.25)


def learners_after_a_segment(*overrides):
    config = configure("rover_loose_matd3", "domain.agents.truck.count=2", *overrides)
    learners = config.method.optimizers(config.spec, Context(np.random.default_rng(0)))["learners"]
    job = config.plan().job({}, 1, Clock())
    result = roll_out(job, RandomPolicy(config.spec), config.domain.build())
    learners.tell(result)
    return learners, result.transitions


@pytest.mark.parametrize("sharing", ["agent", "type"])
def test_a_row_comes_with_its_own_steps_teammates(sharing):
    learners, steps = learners_after_a_segment(f"method.shared_by={sharing}")
    [batch] = learners._batches(*learners.replay.draw(256, np.random.default_rng(0)), 1)
    for learner in range(len(learners.groups)):
        for row in range(0, 256, 16):
            [[frame, agent]] = np.argwhere(
                steps["actions"][..., 0] == batch.actions[learner, row, 0].item()
            )
            team = batch.team._make(each[learner, row].numpy() for each in batch.team)
            assert learners.groups.of_agent[agent] == learner
            assert (team.seen == steps["observations"][frame].ravel()).all()
            assert (team.actions == steps["actions"][frame]).all()
            assert (team.next_inputs == steps["next_observations"][frame]).all()
            assert (team.others[:, 0] == (np.arange(5) != agent)).all()


def test_targets_use_each_teammates_own_target_actor():
    learners, _ = learners_after_a_segment("method.target_noise=0")
    learners.algorithm.tensors["target_actors"][:] = 0
    learners.algorithm.tensors["target_actors"][:, -1] = learners.algorithm.tensors["actors"].new(
        [20, -20]
    )
    [batch] = learners._batches(*learners.replay.draw(256, np.random.default_rng(0)), 1)
    expected = batch.team.next_others[..., 0].numpy() * [1, 1, 1, -1, -1]
    assert (learners.algorithm.critics_view(batch)[1][..., -9::2].numpy() == expected).all()


def test_dense_rewards_are_weighed_with_the_domains_own():
    keys = ("method.dense_rewards.go_away_from_uav=3", "method.reward_weight=2", "domain.radius=6")
    learners, steps = learners_after_a_segment(*keys, "method.shared_by=agent", "method.envs=1")
    skills = dict(zip(learners.spec.skill_names, steps["skill_rewards"].T, strict=True))
    expected = 2 * steps["rewards"].T + 0.1 * skills["go_to_A"] + 3 * skills["go_away_from_uav"]
    np.testing.assert_allclose(learners.replay.ring.columns["rewards"][:16], expected.T, atol=1e-6)
    assert steps["rewards"].any()


def test_dense_rewards_given_whole_replace_the_inherited_ones():
    assert configure("rover_loose_mappo", "method.dense_rewards={}").method.dense_rewards == {}


def test_merl_owes_its_speed_to_migration():
    def score(period):
        keys = ["workers=0", "budget.frames=3e5", f"method.sync_period={period}"]
        return mahrl.train("rover_loose_merl", keys, quiet=True)

    migrating = score(2)
    assert migrating.summary["test"]["return"] > 0.95 > score(10**6).summary["test"]["return"]
    population = migrating.populations["team"]
    assert population.lineage(population.fitness.argmax())[-1].origin == "migrant"


def test_state_is_refused_where_there_is_none():
    with pytest.raises(mahrl.InputError, match=r"method.critic_reads: the domain has no state"):
        train("Pair", "mappo", 1000, "method.critic_reads=state")
