"""Agents whose keys differ from their teammates'. Their policy and learners see only them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mahrl.core.arrays import Floats, Ints, Parameters
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.groups import WHOLE_TEAM
from mahrl.jobs import Result, Table

_OF_ALL = ("episode", *WHOLE_TEAM)


@dataclass(frozen=True)
class Subteam:
    name: str  # of an agent or a type; empty for all the others
    whole: Spec
    agents: list[int]
    action_spaces: tuple[Space, ...]  # the domain's, or narrower

    @cached_property
    def spec(self) -> Spec:
        whole = self.whole
        own = {
            name: tuple(getattr(whole, name)[agent] for agent in self.agents)
            for name in ("agents", "kinds", "observation_spaces", "sides")
            if getattr(whole, name)
        }
        return replace(whole, action_spaces=self.action_spaces, **own)  # type: ignore[arg-type]

    @cached_property
    def action_places(self) -> Ints:
        """Where its actions' values lie in the whole team's rows."""
        choices = self.whole.continuous + np.arange(len(self.spec.choices))
        return np.concatenate([np.arange(self.spec.continuous), choices])

    @cached_property
    def option_places(self) -> list[int]:
        pairs = zip(self.spec.choices, self.whole.choices, strict=False)
        return [theirs.start + i for own, theirs in pairs for i in range(own.stop - own.start)]

    @cached_property
    def units(self) -> Floats:
        """[3, agents, action_size] The limit on each of its values, then a gain and an offset."""
        units = np.zeros((3, len(self.agents), self.spec.action_size), np.float32)
        units[0], units[1] = np.inf, 1
        for i, (agent, own) in enumerate(zip(self.agents, self.action_spaces, strict=True)):
            if own != (theirs := self.whole.action_spaces[agent]):
                unit, size = np.where(theirs.scale[1], theirs.scale[1], 1), own.continuous
                units[0, i, :size] = 1
                units[1:, i, :size] = (
                    np.array([own.scale[1], own.scale[0] - theirs.scale[0]]) / unit
                )
        return units

    def in_the_domains_units(self, actions: Any) -> Any:
        limit, gain, offset = self.units
        return actions.clip(-limit, limit) * gain + offset

    def labelled(self, parameters: Parameters) -> Parameters:
        return {f"{self.name}/{name}": array for name, array in parameters.items()}

    def own(self, parameters: Parameters) -> Parameters:
        """Those with its label, or with none."""
        split = ((name.rpartition("/"), array) for name, array in parameters.items())
        own = {name: a for (label, slash, name), a in split if label == self.name or not slash}
        return own | ({"sampled": own["sampled"][:, self.agents]} if "sampled" in own else {})

    def view(self, result: Result) -> Result:
        """With the transitions as if its agents were the only ones."""
        given, width = result.transitions, self.spec.observation_size
        table: Table = {k: v if k in _OF_ALL else v.take(self.agents, 1) for k, v in given.items()}
        table["actions"] = table.pop("own_actions")[..., : self.spec.action_size]
        for prefix in ("", "next_"):
            table[f"{prefix}observations"] = table[f"{prefix}observations"][..., :width]
            table[f"{prefix}action_mask"] = table[f"{prefix}action_mask"][..., self.option_places]
        return replace(result, transitions=table)
