"""What executors call to play a job."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, DomainSettings
from mahrl.jobs import Job, Result, World
from mahrl.policies.base import Policy
from mahrl.rollout.lockstep import roll_out
from mahrl.system import plugins


class Player:
    """It travels to workers as settings, and builds its worlds where it lands.

    `code` is the user's code that the rest names.
    """

    def __init__(
        self,
        make_policy: Callable[[Spec], Policy],
        spec: Spec,
        worlds: dict[World, DomainSettings],
        code: plugins.Code,
    ) -> None:
        self._recipe, self._code = (make_policy, spec, worlds), code
        self._built: dict[World | int, tuple[Policy, Domain]] = {}

    def __call__(self, job: Job) -> Result:
        if job.survey:
            from mahrl.rollout.survey import survey

            found = survey(self._recipe[2][job.world], infers_sides=job.survey == "sides")
            return Result(np.zeros(0), np.zeros(0), np.arange(0), findings=found).stamped(0)
        place = job.segment.slot if job.segment else job.world
        in_place = job.segment is not None and place in self._built
        return roll_out(job, *self._parts(place, job.world), in_place)

    def _parts(self, place: World | int, world: World) -> tuple[Policy, Domain]:
        make_policy, spec, worlds = self._recipe
        if place not in self._built:
            domain = worlds[world].build()
            # A test's map may be of another size, but a policy keeps its sense of time.
            self._built[place] = make_policy(replace(domain.spec, steps=spec.steps)), domain
        return self._built[place]

    def warm_up(self) -> None:
        """Import the domain and start numba, so that neither counts against a job's timeout."""
        self._parts("train", "train")
        noise.uniform(np.zeros(1, np.uint64), 0, np.zeros(1, np.int64), 1)

    def close(self) -> None:
        while self._built:
            self._built.popitem()[1][1].close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _land, (self._code, plugins.loaded_files(self._code), pickle.dumps(self._recipe))


def _land(code: plugins.Code, files: list[str], recipe: bytes) -> Player:
    """The code comes first, since the recipe may hold classes that it defines."""
    plugins.freeze(code, files)
    make_policy, spec, worlds = pickle.loads(recipe)
    return Player(make_policy, spec, worlds, code)
