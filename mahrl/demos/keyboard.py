"""Episodes that a person plays at the keyboard."""

import string
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Array, Floats, Ints, Seeds
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.demos.recorder import Recorder
from mahrl.demos.store import Demonstration
from mahrl.domains.base import Domain
from mahrl.errors import InputError, suggest, with_traceback
from mahrl.jobs import Segment, Table, join_tables
from mahrl.policies import acting
from mahrl.policies.base import Policy
from mahrl.rendering import thumbnails
from mahrl.rendering.strokes import Strokes
from mahrl.rendering.window import Window
from mahrl.rollout.lockstep import roll_out

SAVE_SECONDS = 2.0  # the least time between saves of an episode in progress
SAVING_SHARE = 0.05  # the most of the time that those may take
AXES = (("left", "right"), ("down", "up"), ("q", "e"), ("z", "c"))  # for continuous values
NAMED_KEYS = ("left", "right", "up", "down", "space", "return", "tab")

Bindings = Mapping[frozenset[str], int]


class Controls(NamedTuple):
    agent: str | None = None
    keys: Mapping[str, int] | None = None  # such as {"up+space": 3}
    fps: float = 15.0
    seconds: float | None = None  # the limit on an episode


class Keyboard(Policy):
    """Steers one agent. The others follow the domain's script, or without one, do nothing."""

    def __init__(self, spec: Spec, controls: Controls, customary: Bindings) -> None:
        super().__init__(spec)
        name = controls.agent or spec.agents[0]
        if name not in spec.agents:
            raise InputError(f"agent: unknown agent {name!r}; {suggest(name, spec.agents)}")
        self._agent, self.held = spec.agents.index(name), frozenset[str]()
        self._space = space = spec.action_spaces[self._agent]
        if space.kind not in ("Box", "Discrete") or space.continuous > len(AXES):
            reason = f"a Discrete action or up to {len(AXES)} continuous values"
            raise InputError(f"the keyboard gives {reason}, and {name} has {space}")
        options = range(space.starts[0], space.starts[0] + space.sizes[0]) if space.sizes else ()
        given = {
            frozenset(keys.lower().split("+")): to for keys, to in (controls.keys or {}).items()
        }
        for keys, action in given.items():
            for key in keys - {*NAMED_KEYS, *string.ascii_lowercase, *string.digits}:
                raise InputError(
                    f"key {key!r}: should be a letter, a digit, {', '.join(NAMED_KEYS)}"
                )
            if action not in options:
                raise InputError(f"key {'+'.join(keys)}: {action} is not an option of {space}")
        digits = {frozenset(str(i)): action for i, action in enumerate(options[:10])}
        self._bindings = given or customary or digits

    def legend(self) -> str:
        if self._space.continuous:
            return "  ".join(map("/".join, AXES[: self._space.continuous]))
        return "  ".join(sorted({key for keys in self._bindings for key in keys}))

    def wanted(self, observed: ObservationBatch) -> list[float] | None:
        """The action for the keys held; None if they stand for no option that is allowed."""
        if self._space.continuous:
            return [
                (more in self.held) - (less in self.held)
                for less, more in AXES[: self._space.continuous]
            ]
        allowed, first = observed.action_mask[0, self._agent], self._space.starts[0]
        matches = [k for k, to in self._bindings.items() if k <= self.held and allowed[to - first]]
        return [self._bindings[max(matches, key=len)] - first] if matches else None

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        acting.choose(self, observed, observed.action_mask)
        if self.spec.has_script:
            self.actions[:] = observed.script()
        wanted, first = (
            self.wanted(observed) or [],
            0 if self._space.continuous else self.spec.continuous,
        )
        self.actions[0, self._agent, first : first + len(wanted)] = wanted
        return self.actions


def typed(
    recorder: Recorder, seeds: Seeds, controls: Controls, stop: Event
) -> Iterator[tuple[int, Demonstration]]:
    """Each episode's place in `seeds`, with the episode so far: at intervals, and when it ends."""
    with closing(recorder.world.drawing().build()) as domain:
        keyboard = Keyboard(recorder.spec, controls, domain.keys_to_actions())
        with closing(Window("mahrl demos")) as window:
            for place in range(len(seeds)):
                episode = _Episode(recorder, domain, keyboard, window, seeds[place : place + 1])
                for so_far in episode.play(controls, stop, f"episode {place + 1} of {len(seeds)}"):
                    yield place, so_far
                if stop.is_set() or not window.is_open:
                    return


class _Episode:
    def __init__(
        self, recorder: Recorder, domain: Domain, keyboard: Keyboard, window: Window, seed: Seeds
    ) -> None:
        self._recorder, self._domain, self._keyboard, self._window = (
            recorder,
            domain,
            keyboard,
            window,
        )
        self._job, self._steps, self._carry = recorder.job(seed), list[Table](), Table()
        domain.reset(seed, np.ones(1, bool))

    def play(self, controls: Controls, stop: Event, caption: str) -> Iterator[Demonstration]:
        """It starts at the first key."""
        window, keyboard, finished = self._window, self._keyboard, False
        window.show(self._picture(), f"{caption}. Keys: {keyboard.legend()}. Escape ends.")
        while window.is_open and not stop.is_set() and not window.was_pressed:
            window.wait(1 / controls.fps)
        start = due = time.monotonic()
        save_at = start + SAVE_SECONDS

        def so_far() -> Demonstration:
            about = self._job.seeds.item(), time.monotonic() - start, finished
            return self._recorder.demonstration(join_tables(self._steps), *about)

        while window.is_open and not (stop.is_set() or finished):
            if controls.seconds and time.monotonic() - start >= controls.seconds:
                break
            keyboard.held = window.take_keys()
            if keyboard.wanted(self._domain) is not None and not (finished := self._step()):
                score = self._carry["returns"].mean()
                window.show(
                    self._picture(), f"{caption}, step {len(self._steps)}, return {score:.4g}"
                )
            if self._steps and not finished and (now := time.monotonic()) >= save_at:
                yield so_far()
                save_at = now + max(SAVE_SECONDS, (time.monotonic() - now) / SAVING_SHARE)
            due = max(due + 1 / controls.fps, time.monotonic())
            window.wait(due - time.monotonic())
        if self._steps:
            yield so_far()

    def _step(self) -> bool:
        """Returns whether the episode has ended."""
        job = replace(self._job, segment=Segment(1, 1, self._carry, None))
        result = roll_out(job, self._keyboard, self._domain, in_place=bool(self._carry))
        self._carry = result.carry
        self._steps.append(self._recorder.planes.packed(result.transitions))
        return len(result.lengths) > 0

    def _picture(self) -> Array:
        world, spec = self._recorder.world, self._recorder.spec
        if world.SKETCHES:
            here = self._domain.state()
            still = {"states": here, "next_states": here, "acted": self._domain.active}
            steps = join_tables(self._steps or [still])
            return thumbnails.paths(world.sketch(steps), Strokes.of(spec, steps, []))
        try:
            return self._domain.picture(0)
        except Exception as error:
            raise InputError(
                f"domain {world.id} could not be drawn: {with_traceback(error)}"
            ) from None
