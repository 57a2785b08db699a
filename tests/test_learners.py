import numpy as np
import pytest
import torch

from mahrl.jobs import Result
from mahrl.learners import losses
from mahrl.learners.adam import Adam
from mahrl.learners.settings import SkillSettings
from mahrl.learners.skills import SkillLearners
from mahrl.networks.routed import Routed
from mahrl.replay.ring import Ring
from mahrl.spec import Skill, Spec

SPEC = Spec(("a_0", "b_0"), ("a", "b"), 2, 1, 5, (), (Skill("x", 0), Skill("y", 1)), 1)


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


def test_adam_matches_torchs():
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    adam, reference = Adam(ours, 0.1), torch.optim.Adam([theirs], 0.1)
    for step in range(20):
        theirs.grad = torch.linspace(-1, 2, 5) * (step - 7)
        adam.step(theirs.grad)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_td3_targets_worked_out_on_paper():
    action, normal = torch.tensor([0.0, 0.0, 0.9]), torch.tensor([1.0, -5.0, 1.0])
    assert losses.smoothed_action(action, normal, 0.2, 0.4).tolist() == pytest.approx(
        [0.2, -0.4, 1]
    )
    reward, discount = torch.tensor([1.0, 1.0]), torch.tensor([0.5, 0.0])
    q = torch.tensor([[4.0, 9.0], [6.0, 7.0]])
    assert losses.clipped_double_q_target(reward, discount, q).tolist() == [3, 1]


def test_the_actor_loss_worked_out_on_paper():
    q, drive = torch.tensor([[[1.0], [3.0]]]), torch.tensor([[[1.0, 2.0], [0.0, -3.0]]])
    assert losses.actor_loss(q, drive, 0.5).item() == (0.5 * 14 - 4) / 2


def test_the_ring_keeps_the_latest_frames_across_a_reload():
    ring, copy = Ring(4), Ring(4)
    ring.add({"x": np.arange(3)})
    ring.add({"x": np.arange(3, 6)})
    copy.load(ring.state())
    for each in (ring, copy):
        each.add({"x": np.array([6])})
        assert each.columns["x"].tolist() == [4, 5, 6, 3]
    ring.add({"x": np.arange(10, 20)})
    assert sorted(ring.columns["x"]) == [16, 17, 18, 19]


def learn(reward, *, terminated=False, **keys):
    """Skills trained on random steps, where `reward(observations, actions)` pays both."""
    rng, frames = np.random.default_rng(0), 2000
    settings = SkillSettings(**{"first_updates": 900, "batch": 64, "tau": 0.2} | keys)
    skills = SkillLearners(settings, SPEC, rng, "cpu")
    seen, after = rng.random((2, frames, 2, 2), np.float32)
    actions = rng.uniform(-1, 1, (frames, 2, 1)).astype(np.float32)
    transitions = {
        "episode": np.arange(frames) // 5,
        "observations": seen,
        "actions": actions,
        "skill_rewards": reward(seen, actions).astype(np.float32),
        "next_observations": after,
        "terminated": np.full((frames, 2), terminated),
        "skill": np.zeros((frames, 2), int),
    }
    skills.tell(Result(np.zeros(1), np.zeros(1), np.array([frames]), {}, transitions), rng)
    skills.update(rng)
    inputs, actor = np.array([[0.2], [0.8]], np.float32), settings.actor(1, 1)
    return skills.metrics(), np.tanh(Routed.cross(actor, skills.champion()["skills"][0], inputs))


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
