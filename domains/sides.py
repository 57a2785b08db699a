"""Sides: the sets of agents whose rewards conflict, as named or as inferred from random play."""

import itertools
from statistics import NormalDist
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from mahrl.core.arrays import Doubles, Flags, Ints
from mahrl.core.findings import Findings
from mahrl.core.spec import Spec
from mahrl.errors import RunError, SettingError, refuse_unknown
from mahrl.jobs import Result
from mahrl.optimizer import AuxiliaryLearner
from mahrl.schema import REPLACED, expecting

WINDOW = 25  # steps that count as one piece of evidence, since they are far from independent
# The chances that rewards which have nothing to do with each other are taken to conflict, to be
# in doubt, and to be worth more play.
SURE, DOUBTFUL, SUSPICIOUS = 1e-4, 1e-3, 0.1
MIRRORED_WINDOWS = 6  # that settle it, if every gain of one agent was the other's loss
ROUNDING = 1e-9
CONFLICTING_EPISODES = 10  # in training, that stop a run whose sides could not be inferred

HOW_TO_NAME = (
    "Name the sides by their types or agents, as in domain.sides={red: [red], blue: [blue_0, "
    "blue_1]}, or set domain.sides=one if all cooperate"
)

Named = dict[str, tuple[str, ...]]


def _as_named(given: Any) -> Any:
    """A side may be one name alone. The sides of a list are called after their members."""
    if isinstance(given, str):
        return given.lower()
    if not isinstance(given, dict | list | tuple):
        return given
    names = [*map(str, given)] if isinstance(given, dict) else None
    listed = given.values() if isinstance(given, dict) else given
    sides = [[*map(str, each if isinstance(each, list | tuple) else [each])] for each in listed]
    return dict(zip(names or map("+".join, sides), sides, strict=True))


Sides = Annotated[
    Literal["one"] | dict[str, Annotated[tuple[str, ...], Field(min_length=1)]],
    BeforeValidator(_as_named),
    expecting(
        "`one`, or each side's types or agents; a key of this name for the env itself goes in "
        "domain.kwargs"
    ),
    REPLACED,
]


def side_of_each(sides: Named | Literal["one"] | None, spec: Spec) -> tuple[str, ...]:
    """As `Spec.sides`. An agent's own name wins over its type's."""
    if sides is None or sides == "one":
        return ()
    known, side_of = dict.fromkeys([*spec.kinds, *spec.agents]), dict[str, str]()
    for side, names in sides.items():
        for name in names:
            reason = f"no agent or type is called {name!r}"
            refuse_unknown(name, known, f"domain.sides.{side}", reason)
            if side_of.setdefault(name, side) != side:
                raise SettingError("domain.sides", f"{name} is on two sides")
    found = []
    for agent, kind in zip(spec.agents, spec.kinds, strict=True):
        if not (own := side_of.get(agent) or side_of.get(kind)):
            raise SettingError("domain.sides", f"{agent} is on no side")
        found.append(own)
    for agent, own in zip(spec.agents, found, strict=True):
        if agent in found and (own != agent or found.count(agent) > 1):
            reason = "is also an agent's name, and both would be reported under it; rename the side"
            raise SettingError(f"domain.sides.{agent}", reason)
    return tuple(found) if len(set(found)) > 1 else ()


def named(sides: Ints | tuple[str, ...], spec: Spec) -> Named:
    """From each agent's side. Whole types are listed as such, so that more of them can join."""
    members: dict[Any, list[str]] = {}
    for side, agent, kind in zip(sides, spec.agents, spec.kinds, strict=True):
        is_whole = all(s == side for s, k in zip(sides, spec.kinds, strict=True) if k == kind)
        members.setdefault(side, []).append(kind if is_whole and kind not in spec.agents else agent)
    listed = {side: tuple(dict.fromkeys(names)) for side, names in members.items()}
    return {k if isinstance(k, str) else "+".join(names): names for k, names in listed.items()}


class Evidence:
    """Whether what helps one agent harms another, when one world is played in two ways.

    Comparing two plays removes what the world itself does to rewards. Each stretch of steps then
    says of each pair of agents whether their rewards moved together or apart.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec, agents = spec, len(spec.agents)
        # Sums of products of two agents' moves, then sums of their squares. Moves are taken by
        # their sign, by their size (for rare, large rewards) and over a whole episode.
        self._sums = np.zeros((2, 3, agents, agents))
        self._is_mirrored = np.ones((agents, agents), bool)  # each gain was the other's loss
        self._differs = np.zeros((agents, agents), bool)
        self._pairs, self._saw_rewards = agents * (agents - 1) // 2, False

    def add(self, first: Doubles, second: Doubles) -> None:
        """The rewards [steps, agents] of two plays from one seed."""
        both, steps = np.concatenate([first, second]), min(len(first), len(second))
        self._differs |= np.array([(both != own[:, None]).any(axis=0) for own in both.T])
        self._saw_rewards |= bool(both.any())
        # Changes from step to step, since a lead can last a whole episode by chance.
        moves = np.diff(first[:steps] - second[:steps], axis=0, prepend=0)
        lead = first.sum(axis=0) - second.sum(axis=0)
        for values in (moves, lead):
            values[abs(values) <= ROUNDING * abs(both).max()] = 0
        for window in np.split(moves, range(WINDOW, steps, WINDOW)):
            self._count(0, np.sign(np.sign(window).T @ np.sign(window)))
            self._count(1, window.T @ window)
        self._count(2, np.sign(np.outer(lead, lead)))
        signs = np.sign(moves)
        moved = abs(signs).sum(axis=0)
        self._is_mirrored &= -signs.T @ signs == np.maximum.outer(moved, moved)

    def _count(self, measure: int, products: Doubles) -> None:
        self._sums[:, measure] += products, products**2

    def _agreement(self) -> Doubles:
        """[3, agents, agents] About standard normal for rewards that are unrelated."""
        sums, squares = self._sums
        return sums / np.sqrt(np.where(squares, squares, 1))

    def _below(self, chance: float) -> Flags:
        return self._agreement() < NormalDist().inv_cdf(chance / self._pairs)

    def _conflicts(self) -> Flags:
        is_mirrored = self._is_mirrored & (self._sums[1, 0] >= MIRRORED_WINDOWS)
        found: Flags = is_mirrored | self._below(SURE)[:2].any(axis=0)
        return found

    def _doubts(self, chance: float) -> Flags:
        is_mirrored = self._is_mirrored & (self._sums[1, 0] > 0)
        found: Flags = (is_mirrored | self._below(chance).any(axis=0)) & ~self._conflicts()
        return found

    @property
    def saw_differences(self) -> bool:
        return bool(self._differs.any())

    def is_suspicious(self) -> bool:
        """Whether more play might well show a conflict."""
        return bool(self._doubts(SUSPICIOUS).any())

    def is_enough(self) -> bool:
        agree = ~self._differs | (self._agreement()[:2] > 2.5).all(axis=0)
        return self._saw_rewards and bool((agree | self._conflicts()).all())

    def sides(self) -> Named | None:
        """None if no rewards conflict. SettingError says why they cannot be told."""
        conflicts, agents = self._conflicts(), self._spec.agents
        for i, j in np.argwhere(self._doubts(DOUBTFUL)):
            reason = f"the rewards of {agents[i]} and {agents[j]} may conflict"
            raise SettingError(
                "domain.sides", f"{reason}, but random play leaves it unsure. {HOW_TO_NAME}"
            )
        for i, j in np.argwhere(~conflicts):
            for k in np.flatnonzero(conflicts[i] & ~conflicts[j]):
                reason = f"the rewards of {agents[k]} conflict with {agents[i]}'s, but not clearly"
                raise SettingError("domain.sides", f"{reason} with {agents[j]}'s. {HOW_TO_NAME}")
        return named(conflicts.argmin(axis=1), self._spec) if conflicts.any() else None


class ConflictWatch(AuxiliaryLearner):
    """Stops a run in which, from the first rewards that differ, one agent's gain is another's loss.

    It is for an env whose rewards random play could not reach.
    """

    SAVED: ClassVar = {"conflicts": "_conflicts"}

    def __init__(self, spec: Spec, is_needed: bool) -> None:
        self._names = [f"return/{agent}" for agent in spec.agents]
        self._conflicts = 0 if is_needed else None  # None once agents are known to cooperate

    @classmethod
    def of(cls, domain: object, spec: Spec, findings: Findings | None) -> ConflictWatch | None:
        """For an env of several agents whose sides were left to be inferred, and were not."""
        is_inferred = getattr(domain, "sides", "one") is None
        if not (findings and is_inferred) or len(spec.agents) == 1 or spec.sides:
            return None
        return cls(spec, is_needed=findings.sides is None)

    def tell(self, result: Result) -> None:
        if self._conflicts is None or not len(result.lengths):
            return
        returns = np.array([result.metrics[name] for name in self._names])
        lows, highs = np.nanmin(returns, axis=0), np.nanmax(returns, axis=0)
        conflicts = ((lows < 0) & (highs > 0))[lows != highs].tolist()
        self._conflicts += len(list(itertools.takewhile(bool, conflicts)))
        if self._conflicts >= CONFLICTING_EPISODES:
            raise RunError(
                "domain.sides: some agents win when others lose, so their mean return says "
                f"nothing. Start a new run. {HOW_TO_NAME}"
            )
        if not all(conflicts):
            self._conflicts = None
