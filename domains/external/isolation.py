"""Keeps copies of an environment from affecting each other, and each episode from the next."""

import importlib
import random
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from mahrl.core.findings import Isolated

_helperlib: Any = importlib.import_module("numba._helperlib")  # numba has no public way


class GlobalGenerator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]


def _numbas(pointer: Callable[[], int]) -> GlobalGenerator:
    """Compiled code draws from generators of its own, one pair for each thread."""
    return GlobalGenerator(
        lambda: _helperlib.rnd_get_state(pointer()),
        lambda state: _helperlib.rnd_set_state(pointer(), state),
        lambda seed: _helperlib.rnd_seed(pointer(), seed),
    )


def global_generators(name: str) -> list[GlobalGenerator]:
    match name:
        case "numpy":
            return [GlobalGenerator(np.random.get_state, np.random.set_state, np.random.seed)]
        case "random":
            return [GlobalGenerator(random.getstate, random.setstate, random.seed)]
        case "numba":
            return [
                *map(_numbas, (_helperlib.rnd_get_np_state_ptr, _helperlib.rnd_get_py_state_ptr))
            ]
        case "torch":
            import torch

            own = torch.default_generator
            return [
                GlobalGenerator(
                    lambda: own.get_state().numpy(),
                    lambda state: own.set_state(torch.from_numpy(state)),
                    own.manual_seed,
                )
            ]
    return []


def generators_in_use() -> list[Isolated]:
    """Those that an env which is already imported could draw from."""
    names: list[Isolated] = ["numpy", "random", "numba", "torch"]
    return [name for name in names if name in sys.modules]


class Isolation:
    """A PettingZoo env with global generators of its own, seeded at each reset.

    With "episodes" in `isolate`, each episode after the first gets a newly opened env.
    """

    def __init__(self, open_env: Callable[[], Any], isolate: Collection[Isolated]) -> None:
        self._open, self._renews, self._is_used = open_env, "episodes" in isolate, False
        self._generators = [each for name in isolate for each in global_generators(name)]
        self._states = [each.get() for each in self._generators]
        self.env = self._call(open_env, seed=0)  # so that all copies are built alike

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, seed: int, options: dict[str, Any] | None = None) -> Any:
        if self._renews and self._is_used:
            self.env.close()
            self.env = self._call(self._open, seed=0)
        self._is_used = True
        return self._call(lambda: self.env.reset(seed=seed, options=options), seed % 2**32)

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._call(lambda: self.env.step(actions))

    def _call(self, function: Callable[[], Any], seed: int | None = None) -> Any:
        """The caller's own generators are left as they were."""
        outside = [each.get() for each in self._generators]
        for each, state in zip(self._generators, self._states, strict=True):
            each.set(state) if seed is None else each.seed(seed)
        try:
            return function()
        finally:
            self._states = [each.get() for each in self._generators]
            for each, state in zip(self._generators, outside, strict=True):
                each.set(state)
