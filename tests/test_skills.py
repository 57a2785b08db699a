import numpy as np
import pytest
import torch

from mahrl.core.context import Context
from mahrl.core.spaces import Space
from mahrl.core.spec import Skill, Spec
from mahrl.groups import Groups
from mahrl.jobs import Result
from mahrl.learners.skills.actors import ActorSkillLearners
from mahrl.learners.skills.settings import SkillSettings
from mahrl.networks.routed import cross
from mahrl.policies.options import Options
from mahrl.policies.skills import ActorSkills

SPACES = (Space("Box", (2,)),) * 2, (Space("Box", (1,), low=(-1,), high=(1,)),) * 2
SPEC = Spec(("a_0", "b_0"), ("a", "b"), *SPACES, 5, (), (Skill("x", 0), Skill("y", 1)), 1)


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


def learn(reward, *, terminated=False, **keys):
    """Skills trained on random steps, where `reward(observations, actions)` pays both."""
    rng, frames = np.random.default_rng(0), 2000
    keys = {"hidden": [32, 32], "actor_rate": 1e-3, "critic_rate": 3e-3} | keys
    settings = SkillSettings(
        **{
            "learner": "td3",
            "first_updates": 900,
            "first_frames": 1,
            "updates_per_frame": 5e-4,
            "batch": 64,
            "tau": 0.2,
        }
        | keys
    )
    sets = Groups.sharing(SPEC, settings.shared_by)
    lower = ActorSkills(SPEC, Options(SPEC, False), settings.network(SPEC), sets, False)
    skills = ActorSkillLearners(settings, lower, None, Context(rng))
    seen, after = rng.random((2, frames, 2, 2), np.float32)
    actions = rng.uniform(-1, 1, (frames, 2, 1)).astype(np.float32)
    transitions = {
        "next_times": 1 + np.arange(frames) % 5,
        "episode": np.arange(frames) // 5,
        "observations": seen,
        "actions": actions,
        "skill_rewards": reward(seen, actions).astype(np.float32),
        "next_observations": after,
        "terminated": np.full((frames, 2), terminated),
        "acted": np.ones((frames, 2), bool),
        "option": np.zeros((frames, 2), int),
    }
    skills.tell(Result(np.zeros(1), np.zeros(1), np.ones(1, int), frames, {}, transitions))
    skills.update()
    inputs, actor = np.array([[0.2], [0.8]], np.float32), settings.build(1, 1)
    return skills.metrics(), np.tanh(cross(actor, skills.champion()["skills"][0], inputs))


@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1)])
def test_values_bootstrap_unless_the_episode_terminated(terminated, value):
    metrics, _ = learn(lambda seen, _: np.ones(seen.shape), terminated=terminated, gamma=0.9)
    assert metrics["skill_q/x"] == pytest.approx(value, rel=0.05)


def test_each_skill_learns_its_own_reward_from_its_own_inputs():
    metrics, actions = learn(lambda seen, actions: -((actions - seen * [1, -1]) ** 2))
    np.testing.assert_allclose(actions[..., 0], [[0.2, 0.8], [-0.2, -0.8]], atol=0.15)
    assert metrics["replay/updates"] == 901


def test_skills_shared_by_type_learn_only_from_that_type():
    goals = np.array([[0.5, 0.5], [-0.5, -0.5]])
    metrics, actions = learn(lambda _, actions: -((actions - goals) ** 2), shared_by="type")
    np.testing.assert_allclose(actions.mean(axis=(1, 2)), [0.5, 0.5, -0.5, -0.5], atol=0.15)
    assert "skill_q/b/y" in metrics


def test_use_and_return_worked_out_on_paper():
    metrics, _ = learn(lambda seen, _: np.full(seen.shape, 0.5), first_updates=0)
    assert (metrics["skill_use/a_0/x"], metrics["skill_use/b_0/y"]) == (1, 0)
    assert metrics["skill_return/x"] == 2.5
    assert metrics["replay/fill"] == 2000 / 50_000
