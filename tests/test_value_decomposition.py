"""VDN and QMIX on games whose values are known, and the keys that came with them."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from support import configure

import mahrl
from mahrl.core.context import Context
from mahrl.learners.value_decomposition.sequences import Seen, Sequences
from mahrl.networks import autograd
from mahrl.networks.recurrent import Recurrent

QUICK = {"hidden": [16], "envs": 8, "steps": 4, "warmup": 64, "updates_per_frame": 0.2}
QUICK |= {"rate": 5e-3, "tau": 0.1, "network": "dense"}


class Game(ParallelEnv):
    """Two agents who see the stage. `play` gives the next stage, or None, and their rewards."""

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["agent_0", "agent_1"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.stage, self.coin = list(self.possible_agents), 0, seed % 2
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        agents = self.agents
        self.stage, paid = self.play(*(actions[agent] for agent in agents))
        self.agents = [] if self.stage is None else agents
        rewards = dict(zip(agents, np.broadcast_to(paid, 2), strict=True))
        over = dict.fromkeys(agents, self.stage is None)
        return dict.fromkeys(agents, self.stage or 0), rewards, over, {}, {}


class TwoStep(Game):
    """The QMIX paper's: a sure 7, or a game whose best is 8 and whose payoffs are no sum."""

    def play(self, first, second):
        if self.stage == 0:
            return 1 + first, 0
        return None, 7 if self.stage == 1 else [[0, 1], [1, 8]][first][second]


class Differ(Game):
    def play(self, first, second):
        return None, float(first != second)


class Gift(Game):
    """Giving costs the giver 1, and pays the other 3."""

    def play(self, first, second):
        return None, (3 * second - first, 3 * first - second)


class Recall(Game):
    """A coin is shown, then hidden, and then both must name it."""

    def play(self, first, second):
        if self.stage == 0 and not getattr(self, "was_shown", False):
            self.was_shown = True
            return 1 + self.coin, 0
        if self.stage:
            return 0, 0
        self.was_shown = False
        return None, float(first == second == self.coin)


def train(game, method, frames, **keys):
    config = {
        "workers": 0,
        "domain": {"id": f"test_value_decomposition:{game}", "sides": "one", "isolate": []},
        "method": {"id": method} | (QUICK if method in ("vdn", "qmix") else {}) | keys,
        "budget": {"frames": frames},
        "validation": {"every": 10**6},
    }
    return mahrl.train(config, quiet=True)


@pytest.mark.parametrize(("method", "best"), [("vdn", 7), ("qmix", 8)])
def test_only_a_mixer_finds_the_best_of_the_two_step_game(method, best):
    """Under random play, the nearest sum values the second game's best at 6.5."""
    run = train("TwoStep", method, 4000, epsilon=1, td_lambda=0)
    assert run.summary["test"]["return"] == best
    assert run.summary["test"]["summed_return"] == 2 * best


@pytest.mark.parametrize("method", ["qmix", "mappo"])
def test_agents_that_share_a_network_differ_only_by_their_ids(method):
    scores = [train("Differ", method, 6000, agent_id=each).summary for each in (True, False)]
    assert scores[0]["test"]["return"] == 1
    assert scores[1]["test"]["return"] < 0.7


def test_the_team_reward_makes_agents_give():
    keys = {"envs": 8, "steps": 16, "rate": 3e-3}
    selfish, generous = (train("Gift", "mappo", 3000, team_reward=x, **keys) for x in (0, 1))
    assert selfish.summary["test"]["return"] < 0.2
    assert generous.summary["test"]["return"] == 2


def test_memory_is_carried_into_a_sequence():
    """Sequences of two steps are shorter than the episodes."""
    network = {"id": "gru", "units": 16}
    assert train("Recall", "vdn", 3000, network=network, steps=2).summary["test"]["return"] == 1
    assert train("Recall", "vdn", 3000).summary["test"]["return"] < 0.7


def test_lambda_returns_on_paper():
    """Each agent's best value is 2, so the team's is 4. The third step terminates."""
    keys = {"id": "vdn", "network": "dense", "hidden": [], "td_lambda": 0.25, "agent_id": False}
    config = configure(
        {"domain": {"id": "test_value_decomposition:Differ"}, "method": keys}, "budget.frames=1e4"
    )
    learner = config.method.LEARNER(config.method, config.spec, Context(np.random.default_rng(0)))
    for name in ("actors", "target_actors"):
        learner.tensors[name].zero_()[0, -2:] = torch.tensor([2.0, 9.0])

    def seen(frames):
        mask = torch.tensor([True, False]).expand(frames, 2, 2)  # the 9 is not allowed
        present = torch.ones(frames, 2, dtype=torch.bool)
        return Seen(torch.zeros(1, 2 * frames, 3), mask, present, torch.zeros(frames, 0))

    flags, rewards = torch.ones(1, 8, 1, dtype=torch.bool), torch.tensor([1.0, 2.0, 3.0, 5.0])
    discounts, breaks = torch.tensor([0.5, 0.5, 0, 0.5]), torch.tensor([2, 3])
    nothing = torch.zeros(1, 2, 0)
    batch = Sequences(4, seen(4), ~flags, flags, nothing, None, rewards, discounts, breaks, seen(2))
    target = learner.target(batch, *learner.unrolled(learner.tensors["actors"], batch))
    second = 2 + 0.5 * (0.75 * 4 + 0.25 * 3)
    assert target.tolist() == pytest.approx([1 + 0.5 * (0.75 * 4 + 0.25 * second), second, 3, 7])


def test_the_mix_never_falls_as_an_agents_value_rises():
    config = configure(
        {"domain": {"id": "foraging"}, "method": {"id": "qmix"}}, "budget.frames=1e4"
    )
    learner = config.method.LEARNER(config.method, config.spec, Context(np.random.default_rng(0)))
    random = torch.Generator().manual_seed(0)
    q = torch.randn(500, 2, generator=random).requires_grad_()
    state = 3 * torch.randn(500, config.method.central_size(config.spec), generator=random)
    slopes = torch.autograd.grad(learner.mix(learner.targets, q, state).sum(), q)[0]
    assert slopes.min() >= 0
    assert slopes.std(dim=0).min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_fused_gru_equals_the_plain_one(seed):
    class Plain(Recurrent):
        pass

    random, results = torch.Generator().manual_seed(seed), []
    weights = 0.3 * torch.randn(2, Recurrent("gru", (4, 6), 5, 3).size, generator=random)
    inputs, first, above = (
        torch.randn(2, *s, generator=random) for s in ((21, 4), (3, 5), (21, 3))
    )
    starts, acted = (torch.rand(2, 21, 1, generator=random) < share for share in (0.2, 0.8))
    for kind in (Recurrent, Plain):
        leaf = weights.clone().requires_grad_()
        network = kind("gru", (4, 6), 5, 3)
        outputs, memory = autograd.unrolled(network, leaf, inputs, starts, acted, first)
        outputs = outputs * acted
        results.append([outputs, memory, *torch.autograd.grad((outputs * above).sum(), leaf)])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("domain", "cause"),
    [({"id": "particles", "task": "tag"}, "opposed sides"), ({"id": "rover"}, "iscrete")],
)
def test_it_refuses_what_it_cannot_learn(domain, cause):
    with pytest.raises(mahrl.InputError, match=cause):
        mahrl.train({"domain": domain, "method": {"id": "qmix"}, "budget": {"frames": 9999}})
