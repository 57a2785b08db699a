"""What a method may know about a domain, and the arrays that all agents' values are padded into."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest

import numpy as np

from mahrl.core.arrays import Flags, Ints
from mahrl.core.spaces import Picture, Space
from mahrl.errors import InputError, SettingError

USUAL_STEPS = 1000  # a guess at an episode of unknown length


@dataclass(frozen=True)
class Skill:
    """A skill reads `Spec.skill_inputs` values of an observation, from `first_input` on."""

    name: str
    first_input: int = 0
    reads_all: bool = False  # or else the whole observation; it is then always available
    has_units: bool = False  # its rewards may be of any size, even if the domain `is_scaled`


@dataclass(frozen=True)
class Spec:
    """A row of actions holds the continuous values, then the option taken in each choice."""

    agents: tuple[str, ...]
    kinds: tuple[str, ...]  # each agent's type; agents of a type have the same spaces
    observation_spaces: tuple[Space, ...]
    action_spaces: tuple[Space, ...]
    steps: int | None  # the most that an episode takes, if that is known
    channels: tuple[str, ...] = ()  # names for an observation's parts
    skills: tuple[Skill, ...] = ()
    skill_inputs: int = 0
    # If true, an observation is `channels` of `skill_inputs` readings, negative where nothing is
    # sensed, and a skill may start only while its channel has a reading. Otherwise the domain's
    # `skill_mask` says.
    has_readings: bool = False
    has_script: bool = False
    has_counterfactuals: bool = False
    state_size: int = 0  # 0 if the domain has no `state`
    sides: tuple[str, ...] = ()  # each agent's side, if their rewards conflict
    has_masks_in_infos: bool = False
    is_scaled: bool = False  # observations and rewards already suit networks, and need no scaler

    def __post_init__(self) -> None:
        """Kernels check no bounds, and a spec can come from a file."""
        starts = [0, *(skill.first_input for skill in self.skills)]
        end = max(
            max(starts) + self.skill_inputs,
            len(self.channels) * self.skill_inputs * self.has_readings,
        )
        sizes = set(
            map(len, (self.agents, self.kinds, self.observation_spaces, self.action_spaces))
        )
        if len(sizes) > 1 or min(*starts, self.skill_inputs) < 0 or end > self.observation_size:
            raise InputError("a domain's agents, spaces and skills do not fit each other")

    @cached_property
    def observation_size(self) -> int:
        return max(space.width for space in self.observation_spaces)

    @cached_property
    def picture(self) -> Picture | None:
        """What every agent sees, if that is a picture of one shape."""
        return (
            self.observation_spaces[0].picture if len(set(self.observation_spaces)) == 1 else None
        )

    @cached_property
    def sees_bytes(self) -> bool:
        return self.picture is not None and self.observation_spaces[0].dtype == "uint8"

    @cached_property
    def has_units(self) -> bool:
        """Whether observations need a scaler: some values have units, and those might be any."""
        return not self.is_scaled and any(each.has_units.any() for each in self.observation_spaces)

    @cached_property
    def observation_dtype(self) -> np.dtype[np.uint8] | np.dtype[np.float32]:
        """Skills' kernels read only floats."""
        return np.dtype(np.uint8) if self.sees_bytes and not self.skills else np.dtype(np.float32)

    @cached_property
    def continuous(self) -> int:
        return max(space.continuous for space in self.action_spaces)

    @cached_property
    def choices(self) -> tuple[slice, ...]:
        """Where each choice's options lie in a row of scores or of an action mask."""
        sizes = zip_longest(*(space.sizes for space in self.action_spaces), fillvalue=0)
        return tuple(slice(*ends) for ends in pairwise(accumulate(map(max, sizes), initial=0)))

    @cached_property
    def choice_ends(self) -> Ints:
        return np.array([choice.stop for choice in self.choices], np.int64)

    @cached_property
    def options(self) -> int:
        return self.choices[-1].stop if self.choices else 0

    @property
    def tools(self) -> int:
        """How many actions there are for each cell, if each agent picks just one of those; or 0."""
        if self.picture is None or {each.sizes for each in self.action_spaces} != {(self.options,)}:
            return 0
        tools, rest = divmod(self.options, self.picture.height * self.picture.width)
        return 0 if rest else tools

    @cached_property
    def action_size(self) -> int:
        return self.continuous + len(self.choices)

    @cached_property
    def bounded(self) -> bool:
        return all(space.bounded for space in self.action_spaces)

    @cached_property
    def action_mask(self) -> Flags:
        """[agents, options] Each agent's own options. A choice that it lacks has just one."""
        mask = np.zeros((len(self.agents), self.options), bool)
        for row, space in zip(mask, self.action_spaces, strict=True):
            for choice, size in zip_longest(self.choices, space.sizes, fillvalue=None):
                row[choice][: size or 1] = True
        return mask

    @cached_property
    def own_values(self) -> Flags:
        """[agents, continuous] Which continuous values are each agent's own, and not padding."""
        counts = np.array([space.continuous for space in self.action_spaces])
        return np.arange(self.continuous) < counts[:, None]

    @cached_property
    def own_choices(self) -> Flags:
        """[agents, choices] The same for choices."""
        counts = np.array([len(space.sizes) for space in self.action_spaces])
        return np.arange(len(self.choices)) < counts[:, None]

    @cached_property
    def own_outputs(self) -> Flags:
        """[agents, continuous + options] The same for values and options."""
        options = self.own_choices.repeat(np.diff(self.choice_ends, prepend=0), axis=1)
        return np.concatenate([self.own_values, self.action_mask & options], axis=1)

    @cached_property
    def padded_inputs(self) -> Ints:
        """[agents] How many of an observation's values are padding."""
        return np.array([self.observation_size - space.width for space in self.observation_spaces])

    @property
    def frame_bytes(self) -> int:
        """About how much memory one recorded frame takes."""
        seen = 2 * self.observation_size * self.observation_dtype.itemsize
        values = self.action_size + len(self.skills)
        return len(self.agents) * (seen + 4 * values + 2 * self.options + 20) + 16

    @property
    def stored_frame_bytes(self) -> int:
        """The same in a buffer, where a picture of bytes brings one new plane."""
        if self.picture is None or self.observation_dtype != np.uint8:
            return self.frame_bytes
        plane = self.picture.size // (self.picture.channels if self.picture.channels_first else 1)
        return self.frame_bytes + len(self.agents) * (plane + 128 - 2 * self.picture.size)

    @cached_property
    def skill_names(self) -> list[str]:
        return [skill.name for skill in self.skills]

    @cached_property
    def skill_width(self) -> int:
        """Of the skills' networks' inputs. Those of a skill that reads fewer are padded."""
        reads_all = any(skill.reads_all for skill in self.skills)
        return self.observation_size if reads_all else self.skill_inputs

    @property
    def pooled_size(self) -> int:
        """An observation's size with one value for each channel."""
        return self.observation_size - len(self.channels) * (self.skill_inputs - 1)

    def reads_channels(self, key: str, given: bool | None) -> bool:
        """The value of a key that is on by default where there are readings, and needs them."""
        if given and not self.has_readings:
            raise SettingError(key, "this domain's observations are not channels of readings")
        return self.has_readings if given is None else given

    def mismatch(
        self, trained: Spec, any_numbers: bool = False, any_size: bool = False
    ) -> str | None:
        """Why networks trained under the other spec cannot act under this one, if they cannot.

        With `any_numbers`, only the types of the agents must be the same. With `any_size`, maps
        may differ in size.
        """
        here, there = self._layout(any_numbers), trained._layout(any_numbers)
        for layout, spec in ((here, self), (there, trained)) if any_size else ():
            if spec.picture and spec.tools:
                order = "first" if spec.picture.channels_first else "last"
                layout["observations"] = [f"{spec.picture.channels} planes that come {order}"]
                layout["actions"] = [f"{spec.tools} for each cell"]
        for name in here:
            if here[name] != there[name]:
                found, wanted = (", ".join(each[name]) or "none" for each in (here, there))
                return f"its {name} are {found}, not {wanted}"
        return None

    def _layout(self, by_type: bool) -> dict[str, list[str]]:
        names = self.kinds if by_type else self.agents
        seen = dict(zip(names, self.observation_spaces, strict=True))
        actions = dict(zip(names, self.action_spaces, strict=True)).values()
        return {
            "agent types" if by_type else "agents": list(seen),
            "channels": list(self.channels),
            "observations": [str(space) for space in seen.values()],
            "actions": [str(space) for space in actions],
            "action ranges": [
                f"{s.low} to {s.high}" if s.kind == "Box" else f"from {s.starts}" for s in actions
            ],
            "skills": self.skill_names,
        }
