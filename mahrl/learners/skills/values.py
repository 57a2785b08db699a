"""Skills that are the heads of one Q-network, as in Horde (Sutton et al. 2011).

Continuous values are cut into bins, and Q is a sum over an action's parts (Seyde et al. 2023).
"""

import re
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Metrics, Parameters, State
from mahrl.core.context import Context
from mahrl.jobs import Result
from mahrl.learners.common.distributions import mask_penalty
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.common.reward_scaling import REWARD_LIMIT
from mahrl.learners.common.trainable import Trainable
from mahrl.learners.off_policy.model import Model
from mahrl.learners.skills.discovery import discover
from mahrl.learners.skills.settings import MAIN_TASK, SkillSettings
from mahrl.learners.skills.training import SkillLearners
from mahrl.policies.discovered import progress
from mahrl.policies.inputs import encoded_actions
from mahrl.policies.scaling import ObservationScaler, reciprocal
from mahrl.policies.skills import Skills
from mahrl.policies.value_skills import ValueSkills
from mahrl.replay.ring import Ring

DISCOVERED = re.compile(r"discovered_\d+")
FIRST_DISCOVERY, DISCOVERY_GROWTH = 2000, 1.5  # its frame, and the factor to each later one's
VALUES_FOR_DISCOVERY, ROWS_FOR_DISCOVERY = 2**23, 2**15


class Batch(NamedTuple):
    """Each is [sets, rows, *]."""

    observations: Tensor
    taken: Tensor  # the rows of the outputs that sum to Q
    rewards: Tensor  # each skill's
    discounts: Tensor
    next_observations: Tensor
    penalty: Tensor  # on what was not allowed
    next_penalty: Tensor


class Heads(Trainable):
    def __init__(self, settings: SkillSettings, lower: ValueSkills, context: Context) -> None:
        super().__init__(context)
        self.settings, self._heads = settings, lower.heads
        self._sizes = np.diff(lower.bins.ends, prepend=0).tolist()
        drawn = lower.network.draw_flat(len(lower.sets), context.rng)
        weights = self.own("weights", drawn)
        self.optimizers["weights"] = optimizer = Adam(weights)
        self.model = Model(lower.network, weights, None, optimizer)
        self.target_model = Model(lower.network, self.own("target_weights", drawn), None)

    def target(self, batch: Batch) -> Tensor:
        """[sets, rows, skills] Advantage learning (Bellemare et al. 2016) marks down a poor action.

        Without it, the actions' values differ by less than the network's errors.
        """
        following = self._best(
            self._rows(self.target_model, batch.next_observations), batch.next_penalty
        )
        target = torch.addcmul(batch.rewards, batch.discounts, following)
        if self.settings.action_gap:
            rows = self._rows(self.target_model, batch.observations)
            regret = self._best(rows, batch.penalty) - self._taken(rows, batch)
            target.sub_(regret, alpha=self.settings.action_gap)
        return target

    def _rows(self, model: Model, observations: Tensor) -> Tensor:
        """[sets, rows, 1 + bins and options, skills]"""
        rows: Tensor = model(observations).unflatten(2, (-1, self._heads))
        return rows

    def _best(self, rows: Tensor, penalty: Tensor) -> Tensor:
        choices = (rows[:, :, 1:] + penalty[..., None]).split_with_sizes(self._sizes, dim=2)
        return sum((each.amax(dim=2) for each in choices), rows[:, :, 0])

    def _taken(self, rows: Tensor, batch: Batch) -> Tensor:
        return rows.gather(2, batch.taken[..., None].expand(-1, -1, -1, self._heads)).sum(dim=2)

    def update(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns Q and its target. Large errors count linearly, so no skill drowns the rest."""
        target = self.target(batch)
        q = self._taken(self._rows(self.model, batch.observations), batch)
        loss = torch.nn.functional.huber_loss(q, target, reduction="sum") / q.shape[1]
        self.model.minimise(loss, self.context.now(self.settings.critic_rate))
        self.target_model.follow(self.model, self.settings.tau)
        return q.detach(), target


class Discovered:
    """Each set's aims, and what their rewards are multiplied by."""

    def __init__(self, sets: int, slots: int) -> None:
        self.aims, self.scales = (
            np.zeros((sets, slots, 5), int),
            np.zeros((sets, slots), np.float32),
        )

    def rewards(self, number: int, before: Array, after: Array) -> Array:
        """[slots, rows] from observations [rows, size]."""
        aims = self.aims[number]
        rises = progress(aims, before, after)
        return (rises * self.scales[number, :, None]).clip(-REWARD_LIMIT, REWARD_LIMIT)

    def extend(self, number: int, before: Array, actions: Array, after: Array) -> None:
        discover(aims := self.aims[number], before, actions, after)
        rises = progress(aims, before, after)
        units = np.maximum(
            np.sqrt(np.square(rises).mean(axis=1)), abs(rises).max(axis=1) / REWARD_LIMIT
        )
        self.scales[number] = np.where(self.scales[number], self.scales[number], reciprocal(units))

    def learned(self) -> Parameters:
        return {"aims": self.aims.copy(), "aim_scales": self.scales.copy()}

    def set_learned(self, learned: Parameters) -> None:
        self.aims[:], self.scales[:] = learned["aims"], learned["aim_scales"]


class ValueSkillLearners(SkillLearners):
    """Provides "skills" [1, sets, size], and perhaps "discovered" [1, sets * slots, 5].

    The heads are the domain's skills, the discovered ones, and then perhaps the main task.
    """

    algorithm: Heads
    REPLAYED = (*SkillLearners.REPLAYED, "action_mask", "next_action_mask")

    def __init__(
        self,
        settings: SkillSettings,
        lower: Skills,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        assert isinstance(lower, ValueSkills)
        spec, self._bins, slots = lower.spec, lower.bins, settings.slots(lower.spec)
        # The last column of rewards is the domain's own, whether or not a head learns from it.
        is_scaled = [settings.normalises_rewards(spec)] * (len(spec.skills) + 1)
        super().__init__(
            settings, lower, lower.options.names[: lower.heads], is_scaled, scaler, context
        )
        self.algorithm, self._discovered = (
            Heads(settings, lower, context),
            Discovered(len(lower.sets), slots),
        )
        self.learning_parts = self.algorithm, self._rewards, self._discovered
        gammas = [settings.gamma] * (len(spec.skills) + slots) + [
            settings.main_gamma
        ] * settings.main_task
        self._gammas, self._next_discovery = np.array(gammas, np.float32), FIRST_DISCOVERY
        self._weights = np.sqrt((1 - self._gammas).clip(min=0.01))  # so that values are of one size

    @property
    def _names_agents(self) -> bool:
        return True

    def champion(self) -> Parameters:
        aims = self._discovered.aims.reshape(1, -1, 5).copy()
        return {"skills": self.algorithm.copy_of("weights")} | (
            {"discovered": aims} if aims.size else {}
        )

    def tell(self, result: Result) -> None:
        frames = result.transitions
        columns = frames["skill_rewards"], frames["rewards"][..., None]
        rewards = np.concatenate(columns, axis=2, dtype=np.float32)
        super().tell(replace(result, transitions=frames | {"skill_rewards": rewards}))
        if self._frames >= self._next_discovery and not self.frozen:
            self._next_discovery = int(DISCOVERY_GROWTH * self._frames)
            for number, replay in enumerate(self.replays):
                if replay and not self._discovered.aims[number].any(axis=1).all():
                    self._discover(number, replay)

    def _discover(self, number: int, replay: Ring) -> None:
        most = min(
            VALUES_FOR_DISCOVERY // self._spec.observation_size, ROWS_FOR_DISCOVERY, len(replay)
        )
        rows = (replay.added - 1 - np.arange(most)) % replay.capacity
        before, actions, after = (
            replay.columns[k][rows].astype(np.float32)
            for k in ("observations", "actions", "next_observations")
        )
        self._discovered.extend(number, before, encoded_actions(self._spec, actions), after)

    def _rows_in_an_update(self) -> int:
        return len(self._sets) * self._settings.batch

    def _learn(self, count: int) -> list[Metrics]:
        for batch in self._batches(count):
            q, target = self.algorithm.update(batch)
        losses, values = ((q - target).square().mean(dim=1), q.mean(dim=1))
        self.algorithm.check(
            self._sets.names, losses.sum(dim=1).tolist(), "the skills' network", "method.skills"
        )
        raw, given = values.numpy(force=True) / self._weights, len(self._spec.skills)
        restated = self._in_domain_units(raw[:, [*range(given), -1]].ravel()).reshape(len(raw), -1)
        raw[:, :given] = restated[:, :given]
        if self._settings.main_task:
            raw[:, -1] = restated[:, -1]
        return [
            {"q": q, "loss": x}
            for q, x in zip(raw.ravel().tolist(), losses.ravel().tolist(), strict=True)
        ]

    def _batches(self, count: int) -> list[Batch]:
        # A set whose agents have not acted yet makes do with another's steps.
        drawn = [self._drawn(each or max(self.replays, key=len), count) for each in self.replays]
        taken = {name: np.concatenate([each[name] for each in drawn], axis=1) for name in drawn[0]}
        (_, sets, rows, columns), ended = (
            taken["skill_rewards"].shape,
            taken["terminated"][..., None],
        )
        by_column = taken["skill_rewards"].mT.reshape(count, -1, rows, 1)
        paid = self._scaled(by_column, ended.repeat(columns, axis=1)).reshape(count, sets, -1, rows)
        steps = (
            taken[k].swapaxes(0, 1).reshape(sets, count * rows, -1)
            for k in ("observations", "next_observations")
        )
        found = np.array(
            [self._discovered.rewards(*each) for each in zip(range(sets), *steps, strict=True)]
        )
        found = (
            found.reshape(sets, found.shape[1], count, rows).transpose(2, 0, 1, 3)
            * self._settings.reward_scale
        )
        rewards = np.concatenate([paid[:, :, :-1], found, paid[:, :, -1:]], axis=2).mT
        seen, places = self._standardised(taken), 1 + self._bins.places(taken["actions"])
        own = self._bins.own[taken["agents"]]
        arrays = (
            seen["observations"],
            np.pad(places, [(0, 0)] * 3 + [(1, 0)]),
            np.ascontiguousarray(rewards[..., : len(self._gammas)] * self._weights),
            ~ended * self._gammas,
            seen["next_observations"],
            *(np.concatenate([own, taken[k]], axis=3) for k in ("action_mask", "next_action_mask")),
        )
        tensors = [torch.from_numpy(each).to(self._context.device) for each in arrays]
        return list(map(Batch, *tensors[:-2], *map(mask_penalty, tensors[-2:]), strict=True))

    def _design(self) -> State:
        design = super()._design()
        design["traits"] |= {"bins and options": self._bins.size}
        return design

    def _adopt(
        self, learned: Parameters, names: list[str], places: list[int], sources: list[int]
    ) -> None:
        """A set takes the hidden layers of the source's, and the heads that match."""
        own, heads, rows = self.learned(), len(self._skills), 1 + self._bins.size
        their_heads = len(names) // len(learned["weights"])
        shared = (
            -self.algorithm.model.network.layers(own["weights"])[-1][0].size
            % own["weights"].shape[1]
        )
        for place, source in zip(places, sources, strict=True):
            (ours, head), (theirs, their_head) = divmod(place, heads), divmod(source, their_heads)
            for name in ("weights", "target_weights"):
                own[name][ours, :shared] = learned[name][theirs, :shared]
                last = learned[name][theirs, shared:].reshape(-1, rows, their_heads)
                own[name][ours, shared:].reshape(-1, rows, heads)[..., head] = last[..., their_head]
        # What gives those heads' values their meaning comes with them.
        rewarded, their_rewarded = _rewarded(self.names), _rewarded(names)
        for place, source in zip(places, sources, strict=True):
            if place in rewarded and source in their_rewarded and "reward_units" in own:
                own["reward_units"][rewarded[place]] = learned["reward_units"][
                    their_rewarded[source]
                ]
            elif place not in rewarded and source not in their_rewarded:
                slot, their_slot = (
                    int(x.rpartition("_")[2]) for x in (self.names[place], names[source])
                )
                for name in ("aims", "aim_scales"):
                    own[name][place // heads, slot] = learned[name][
                        source // their_heads, their_slot
                    ]
        self.set_learned(own)

    def state(self) -> State:
        return super().state() | {"next_discovery": self._next_discovery}

    def load(self, state: State) -> None:
        super().load(state)
        self._next_discovery = state["next_discovery"]


def _rewarded(names: list[str]) -> dict[int, int]:
    """For each skill that was not discovered, its place among all sets' columns of rewards."""
    places, column = dict[int, int](), 0
    for _, of_set in groupby(enumerate(names), lambda each: each[1].rpartition("/")[0]):
        own = [(i, name) for i, name in of_set if not DISCOVERED.fullmatch(name.rpartition("/")[2])]
        places |= {i: column + n for n, (i, _) in enumerate(own)}
        column += len(own) + (not own or own[-1][1].rpartition("/")[2] != MAIN_TASK)
    return places
