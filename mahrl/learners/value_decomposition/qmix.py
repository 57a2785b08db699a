"""QMIX (Rashid et al. 2018): the state sets the weights of a monotonic mix of the agents' Q."""

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.backend import Tensor, autograd, torch
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.settings import CentralSettings
from mahrl.learners.value_decomposition.vdn import VDN, VDNLearner, Weights
from mahrl.networks.dense import Dense
from mahrl.schema import Count, Widths, key


class QMIXLearner(VDNLearner):
    """ "mixer" [1, size] holds the four hypernetworks, end to end."""

    def __init__(self, settings: QMIX, spec: Spec, context: Context) -> None:
        super().__init__(settings, spec, context)
        self.hypernetworks = settings.hypernetworks(spec)
        drawn = [torch.from_numpy(each.draw(1, context.rng)) for each in self.hypernetworks]
        self.add_weights("mixer", torch.cat(drawn, dim=1).numpy())

    def mix(self, weights: Weights, q: Tensor, state: Tensor) -> Tensor:
        owned = weights["mixer"].split_with_sizes([each.size for each in self.hypernetworks], dim=1)
        first, first_bias, second, second_bias = (
            autograd.forward(network, own, state[None])[0]
            for network, own in zip(self.hypernetworks, owned, strict=True)
        )
        hidden = (q[..., None] * first.abs().view(*q.shape, -1)).sum(dim=1) + first_bias
        return (torch.nn.functional.elu(hidden) * second.abs()).sum(dim=1) + second_bias[:, 0]


class QMIX(CentralSettings, VDN):
    """Q-learning on the team's reward, with a learned, monotonic mix of the agents' Q."""

    LEARNER = QMIXLearner

    mixing_width: Count = key(32, "The mixer's hidden units.")
    hypernetwork_hidden: Widths = key((64,), "Hidden layers of the networks that give its weights.")

    def hypernetworks(self, spec: Spec) -> tuple[Dense, ...]:
        """For the weights and the bias of the mixer's first layer, then of its second."""
        state, hidden, width = self.central_size(spec), self.hypernetwork_hidden, self.mixing_width
        return (
            Dense((state, *hidden, len(spec.agents) * width)),
            Dense((state, width)),
            Dense((state, *hidden, width)),
            Dense((state, width, 1)),
        )

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        rows = self.batch * self.steps
        mixer = sum(learner_bytes(each, 1, rows) for each in self.hypernetworks(spec))
        return super().learners_footprint(spec) | {"method.mixing_width": mixer}
