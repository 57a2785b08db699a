"""A trained team: stored in one file, and able to act without its domain."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter, ValidationError

from mahrl import registry
from mahrl.core.arrays import Parameters, State
from mahrl.core.observations import ObservationBatch
from mahrl.core.problems import first_problem
from mahrl.core.spec import Spec
from mahrl.errors import InputError, SettingError, suggest
from mahrl.jobs import Job
from mahrl.methods.base import Method
from mahrl.runs import code, format_1
from mahrl.runs.folder import RunFolder
from mahrl.system import files

_ONLY = np.zeros(1, np.int64)


@dataclass(repr=False, eq=False)
class Team:
    method: Method
    spec: Spec
    parameters: Parameters
    frames: int  # how long it had trained

    def __post_init__(self) -> None:
        self._slots = {agent: i for i, agent in enumerate(self.spec.agents)}
        self._episodes, [space, *others] = 0, set(self.spec.action_spaces)
        self._shared_box = space if space.kind == "Box" and not others else None

    def __repr__(self) -> str:
        return f"Team({self.method.id}, agents={list(self.spec.agents)}, frames={self.frames})"

    @property
    def play(self) -> str | dict[str, str]:
        """ "greedy" or "sampled"; with opposed sides that differ, one of those for each side."""
        flags = self.parameters.get("sampled", np.zeros(len(self.spec.agents))).ravel()
        ways = ["sampled" if flag else "greedy" for flag in flags]
        return dict(zip(self.spec.sides, ways, strict=True)) if len(set(ways)) > 1 else ways[0]

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of each episode.

        A team that samples draws as it did in the run's episode of that `seed`. Without one, each
        episode draws differently, and in the same way in every program.
        """
        if seed is not None and not 0 <= seed < 2**64:
            raise InputError(f"seed: should be a whole number from 0 to 2**64 - 1, not {seed}")
        spec, seeds = self.spec, np.array([self._episodes if seed is None else seed], np.uint64)
        if not self._episodes:
            self._policy = self.method.policy(spec)
        self._policy.start(Job.greedy(self.parameters, seeds))
        self._observed = ObservationBatch(spec)
        self._observed.allocate(1)
        self._episodes += 1

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """The action of each agent in `observations`. Masks may come in `infos`."""
        if not isinstance(observations, Mapping):
            raise InputError(f"act takes a dict, such as {{{self.spec.agents[0]!r}: observation}}")
        if not self._episodes:
            self.reset()
        observed, spec, slots = self._observed, self.spec, {}
        observed.active[:] = False
        for agent, observation in observations.items():
            if str(agent) not in self._slots:
                raise InputError(f"unknown agent {agent!r}; {suggest(agent, self._slots)}")
            slot = slots[agent] = self._slots[str(agent)]
            observed.active[0, slot] = True
            info = (infos or {}).get(agent) or {}
            if spec.has_masks_in_infos and infos is None:
                raise InputError(
                    "the team trained with the action masks in the env's infos; "
                    "pass them too: team.act(observations, infos)"
                )
            try:
                observed.show(0, slot, observation, info)
            except ValueError as error:
                raise InputError(f"{agent}: {error}") from None
        if not math.isfinite(observed.observations.sum(dtype=np.float64)):
            agent = spec.agents[np.isfinite(observed.observations[0]).all(axis=1).argmin()]
            observed.observations[:] = 0
            raise InputError(f"{agent}: the observation is not finite")
        rows, split = self._policy.act(observed, _ONLY)[0], spec.continuous
        observed.times += 1
        if self._shared_box:
            actions = self._shared_box.action(rows, rows)
            return {agent: actions[i, ...] for agent, i in slots.items()}
        return {
            agent: spec.action_spaces[i].action(rows[i], rows[i, split:])
            for agent, i in slots.items()
        }

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        described = {"method": code.portable(self.method.as_tree())[0], "spec": asdict(self.spec)}
        state = described | {"parameters": self.parameters, "frames": self.frames}
        files.write_state(path, "team", state)

    @classmethod
    def read(
        cls,
        run: RunFolder,
        at: int | float | str | None = None,
        *,
        trust: bool = False,
        accept_changes: bool = False,
    ) -> Team:
        """The kept team; with `at`, the "last" champion or the team that was kept at a frame."""
        state = _read(run, at)
        keys = state["method"]
        with code.guard(run, trust):
            if code.foreign_ids(keys):  # only the config is signed, so only it may name code
                layer = code.stored_layers(run, resuming=False, accept_changes=accept_changes)[-1]
                keys = dict(layer.entries)["method"]
            try:
                method = registry.settings_class("method", keys["id"]).model_validate(keys)
            except (SettingError, ValidationError) as error:
                problem = first_problem(error)
                raise InputError(f"{run.path}: method.{problem.key}: {problem.reason}") from None
        return cls(cast(Method, method), _spec(state), state["parameters"], state["frames"])


def trained_as(run: RunFolder) -> tuple[State, Spec]:
    """The keys of a run's method, and what it knew of its domain."""
    state = _read(run, None)
    return state["method"], _spec(state)


def _spec(state: State) -> Spec:
    try:
        return TypeAdapter(Spec).validate_python(state["spec"])
    except ValidationError as error:
        raise InputError(
            f"the team's file is damaged: {first_problem(error).reason}"[:200]
        ) from None


def _read(run: RunFolder, at: int | float | str | None) -> State:
    file = _locate(run, at)
    if not file.exists():
        raise InputError(f"{run.path} has no {file.relative_to(run.path)} yet")
    return files.read_state(file, "team", format_1.team)


def _locate(run: RunFolder, at: int | float | str | None) -> Path:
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
