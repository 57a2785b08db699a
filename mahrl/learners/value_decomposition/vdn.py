"""Value-decomposition networks (Sunehag et al. 2018): the team's Q is the sum of its agents'."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import SerializeAsAny

from mahrl.core.context import Context
from mahrl.core.schedule import Chance, Rate, Schedule
from mahrl.core.spec import Spec
from mahrl.learners.common import losses
from mahrl.learners.common.backend import Tensor, autograd, optimizers, torch
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.method import GradientMethod
from mahrl.learners.common.settings import SharedBy
from mahrl.learners.common.trainable import Trainable, leaf
from mahrl.learners.value_decomposition.sequences import Seen, Sequences
from mahrl.methods.base import unless_discrete
from mahrl.networks.map_settings import refuse_drop_path
from mahrl.networks.settings import Architecture
from mahrl.policies.base import Policy
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Amount, Count, Positive, Share, Whole, Widths, changed, key, part

if TYPE_CHECKING:
    from mahrl.learners.value_decomposition.training import TeamLearners

Weights = dict[str, Tensor]


class VDNLearner(Trainable):
    """ "actors" [groups, size] are the agents' Q-networks. Each tensor has a target copy."""

    def __init__(self, settings: VDN, spec: Spec, context: Context) -> None:
        super().__init__(context)
        self.settings, self.spec, self.groups = settings, spec, settings.groups(spec)
        self.actor, first = settings.actor(spec), self.groups.members[:, 0]
        self.leaves: Weights = {}
        self.targets: Weights = {}
        drawn = self.actor.draw(len(first), context.rng)
        self.add_weights("actors", self.actor.unpadded(drawn, spec.padded_inputs[first]))
        self._own_choices = torch.tensor(spec.own_choices, device=context.device)
        self._seats = [
            torch.tensor(each, device=context.device)
            for each in (self.groups.of_agent, self.groups.seats)
        ]

    def add_weights(self, name: str, drawn: np.ndarray) -> None:
        weights = self.own(name, drawn)
        self.leaves[name], self.targets[name] = leaf(weights), self.own(f"target_{name}", drawn)
        self.optimizers[name] = optimizers.Adam(weights, self.settings.gradient_norm)

    def mix(self, weights: Weights, q: Tensor, state: Tensor) -> Tensor:
        """[frames] The team's Q, from its agents' [frames, agents]."""
        return q.sum(dim=1)

    def team_q(self, weights: Weights, values: Tensor, options: Tensor, seen: Seen) -> Tensor:
        """Of those options. An agent with several choices has the sum of one value for each."""
        q = (values.gather(2, options) * self._own_choices).sum(dim=2)
        return self.mix(weights, q * seen.present, seen.state)

    def best_q(self, values: Tensor, target_values: Tensor, seen: Seen) -> Tensor:
        """Mixing is monotonic, so the team's best action is each agent's own best."""
        picker = values if self.settings.double else target_values
        allowed = picker.masked_fill(~seen.mask, -torch.inf)
        best = [allowed[..., each].argmax(dim=2) + each.start for each in self.spec.choices]
        return self.team_q(self.targets, target_values, torch.stack(best, dim=2), seen)

    def target(self, batch: Sequences, values: Tensor, memory: Tensor) -> Tensor:
        """[frames] Peng's Q(lambda), from the learning networks' `values` and `memory`."""
        target_values, target_memory = self.unrolled(self.targets["actors"], batch)
        runs = len(batch.rewards) // batch.length
        following = self.best_q(values, target_values, batch.seen).roll(-runs)
        following[batch.breaks] = self.best_q(
            self._after_breaks(self.tensors["actors"], batch, memory),
            self._after_breaks(self.targets["actors"], batch, target_memory),
            batch.after,
        )
        decay = (batch.discounts * self.settings.td_lambda).index_fill_(0, batch.breaks, 0)
        bootstraps = batch.rewards + (batch.discounts - decay) * following
        return losses.advantages(bootstraps[None], decay[None], batch.length)[0]

    def loss(self, q: Tensor, target: Tensor) -> Tensor:
        return (q - target).square().mean()

    def update(self, batch: Sequences) -> tuple[Tensor, Tensor]:
        """Returns the mean of the team's Q, and the loss."""
        values, memory = self.unrolled(self.leaves["actors"], batch)
        with torch.no_grad():
            target = self.target(batch, values.detach(), memory.detach())
        q = self.team_q(self.leaves, values, batch.taken, batch.seen)
        loss = self.loss(q, target)
        gradients = torch.autograd.grad(loss, list(self.leaves.values()))
        for name, gradient in zip(self.leaves, gradients, strict=True):
            self.optimizers[name].step(gradient, self.context.now(self.settings.rate))
            self.targets[name].lerp_(self.tensors[name], self.settings.tau)
        return q.detach().mean(), loss.detach()

    def unrolled(self, weights: Tensor, batch: Sequences) -> tuple[Tensor, Tensor]:
        """Every option's value [frames, agents, options], and the memory after each step."""
        inputs = batch.seen.inputs
        if not self.actor.memory_size:
            return self._by_agent(autograd.forward(self.actor, weights, inputs)), inputs[..., :0]
        steps = inputs, batch.starts, batch.acted, batch.memory
        outputs, memory = autograd.unrolled(self.actor, weights, *steps)
        return self._by_agent(outputs), memory

    def _after_breaks(self, weights: Tensor, batch: Sequences, memory: Tensor) -> Tensor:
        kept = memory.unflatten(1, (len(batch.rewards), -1))[:, batch.breaks].flatten(1, 2)
        return self._by_agent(autograd.advance(self.actor, weights, batch.after.inputs, kept)[0])

    def _by_agent(self, outputs: Tensor) -> Tensor:
        """[frames, agents, *] from [groups, frames * members, *]."""
        each: Tensor = outputs.unflatten(1, (-1, self.groups.members.shape[1]))
        return (
            each[0] if len(each) == 1 else each[self._seats[0], :, self._seats[1]].transpose(0, 1)
        )


class VDN(GradientMethod):
    """Q-learning on the team's reward, where the team's Q is the sum of its agents'."""

    LEARNER: ClassVar[type[VDNLearner]] = VDNLearner

    network: SerializeAsAny[Architecture] = part("gru", "The kind of network.")
    hidden: Widths = changed(GradientMethod, "hidden", (64,))
    shared_by: SharedBy = changed(GradientMethod, "shared_by", "type")
    agent_id: bool = changed(GradientMethod, "agent_id", True)
    team_reward: Share = changed(GradientMethod, "team_reward", 1.0)
    envs: Count = changed(GradientMethod, "envs", 16)
    steps: Count = key(25, "Steps in each of them in a generation, and in a sequence of replay.")
    warmup: Whole = changed(GradientMethod, "warmup", 1000)
    buffer: Count = key(250_000, "Frames that the replay buffer holds.")
    batch: Count = key(16, "Sequences in each update.")
    updates_per_frame: Amount = key(0.01, "Updates for each training frame.")
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    gradient_norm: Positive | None = key(10.0, "A network's gradient is clipped to this length.")
    td_lambda: Share = key(0.6, "Lambda of the returns; 0 gives one-step targets.")
    tau: Share = key(0.01, "How far the target networks move at each update.")
    double: bool = key(True, "Pick the next action with the learning networks (double Q).")
    epsilon: Chance = key(
        Schedule(start=1, floor=0.05, temperature=10), "The chance of a random action."
    )

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if len(set(spec.sides)) > 1:
            return "learns one value for the whole team, and these agents are on opposed sides"
        return unless_discrete(spec)

    def check_fit(self, spec: Spec) -> None:
        self.refuse_unused(["team_reward"], f"{self.id} always learns from the team's reward")
        self.refuse_unused(["critic_pretraining"], f"needs an actor to freeze, and {self.id} has Q")
        super().check_fit(spec)
        refuse_drop_path(self.network, self.id)

    def actors(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import Actor

        return Actor(spec, self.actor(spec), self.groups(spec), self.inputs(spec))

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> TeamLearners:
        from mahrl.learners.value_decomposition.training import TeamLearners

        return TeamLearners(self, spec, self.LEARNER(self, spec, context), scaler)

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        frame = spec.frame_bytes + 8 * spec.state_size * (self.central == "state")
        learning = learner_bytes(self.actor(spec), len(spec.agents), self.batch * self.steps)
        needs = {"method.buffer": 2 * self.buffer * frame, "method.batch, method.steps": learning}
        return super().learners_footprint(spec) | needs
