"""The keys of evolution, shared by every method that evolves."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mahrl.errors import SettingError
from mahrl.networks.dense import Dense
from mahrl.schedule import Chance, Rate
from mahrl.schema import Count, Positive, Settings, Share, Whole, Widths, key, section
from mahrl.spec import Spec


class SSNESettings(Settings):
    elites: Share = key(0.2, "The share kept unchanged: half by fitness, half by lineage score.")
    anchors: Whole = key(0, "Good genomes kept beside the elites because they act most unalike.")
    tournament: Annotated[Count, Field(le=1000)] = key(
        3, "How many members compete to be each parent."
    )
    crossover: Chance = key(0.1, "The chance that a pair of offspring swap whole neurons.")
    blend: Chance = key(0.0, "The chance that an offspring blends two parents' weights.")
    mutation: Chance = key(0.9, "The chance that an offspring is mutated.")
    mutated_share: Share = key(0.05, "The most of each layer's weights that a mutation changes.")
    mutation_scale: Rate = key(0.1, "The usual noise on a weight w is this times abs(w).")
    noise: Literal["gaussian", "laplace", "uniform"] = key("gaussian", "The shape of that noise.")
    output_shift: Rate = key(
        0.3, "A mutation also moves one output's bias by noise of this scale, to change a ranking."
    )
    clamp: Positive = key(1e6, "No mutation takes a weight's size past this.")
    extinction: Chance = key(0.005, "The chance of an extinction event in a generation.")
    extinction_magnitude: Share = key(0.5, "The chance that the event redraws each offspring.")
    hall_of_fame: Whole = key(
        4, "How many of the best members ever are remembered. They return after an extinction."
    )

    def elite_count(self, population: int) -> int:
        """At least one, so that the best is never lost."""
        return max(round(self.elites * population), 1)


class CoevolutionSettings(Settings):
    CARRIED = frozenset({"population", "episodes", "hidden"})

    population: Annotated[Count, Field(ge=2)] = key(40, "Members in each agent's population.")
    episodes: Count = key(
        10, "Episodes for each team in a generation; all teams get the same ones."
    )
    hidden: Widths = key((32, 32), "The hidden layers of the evolved networks.")
    layer_norm: bool = key(False, "Standardise each hidden layer of the evolved networks.")
    evals: Count = key(1, "How many teams each member plays in, in a generation.")
    kin: Share = key(
        0.0,
        "The share of teams in which all agents of a type have one genome; the rest are shuffled.",
    )
    fitness: Literal["max", "mean", "min"] = key(
        "max", "How the returns of a member's `evals` teams make its fitness; `max` is leniency."
    )
    gamma: Share = key(
        0.99, "Members with equal returns are ranked by their returns under this discount."
    )
    evolution: SSNESettings = section(SSNESettings, "Selection and variation (SSNE).")

    @model_validator(mode="after")
    def _leave_room_for_offspring(self) -> Self:
        kept = self.evolution.elite_count(self.population) + self.evolution.anchors
        if kept >= self.population:
            culprit = "evolution.anchors" if self.evolution.anchors else "evolution.elites"
            reason = f"{kept} elites and anchors leave no offspring in a population of"
            raise SettingError(culprit, f"{reason} {self.population}")
        return self

    def network(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs), self.layer_norm)

    def population_memory(self, spec: Spec, network: Dense) -> dict[str, int]:
        # Beside the populations: their teams, and those again in shared memory and in workers.
        copies = self.population * (2 + 3 * self.evals) + self.evolution.hall_of_fame
        keys = "method.population, method.evals, method.hidden"
        return {keys: copies * len(spec.agents) * (4 * network.size + 256)}
