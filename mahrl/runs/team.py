"""A trained team: stored in one file, and able to act without its domain."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter

from mahrl import registry
from mahrl.arrays import Parameters
from mahrl.errors import InputError, suggest
from mahrl.jobs import Job
from mahrl.methods.base import Method
from mahrl.runs import files
from mahrl.runs.folder import Run
from mahrl.scene import Scene
from mahrl.spec import Spec

_ONLY = np.zeros(1, np.int64)


@dataclass(repr=False, eq=False)
class Team:
    method: Method
    spec: Spec
    parameters: Parameters
    frames: int  # how long it had trained

    def __post_init__(self) -> None:
        self._slots = {agent: i for i, agent in enumerate(self.spec.agents)}
        self._episodes = 0

    def __repr__(self) -> str:
        return f"Team({self.method.id}, agents={list(self.spec.agents)}, frames={self.frames})"

    def reset(self) -> None:
        """Call at the start of each episode."""
        spec, seeds = self.spec, np.array([self._episodes], np.uint64)
        if not self._episodes:
            self._policy = self.method.policy(spec)
        self._policy.start(Job.greedy(self.parameters, seeds))
        self._scene = Scene(spec)
        self._scene.allocate(1)
        self._episodes += 1

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """The greedy action of each agent in `observations`. Masks may come in `infos`."""
        if not isinstance(observations, Mapping):
            raise InputError(f"act takes a dict, such as {{{self.spec.agents[0]!r}: observation}}")
        if not self._episodes:
            self.reset()
        scene, spec, slots = self._scene, self.spec, {}
        scene.active[:] = False
        for agent, observation in observations.items():
            if str(agent) not in self._slots:
                raise InputError(f"unknown agent {agent!r}; {suggest(agent, self._slots)}")
            slot = slots[agent] = self._slots[str(agent)]
            scene.active[0, slot] = True
            try:
                scene.show(0, slot, observation, (infos or {}).get(agent) or {})
            except ValueError as error:
                raise InputError(f"{agent}: {error}") from None
        if not math.isfinite(scene.observations.sum(dtype=np.float64)):
            agent = spec.agents[np.isfinite(scene.observations[0]).all(axis=1).argmin()]
            scene.observations[:] = 0
            raise InputError(f"{agent}: the observation is not finite")
        rows, split = self._policy.act(scene, _ONLY)[0], spec.continuous
        scene.times += 1
        return {
            agent: spec.action_spaces[i].action(rows[i], rows[i, split:])
            for agent, i in slots.items()
        }

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        described = {"method": self.method.as_tree(), "spec": asdict(self.spec)}
        state = described | {"parameters": self.parameters, "frames": self.frames}
        files.write_state(path, "team", state)

    @classmethod
    def read(cls, run: Run, at: int | float | str | None = None) -> "Team":
        """The kept team; with `at`, the "last" champion or the team that was kept at a frame."""
        file = _locate(run, at)
        if not file.exists():
            raise InputError(f"{run.path} has no {file.relative_to(run.path)} yet")
        state = files.read_state(file, "team")
        settings = registry.settings_class("method", state["method"]["id"])
        method = cast(Method, settings.model_validate(state["method"]))
        spec = TypeAdapter(Spec).validate_python(state["spec"])
        return cls(method, spec, state["parameters"], state["frames"])


def _locate(run: Run, at: int | float | str | None) -> Path:
    if at is None or str(at).lower() == "kept":
        return run.kept_team_file
    if str(at).lower() == "last":
        return run.last_team_file
    try:
        frame = float(at)
    except ValueError:
        raise InputError(f"at: should be kept, last or a frame, not {at!r}") from None
    earlier = [frames for frames in run.team_frames() if frames <= frame]
    if not earlier:
        raise InputError(f"at: {run.path} has no team from frame {at} or before")
    return run.team_file(earlier[-1])
