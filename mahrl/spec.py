"""What a method may know about a domain."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Skill:
    """A skill reads `Spec.skill_inputs` values of an observation, from `first_input` on.

    It may start only while one of them is not negative.
    """

    name: str
    first_input: int


@dataclass(frozen=True)
class Spec:
    agents: tuple[str, ...]
    kinds: tuple[str, ...]  # each agent's type
    observation_size: int
    action_size: int  # each value lies in [-1, 1]
    steps: int  # the most that an episode can take
    channels: tuple[str, ...] = ()  # names for the equal parts of an observation
    skills: tuple[Skill, ...] = ()
    skill_inputs: int = 0

    @property
    def frame_bytes(self) -> int:
        """About how much memory one recorded frame takes."""
        values = 2 * self.observation_size + self.action_size + len(self.skills)
        return len(self.agents) * (4 * values + 18) + 8

    def mismatch(self, trained: "Spec") -> str | None:
        """Why networks trained under the other spec cannot act under this one, if they cannot."""
        for name in ("agents", "channels", "observation_size", "action_size"):
            here, there = getattr(self, name), getattr(trained, name)
            if here != there:
                return f"its {name.replace('_', ' ')}: {here}, but the team's: {there}"
        return None
