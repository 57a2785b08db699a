"""Steps environments that hold many episodes each, with no Python for a single episode."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats, Ints, Seeds
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, returns_by_agent
from mahrl.domains.external.adapter import ENDLESS_STEPS, described, rendered
from mahrl.domains.external.batches import Batch, Shown, row_of
from mahrl.domains.external.interface import MisfitError
from mahrl.domains.external.wrappers import Observing
from mahrl.errors import RunError
from mahrl.jobs import Table

if TYPE_CHECKING:
    from mahrl.domains.external.settings import ExternalSettings


class BatchAdapter(Domain):
    """An env that cannot be given a size is opened as often as the episodes need."""

    def __init__(self, settings: ExternalSettings, spec: Spec) -> None:
        super().__init__(spec)
        self._settings, self._batches = settings, list[Batch]()
        self.has_masks_in_infos = False  # so far

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise RunError(f"domain {self._settings.id}: {described(error)}") from None

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        count, is_resized = len(recorded), not self._batches or len(recorded) != len(self.seeds)
        super().prepare(recorded)
        if is_resized:
            self.close()
        while sum(each.size for each in self._batches) < count:
            with self._blaming():
                env = self._settings.open(count)
            self._observing = env if isinstance(env, Observing) else None
            self._batches.append(env.env if self._observing else env)
        self._size = self._batches[0].size
        self._most_steps = min(filter(None, (most_steps, self.spec.steps)), default=0)
        self._returns, self._metrics = np.zeros(self.rewards.shape), Table()

    def _shares(self, episodes: Ints) -> Iterator[tuple[Batch, Flags, Ints]]:
        """Each batch that holds some of the episodes; which of them; and their rows in it."""
        numbers, rows = np.divmod(episodes, self._size)
        for number in np.unique(numbers).tolist():
            yield self._batches[number], numbers == number, rows[numbers == number]

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        is_alone = np.isin(episodes // self._size, self.live // self._size, invert=True)
        super().start(episodes, seeds, options)
        self._returns[episodes] = 0
        for column in self._metrics.values():
            column[episodes] = np.nan
        with self._blaming():
            for batch, held, rows in self._shares(episodes):
                shown = batch.begin(rows, seeds[held], bool(is_alone[held].all()))
                self.active[episodes[held]] = shown is not None
                if shown:
                    self._see(shown, episodes[held], rows)

    def step(self, actions: Floats) -> None:
        """An episode that waits for its first observation neither acts nor ages."""
        self.acted[:], live = self.active, self.live
        for outcome in (self.rewards, self.terminated, self.truncated):
            outcome.fill(0)
        with self._blaming():
            for batch, held, rows in self._shares(live):
                episodes = live[held]
                taken = np.zeros((self._size, *actions.shape[1:]), np.float32)
                taken[rows] = actions[episodes]
                shown, rewards, terminated, truncated = batch.advance(self._given(taken))
                self._see(shown, episodes, rows)
                self._note(shown.infos[0], episodes, rows)
                self.rewards[episodes] = _finite(rewards[rows], "a reward")
                self.terminated[episodes] = terminated[rows, None]
                self.truncated[episodes] = truncated[rows, None]
            self.times[live] += self.acted[live, 0]
            if not self.spec.steps and self.times.max() >= ENDLESS_STEPS:
                raise MisfitError("an episode has not ended; set domain.max_episode_steps")
        self.active[live] = True
        if self._most_steps:
            is_cut = self.times[live, None] == self._most_steps
            self.truncated[live] |= is_cut & ~self.terminated[live]
        self._returns += self.rewards
        self.live = live[~(self.terminated | self.truncated)[live, 0]]

    def _given(self, actions: Floats) -> list[Array]:
        """Each agent's actions, in its space."""
        split, spaces = self.spec.continuous, enumerate(self.spec.action_spaces)
        return [space.actions(actions[:, i], actions[:, i, split:]) for i, space in spaces]

    def _see(self, shown: Shown, episodes: Ints, rows: Ints) -> None:
        for agent, (seen, info) in enumerate(zip(*shown, strict=True)):
            space = self.spec.observation_spaces[agent]
            if self._observing:
                seen = self._observing.parts_for(self.spec.agents[agent], seen)
            flat = _finite(_flat(space, seen, self._size)[rows], "an observation")
            self.observations[episodes, agent, : space.width] = flat
            self.has_masks_in_infos |= "action_mask" in info
            if "action_mask" in info or "action_mask" in space.keys:
                for episode, row in zip(episodes.tolist(), rows.tolist(), strict=True):
                    self.show(episode, agent, row_of(seen, row), row_of(info, row))

    def _note(self, info: Mapping[str, Any], episodes: Ints, rows: Ints) -> None:
        metrics = info.get("metrics", {})
        found = [(name, metrics, name) for name in metrics if not name.startswith("_")]
        for name, source, key in found + [("success", info, "is_success")] * ("is_success" in info):
            column = self._metrics.setdefault(name, np.full(len(self.seeds), np.nan))
            given = source.get(f"_{key}", np.ones(self._size, bool))[rows]
            column[episodes[given]] = source[key][rows[given]]

    def metrics(self) -> Table:
        return returns_by_agent(self.spec, self._returns) or self._metrics

    def picture(self, episode: int) -> Array:
        return rendered(self._batches[0])

    def close(self) -> None:
        while self._batches:
            self._batches.pop().close()


def _flat(space: Space, values: Any, envs: int) -> Array:
    """[envs, width] `Space.flatten`, for a batch."""
    if space.parts:
        parts = zip(space.keys, space.parts, strict=True)
        return np.hstack([_flat(part, values[key], envs) for key, part in parts])
    if np.shape(values) != (envs, *space.shape):
        raise MisfitError(f"observations have shape {np.shape(values)}, not {(envs, *space.shape)}")
    rows: Array = np.reshape(values, (envs, -1))
    if space.kind in ("Box", "MultiBinary"):
        return rows
    numbers = (rows - space.starts).T
    return np.hstack(
        [n[:, None] == np.arange(k) for n, k in zip(numbers, space.sizes, strict=True)]
    )


def _finite(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise MisfitError(f"{what} holds {values[~np.isfinite(values)][0]}")
    return values
