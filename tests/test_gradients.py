"""Each gradient that is written out, against autograd on the loss that it stands for."""

import pytest
import torch
from support import configure
from test_methods import BOXES, MIXED

from mahrl.learners.common.optimizers import Adam
from mahrl.runs.launch import prepared

ON_POLICY = {"envs": 3, "steps": 8, "rate": 0.02, "entropy": 0.3}
OFF_POLICY = {"envs": 2, "steps": 8, "warmup": 16, "batch": 16, "updates_per_frame": 0.3}
PENALISED = OFF_POLICY | {"saturation_penalty": 0.3}
GOALS = {"connected": {"hold": 2, "pretraining": 2}}


def gradients(config, monkeypatch, by_autograd):
    found, step = [], Adam.step

    def recording(self, gradient, rate):
        found.append(gradient.clone())
        step(self, gradient, rate)

    with prepared(config) as loop, monkeypatch.context() as patch:
        patch.setattr(Adam, "step", recording)
        for part in loop.optimizers.values():
            for learner in (part, getattr(part, "algorithm", None), getattr(part, "lower", None)):
                if hasattr(learner, "uses_autograd"):
                    assert not learner.uses_autograd
                    learner.uses_autograd = by_autograd
        for _ in range(2 + ("warmup" in config.method.model_fields_set)):
            loop.generation()
    return found


@pytest.mark.parametrize(
    ("method", "keys", "domain"),
    [
        ("a2c", ON_POLICY, MIXED),
        ("a3c", ON_POLICY, MIXED),
        ("ppo", ON_POLICY | {"epochs": 3, "batch": 12, "clip": 0.05}, MIXED),
        ("mappo", ON_POLICY | {"epochs": 3, "entropy": 0}, MIXED),
        ("dqn", OFF_POLICY, {}),
        ("ddpg", PENALISED | {"forward_model": {"huber": 0.5, "updates_per_frame": 0.2}}, BOXES),
        ("td3", PENALISED | GOALS, BOXES),
        ("matd3", PENALISED, MIXED),
        ("d4pg", PENALISED | {"atoms": 5, "n_step": 2}, BOXES),
        ("sac", OFF_POLICY, BOXES),
        ("sac", OFF_POLICY | GOALS, BOXES),
    ],
)
def test_a_written_out_gradient_is_that_of_the_loss(method, keys, domain, monkeypatch):
    parts = {
        "domain": {"id": "toys:Crowd", **domain},
        "method": {"id": method, "hidden": [7]} | keys,
    }
    config = configure(parts | {"workers": 0, "budget": {"frames": 1e6}})
    ours, autograds = (gradients(config, monkeypatch, flag) for flag in (False, True))
    assert len(ours) == len(autograds) > 1
    for one, other in zip(ours, autograds, strict=True):
        assert (one - other).norm() <= 2e-3 * other.norm() + 1e-7
    assert all(map(torch.any, ours[-2:]))
