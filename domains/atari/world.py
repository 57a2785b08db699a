"""Steps a batch of consoles, with the customary preprocessing (Mnih et al. 2015).

Gymnasium's wrappers do the same, but keep state that a snapshot cannot reach.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ale_py import Action, ALEInterface, ALEState

from mahrl.core import noise
from mahrl.core.arrays import Array, Flags, Floats, Ints, Seeds
from mahrl.domains.atari.settings import MOST_FRAMES, SIDE, AtariSettings, actions_of, open_console
from mahrl.domains.base import Domain
from mahrl.system.compiled import kernel

NOOPS, STICKING = range(2)  # purposes of random numbers

_KEYS = {"UP": "up", "DOWN": "down", "LEFT": "left", "RIGHT": "right", "FIRE": "space"}


class Atari(Domain):
    def __init__(self, settings: AtariSettings) -> None:
        super().__init__(settings.spec())
        self.settings, self._actions = settings, actions_of(settings.game, settings.full_actions)
        self._consoles = [console := open_console(settings.game)]
        self._fresh = console.cloneState()
        self._screens = np.zeros((2, *console.getScreenDims()), np.uint8)
        self._down, self._across = map(_taps, console.getScreenDims())

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        settings, count = self.settings, len(recorded)
        self._consoles += [open_console(settings.game) for _ in range(count - len(self._consoles))]
        limit = settings.max_episode_steps or MOST_FRAMES // settings.frame_skip
        self._most_steps = min(limit, most_steps or limit)
        self._stacks = self.observations.reshape(count, settings.stack, SIDE, SIDE)
        self._held = [0] * count  # the action of each one's last console frame

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        waits = noise.uniform(seeds, NOOPS, self.times[episodes], 1)[:, 0] * self.settings.noops
        for episode, wait in zip(episodes.tolist(), waits.tolist(), strict=True):
            console, self._held[episode] = self._consoles[episode], 0
            console.restoreState(self._fresh)  # a game's own reset depends on how the last one went
            for _ in range(1 + int(wait)):
                console.act(Action.NOOP)
            console.getScreenGrayscale(self._screens[0])
            self._screens[1] = self._screens[0]
            _push(self._screens, self._down, self._across, self._stacks[episode])
            self._stacks[episode, :-1] = self._stacks[episode, -1]

    def step(self, actions: Floats) -> None:
        settings, going_on = self.settings, []
        sticks = (
            noise.uniform(self.seeds, STICKING, self.times, settings.frame_skip) < settings.sticky
        )
        self.rewards[:], self.terminated[:], self.truncated[:] = 0, False, False
        for episode in self.live.tolist():
            console = self._consoles[episode]
            lives, action = console.lives(), int(actions.item(episode))
            self.rewards[episode] = self._play(episode, console, action, sticks[episode].tolist())
            _push(self._screens, self._down, self._across, self._stacks[episode])
            self.times[episode] += 1
            over, cut = console.game_over(), self.times[episode] >= self._most_steps
            self.terminated[episode] = over or (settings.episodic_life and console.lives() < lives)
            self.truncated[episode] = cut and not over
            if not (over or cut):
                going_on.append(episode)
        self.live = np.array(going_on, np.int64)

    def _play(self, episode: int, console: ALEInterface, action: int, sticks: list[bool]) -> int:
        """One step's score. Its last two screens are left in `_screens`."""
        score = 0
        for frame, stuck in enumerate(sticks, 1 - len(sticks)):
            if not stuck:
                self._held[episode] = action
            score += console.act(self._actions[self._held[episode]])
            if frame == -1:
                console.getScreenGrayscale(self._screens[0])
        console.getScreenGrayscale(self._screens[1])
        if len(sticks) == 1:
            self._screens[0] = self._screens[1]
        return score

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return [
            bytes([self._held[each]])
            + zlib.compress(self._consoles[each].cloneState().serialize(), 1)
            for each in episodes.tolist()
        ]

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        for episode, snapshot in zip(episodes.tolist(), snapshots, strict=True):
            self._held[episode] = snapshot[0]
            self._consoles[episode].restoreState(ALEState(zlib.decompress(snapshot[1:])))

    def picture(self, episode: int) -> Array:
        return self._consoles[episode].getScreenRGB()

    def keys_to_actions(self) -> Mapping[frozenset[str], int]:
        return {
            frozenset(key for word, key in _KEYS.items() if word in action.name): option
            for option, action in enumerate(self._actions)
        }


def _taps(length: int) -> tuple[Ints, Floats]:
    """For each of a plane's pixels: the first screen pixel under it, and the shares [SIDE, *]."""
    edges = np.arange(SIDE + 1) * length / SIDE
    count = -(-length // SIDE) + 1
    first = np.minimum(edges[:-1].astype(np.int64), length - count)
    under = first[:, None] + np.arange(count)
    overlaps = np.minimum(under + 1, edges[1:, None]) - np.maximum(under, edges[:-1, None])
    return first, (overlaps.clip(min=0) * SIDE / length).astype(np.float32)


@kernel
def _push(
    screens: Array, down: tuple[Ints, Floats], across: tuple[Ints, Floats], stack: Array
) -> None:
    """Shift `stack` by a plane, and add the two screens' maximum, shrunk by area."""
    flat, size, u = stack.reshape(-1), stack[0].size, np.uint64
    for i in range(u(len(flat) - size)):
        flat[i] = flat[i + u(size)]
    row = np.empty(screens.shape[2], np.float32)
    for y in range(stack.shape[1]):
        row[:] = 0
        for tap, share in enumerate(down[1][y]):
            one, other = screens[0, down[0][y] + tap], screens[1, down[0][y] + tap]
            for x in range(len(row)):
                row[x] += share * np.float32(max(one[x], other[x]))
        for x in range(stack.shape[2]):
            total = np.float32(0.5)
            for tap in range(across[1].shape[1]):
                total += across[1][x, tap] * row[u(across[0][x] + tap)]
            stack[-1, y, x] = np.uint8(total)
