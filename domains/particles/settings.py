"""The keys of the particle tasks, and the bodies that each is played with."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import BuiltInSettings
from mahrl.schema import Count, Share, Whole, key

MOVES, WORDS = 5, 3
MOST_BODIES = 1000  # of each kind
NO_LIMIT = float("inf")


class Body(NamedTuple):
    kind: str
    radius: float
    is_solid: bool
    push: float = 0  # its acceleration; with 0 it never moves
    top_speed: float = NO_LIMIT


def _short_name(task: object) -> object:
    return task.lower().replace("-", "_").removeprefix("simple_") if isinstance(task, str) else task


class ParticlesSettings(BuiltInSettings):
    """The multi-agent particle environment, MPE (Lowe et al. 2017), as `mpe2` plays it."""

    WORLD = "mahrl.domains.particles.world:Particles"
    DEFAULTS: ClassVar = {"validation": {"episodes": 100}, "test": {"episodes": 1000}}

    task: Annotated[Literal["spread", "tag", "speaker_listener"], BeforeValidator(_short_name)] = (
        key("spread", "The task. MPE's own names, such as `simple_spread`, work too.")
    )
    agents: Annotated[Count, Field(le=MOST_BODIES)] | None = key(
        None, "In `spread`, the agents and the landmarks: null is 3. In `tag`, the prey: null is 1."
    )
    adversaries: Annotated[Count, Field(le=MOST_BODIES)] = key(3, "The predators in `tag`.")
    obstacles: Annotated[Whole, Field(le=MOST_BODIES)] = key(2, "The obstacles in `tag`.")
    local_ratio: Share = key(0.5, "In `spread`, the weight of an agent's own collisions.")
    continuous_actions: bool = key(False, "Actions are a Box from 0 to 1, with a value an option.")
    steps: Count = key(25, "Steps in an episode.")

    @model_validator(mode="after")
    def _keys_are_used(self) -> Self:
        used = {"spread": {"agents", "local_ratio"}, "tag": {"agents", "adversaries", "obstacles"}}
        unused = sorted(set.union(*used.values()) - used.get(self.task, set()))
        self.refuse_unused(unused, f"has no use in the task {self.task}")
        return self

    def bodies(self) -> tuple[list[Body], list[Body]]:
        """The agents, and the landmarks."""
        if self.task == "spread":
            count = self.agents or 3
            return [Body("agent", 0.15, True, 5)] * count, [Body("landmark", 0.05, False)] * count
        if self.task == "tag":
            predators = [Body("adversary", 0.075, True, 3, 1.0)] * self.adversaries
            prey = [Body("agent", 0.05, True, 4, 1.3)] * (self.agents or 1)
            return predators + prey, [Body("landmark", 0.2, True)] * self.obstacles
        pair = [Body("speaker", 0.075, False), Body("listener", 0.075, False, 5)]
        return pair, [Body("landmark", 0.04, False)] * WORDS

    def spec(self) -> Spec:
        agents, landmarks = self.bodies()
        kinds = tuple(each.kind for each in agents)
        names = tuple(f"{kind}_{i - kinds.index(kind)}" for i, kind in enumerate(kinds))
        places = 2 * (1 + len(agents) + len(landmarks))
        if self.task == "spread":
            widths = {"agent": places + 2 * (len(agents) - 1)}
        elif self.task == "tag":
            prey = kinds.count("agent")
            widths = {"adversary": places + 2 * prey, "agent": places + 2 * (prey - 1)}
        else:
            widths = {"speaker": WORDS, "listener": 2 + 3 * WORDS}
        seen = tuple(Space("Box", (widths[kind],)) for kind in kinds)
        actions = tuple(self._action(MOVES if each.push else WORDS) for each in agents)
        sides, state = kinds if self.task == "tag" else (), sum(each.width for each in seen)
        return Spec(names, kinds, seen, actions, self.steps, state_size=state, sides=sides)

    def _action(self, options: int) -> Space:
        if self.continuous_actions:
            return Space("Box", (options,), low=(0.0,) * options, high=(1.0,) * options)
        return Space("Discrete", (), "int64", sizes=(options,), starts=(0,))
