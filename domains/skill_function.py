"""A batch of episodes with further skills, which a user's function rewards."""

import math
from typing import Any

import numpy as np

from mahrl.core.arrays import Floats, Ints, Seeds
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain
from mahrl.domains.proxies import DomainProxy
from mahrl.errors import RunError, suggest, with_traceback
from mahrl.system import plugins


class SkillFunction(DomainProxy):
    """The function is called only in episodes that are recorded."""

    unlisted: dict[str, None] | None = None  # if set, it gathers the names that `spec` lacks

    def __init__(self, domain: Domain, spec: Spec, function: str) -> None:
        super().__init__(domain, spec)
        self._name, self._function = function, plugins.load(function)
        self._slots = {name: slot for slot, name in enumerate(spec.skill_names)}

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        self._domain.start(episodes, seeds, options)
        self._copy_mask()

    def _copy_mask(self) -> None:
        own = self._domain.skill_mask
        self.skill_mask[..., : own.shape[2]] = own

    def step(self, actions: Floats) -> None:
        domain = self._domain
        episodes = domain.live[domain.recorded[domain.live]]
        before = domain.observations[episodes]
        domain.step(actions)
        self._copy_mask()
        self.skill_rewards[..., : len(domain.spec.skills)] = domain.skill_rewards
        self.skill_rewards[..., len(domain.spec.skills) :] = 0
        if len(episodes):
            self._reward(episodes, before, actions[episodes])

    def _reward(self, episodes: Ints, before: Floats, actions: Floats) -> None:
        domain, spec = self._domain, self.spec
        ended = np.setdiff1d(episodes, domain.live).tolist()
        endings = {each: self._ending(each) for each in ended}
        after, names = domain.observations[episodes], domain.spec.skill_names
        for slot, agent in enumerate(spec.agents):
            space = spec.observation_spaces[slot]
            rows = np.flatnonzero(domain.acted[episodes, slot])
            seen, following = (
                each[rows, slot, : space.width].reshape(-1, *space.shape)
                for each in (before, after)
            )
            acted, own = actions[rows, slot], episodes[rows]
            steps = zip(
                own.tolist(),
                seen,
                (spec.action_spaces[slot].action(row, row[spec.continuous :]) for row in acted),
                following,
                domain.rewards[own, slot].tolist(),
                domain.skill_rewards[own, slot].tolist(),
                strict=True,
            )
            for episode, *step, paid in steps:
                info = {"skill_rewards": dict(zip(names, paid, strict=True))}
                self._call(episode, slot, (agent, *step, info | endings.get(episode, {})))

    def _ending(self, episode: int) -> dict[str, Any]:
        """What the domain's PettingZoo form adds to the infos of an episode's last step."""
        metrics = {name: each[episode].item() for name, each in self._domain.metrics().items()}
        success = {"is_success": metrics.pop("success")} if "success" in metrics else {}
        return success | {"metrics": metrics}

    def _call(self, episode: int, slot: int, arguments: tuple[Any, ...]) -> None:
        try:
            rewards = {name: float(each) for name, each in self._function(*arguments).items()}
        except (Exception, SystemExit) as error:
            raise self._fault(episode, slot, with_traceback(error)) from None
        for name, reward in rewards.items():
            if not math.isfinite(reward):
                raise self._fault(episode, slot, f"the reward of skill {name!r} is {reward}")
            if name in self._slots:
                self.skill_rewards[episode, slot, self._slots[name]] = reward
            elif self.unlisted is not None:
                self.unlisted[name] = None
            else:
                reason = f"skill {name!r} was not in the first step's; {suggest(name, self._slots)}"
                raise self._fault(episode, slot, reason)

    def _fault(self, episode: int, slot: int, what: str) -> RunError:
        when = f"step {self.times[episode]} after reset(seed={self.seeds[episode]})"
        return RunError(f"{self._name}, agent {self.spec.agents[slot]}, {when}: {what}")
