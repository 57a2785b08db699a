"""The keys of evolution, shared by every method that evolves."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from mahrl import registry
from mahrl.core.schedule import Chance
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.networks.base import Network
from mahrl.networks.settings import NetworkSettings
from mahrl.plans import Episodes
from mahrl.populations.credit import Credit
from mahrl.populations.formation import Formation, Roster, WithChampions, WithTheFamous
from mahrl.populations.variation import Variation
from mahrl.schema import Count, Settings, Share, Whole, key, part, section

PROBES = 0.15  # for each team, where there are rematches

PopulationPer = Literal["agent", "type", "team"]


class SelectionSettings(Settings):
    elites: Share = key(0.2, "The share kept unchanged: half by fitness, half by lineage score.")
    anchors: Whole = key(0, "Good genomes kept beside the elites because they act most unalike.")
    tournament: Annotated[Count, Field(le=1000)] = key(
        3, "How many members compete to be each parent."
    )
    extinction: Chance = key(0.005, "The chance of an extinction event in a generation.")
    extinction_magnitude: Share = key(0.5, "The chance that the event redraws each offspring.")
    hall_of_fame: Whole = key(
        4, "How many of the best members ever are remembered. They return after an extinction."
    )

    def elite_count(self, population: int) -> int:
        """At least one, so that the best is never lost."""
        return max(round(self.elites * population), 1)


class CoevolutionSettings(NetworkSettings):
    CARRIED = frozenset({"population", "episodes", "hidden"})

    population: Annotated[Count, Field(ge=2)] = key(40, "Members in each population.")
    population_per: PopulationPer | None = key(
        None,
        "A member is one `agent`'s network, one that all agents of a `type` use, or a whole "
        "`team`'s. Null is `agent`, or with opposed sides, `type`.",
    )
    episodes: Count = key(
        10, "Episodes for each team in a generation; all teams get the same ones."
    )
    rematches: Share = key(
        0.0,
        "The share of those, rounded down, set in worlds where the champion lately did badly.",
    )
    formation: SerializeAsAny[Formation] = part("shuffled", "How members are put into teams.")
    evals: Count = key(1, "How many teams each member plays in, in a generation.")
    credit: SerializeAsAny[Credit] = part("g", "What an episode is worth to each agent.")
    fitness: Literal["max", "mean", "min"] | None = key(
        None,
        "How a member's credit in its `evals` teams makes its fitness. Null is `max`, which is "
        "leniency, or with opposed sides, `mean`.",
    )
    gamma: Share = key(
        0.99, "Members of equal fitness are ranked by their teams' returns under this discount."
    )
    selection: SelectionSettings = section(SelectionSettings, "Who survives, and who breeds.")
    variation: SerializeAsAny[Variation] = part("ssne", "How offspring differ from parents.")

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        kept = self.selection.elite_count(self.population) + self.selection.anchors
        if kept >= self.population:
            culprit = "selection.anchors" if self.selection.anchors else "selection.elites"
            reason = f"{kept} elites and anchors leave no offspring in a population of"
            raise SettingError(culprit, f"{reason} {self.population}")
        plays_once = self.evals == 1 and self.formation.id in registry.CATALOGUE["formation"]
        if plays_once and self.fitness != "max":
            self.refuse_unused(["fitness"], "has no use unless method.evals is above 1")
        if 0 < self.rematches * self.episodes < 1:
            self.refuse_unused(["rematches"], f"is less than one of the {self.episodes} episodes")
        if isinstance(self.formation, WithTheFamous) and not self.selection.hall_of_fame:
            raise SettingError("selection.hall_of_fame", "must be above 0 for this formation")
        return self

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        if self.population_per == "team" and not self.evolves_whole_teams(spec):
            reason = "one member cannot play opposed sides; use agent or type"
            self.refuse_unused(["population_per"], reason)
        if self.roster(spec).populations == 1:
            meets_others = isinstance(self.formation, WithChampions | WithTheFamous)
            reason = "has no use with a single population; set method.population_per: agent"
            self.refuse_unused(["evals", *["formation"] * meets_others], reason)

    def groups(self, spec: Spec) -> Groups:
        """The agents that use one network."""
        return Groups.sharing(spec, self.sharers(spec))

    def sharers(self, spec: Spec) -> Literal["agent", "type"]:
        # Opponents add so much noise to a side's return that one agent's part in it is lost.
        usual = "type" if len(Groups.of_sides(spec)) > 1 else "agent"
        return "type" if (self.population_per or usual) == "type" else "agent"

    def evolves_whole_teams(self, spec: Spec) -> bool:
        return self.population_per == "team" and len(Groups.of_sides(spec)) == 1

    def roster(self, spec: Spec) -> Roster:
        populations = 1 if self.evolves_whole_teams(spec) else len(self.groups(spec))
        return Roster(populations, self.population, self.evals)

    def trials(self, spec: Spec, recorded: bool = False) -> Episodes:
        """A generation's episodes. `recorded` asks for at least one of each team's."""
        count = self.episodes if self.credit.READS_TRANSITIONS else 0
        teams, rematches = (
            self.formation.count(self.roster(spec)),
            int(self.rematches * self.episodes),
        )
        return Episodes(
            teams,
            self.episodes,
            self.gamma,
            recorded=max(count, int(recorded or self.selection.anchors > 0)),
            probes=math.ceil(PROBES * teams) if rematches else 0,
            rematches=rematches,
            copies=self.credit.copies(spec),
        )

    def population_memory(self, spec: Spec, network: Network) -> dict[str, int]:
        # Beside the populations: their teams, and those again in shared memory and in workers.
        teams = self.formation.count(self.roster(spec))
        copies = 3 * self.population + 3 * teams + self.selection.hall_of_fame
        changes = 3 * 8 * len(spec.agents) * ((self.credit.copies(spec) or 0) + 1)
        keys = "method.population, method.evals, method.hidden"
        return {
            keys: copies * len(self.groups(spec)) * (4 * network.size + 256),
            "method.credit, method.episodes": teams * self.episodes * changes,
        }
