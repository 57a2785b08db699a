"""A stack of populations under SSNE: their genomes, and the record of each genome's line."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from deap import tools

from mahrl.core.arrays import Doubles, Floats, Ints, Metrics, State
from mahrl.core.context import Context
from mahrl.errors import RunError
from mahrl.networks.base import Network
from mahrl.populations import selection
from mahrl.populations.ancestry import FAMOUS, FOUNDER, MIGRANT, NEWCOMER, OFFSPRING, Ancestry
from mahrl.populations.selection import Member
from mahrl.populations.settings import CoevolutionSettings

LINE_LENGTH = 10  # the past fitnesses in a lineage score
LINE_WEIGHT = 0.75  # of their mean, against the present fitness
DIVERSITY_SAMPLE = 64  # evenly spaced weights

_SAVED = ("lines", "line_lengths", "lineage", "behaviour", "is_scored")


class Famous(NamedTuple):
    """An entry in a hall of fame. DEAP ranks by `fitness`, which here is the lineage score."""

    fitness: list[float]
    genome: Floats


def _same_genome(one: Famous, other: Famous) -> bool:
    return np.array_equal(one.genome, other.genome)


class Populations:
    """genomes [populations, members, size]. Populations never exchange genomes.

    A genome is one network, or several in a row. A fitness is a pair: the credit, then the team's
    discounted return, which breaks ties.
    """

    def __init__(
        self, genomes: Floats, network: Network, settings: CoevolutionSettings, context: Context
    ) -> None:
        self._network, self._context = network, context
        self._settings, self._variation = settings.selection, settings.variation
        self.lines = np.zeros((LINE_LENGTH, *genomes.shape[:2], 2))  # the latest fitness first
        self.line_lengths = np.zeros((*genomes.shape[:2], 1), np.int64)
        self.lineage = np.zeros(self.lines.shape[1:])
        self.behaviour: Floats | None = None  # [populations, members, *], for anchors
        self.halls = [tools.HallOfFame(self._settings.hall_of_fame, _same_genome) for _ in genomes]
        self.ancestry = Ancestry(*genomes.shape[:2])
        self.restart(genomes)
        self._statistics = tools.Statistics(lambda member: member.fitness[0])
        self._statistics.register("fitness_max", max)
        self._statistics.register("fitness_mean", lambda values: sum(values) / len(values))
        self._statistics.register("fitness_min", min)
        self._statistics.register("fitness_q1", lambda values: sorted(values)[len(values) // 4])
        self._statistics.register("fitness_q3", lambda values: sorted(values)[~(len(values) // 4)])

    def lineage_scores(self, fitness: Doubles) -> Doubles:
        """[populations, members, 2] A line with no past is judged on the present alone."""
        lengths = self.line_lengths
        past = np.where(lengths, self.lines.sum(axis=0) / np.maximum(lengths, 1), fitness)
        return LINE_WEIGHT * past + (1 - LINE_WEIGHT) * fitness

    def score(self, fitness: Doubles) -> Doubles:
        """Take this generation's fitness [populations, members, 2]; return the lineage scores."""
        self.lineage = self.lineage_scores(fitness)
        self.lines[1:] = self.lines[:-1]
        self.lines[0] = fitness
        self.line_lengths = np.minimum(self.line_lengths + 1, LINE_LENGTH)
        self.ancestry.score(fitness[..., 0])
        self._hand_out_scores()
        for i, (members, hall) in enumerate(zip(self._members, self.halls, strict=True)):
            [best] = tools.selBest(members, 1, "lineage")
            if hall.maxsize:
                hall.update([Famous(best.lineage, self.genomes[i, best.row])])
        return self.lineage

    def _hand_out_scores(self) -> None:
        rows, self.is_scored = range(self.genomes.shape[1]), True
        scores = zip(self.lines[0].tolist(), self.lineage.tolist(), strict=True)
        self._members = [list(map(Member._make, zip(rows, *both, strict=True))) for both in scores]

    @property
    def fame(self) -> int:
        """How many every hall of fame holds."""
        return min(map(len, self.halls))

    def famous(self) -> Floats:
        """[populations, fame, size]"""
        genomes = [[each.genome for each in hall[: self.fame]] for hall in self.halls]
        return np.array(genomes, np.float32).reshape(len(genomes), self.fame, self.genomes.shape[2])

    def breed(self, migrants: Floats | None = None) -> None:
        """Replace all but elites and anchors; one offspring with `migrants` [populations, size]."""
        settings, context, replaced = self._settings, self._context, []
        for i, members in enumerate(self._members):
            kept = selection.elites(members, settings.elite_count(len(members)))
            if self.behaviour is not None:
                kept += selection.anchors(members, self.behaviour[i], kept, settings.anchors)
            replaced.append(sorted(set(range(len(members))).difference(kept)))
        each, rows = np.arange(len(self.genomes))[:, None], np.array(replaced)
        origins = selection.parents(self.lines[0], rows.shape[1], settings.tournament, context.rng)
        self.genomes[each, rows] = self._varied(self.genomes[each, origins])
        self.lines[:, each, rows] = self.lines[:, each, origins]
        self.line_lengths[each, rows] = self.line_lengths[each, origins]
        self.ancestry.add((each, rows), OFFSPRING, context.clock.generations, (each, origins))

        struck = context.rng.random(len(rows)) < context.now(settings.extinction)
        for i in np.flatnonzero(struck).tolist():
            lost = rows[i, context.rng.random(rows.shape[1]) < settings.extinction_magnitude]
            self._repopulate(i, lost)
        if migrants is not None:
            self._admit((each[:, 0], rows[:, 0]), migrants, MIGRANT)
        self.is_scored = False

    def _varied(self, copies: Floats) -> Floats:
        """A network mates only with those in the same place of other genomes."""
        populations, count, _ = copies.shape
        apart = copies.reshape(populations, count, -1, self._network.size).swapaxes(1, 2)
        families = np.ascontiguousarray(apart).reshape(-1, count, self._network.size)
        vary: Callable[..., object] = self._variation.vary
        if vary(families, self._network, self._context) is not None:
            raise RunError(f"variation {self._variation.id} should change its genomes in place")
        if not np.isfinite(families).all():
            raise RunError(f"variation {self._variation.id} gave a non-finite weight")
        return families.reshape(apart.shape).swapaxes(1, 2).reshape(copies.shape)

    def _repopulate(self, population: int, lost: Ints) -> None:
        size = self.genomes.shape[2]
        drawn = self._network.draw(len(lost) * size // self._network.size, self._context.rng)
        self._admit((population, lost), drawn.reshape(-1, size), NEWCOMER)
        for row, famous in zip(lost[: len(lost) // 2], self.halls[population], strict=False):
            self._admit((population, [row]), famous.genome, FAMOUS)

    def _admit(self, places: tuple[Any, Any], genomes: Floats, origin: int) -> None:
        """Seat members that have no past."""
        self.genomes[places], self.lines[:, *places], self.line_lengths[places] = genomes, 0, 0
        self.ancestry.add(places, origin, self._context.clock.generations)

    def restart(self, genomes: Floats, migrants: Floats | None = None) -> None:
        """Replace everyone with strangers, and the first of each with `migrants`."""
        self.genomes, self.is_scored = genomes, False
        self._admit(np.s_[:, :], genomes, FOUNDER)
        if migrants is not None:
            self._admit(np.s_[:, 0], migrants, MIGRANT)
        for hall in self.halls:
            hall.clear()

    def metrics(self) -> list[Metrics]:
        """Each one's fitness, and diversity: a weight's standard deviation, averaged."""
        sample = self.genomes[..., :: max(self.genomes.shape[2] // DIVERSITY_SAMPLE, 1)]
        diversities = np.ascontiguousarray(sample).std(axis=1).mean(axis=1).tolist()
        lineages = self.lineage[..., 0].mean(axis=1).tolist()
        columns = self._members, diversities, lineages, self.ancestry.of_living("root").tolist()
        return [
            self._statistics.compile(members)
            | {"diversity": diversity, "lineage_score": lineage, "lines_alive": len(set(roots))}
            | ({"hall_of_fame": hall[0].fitness[0]} if hall else {})
            for members, diversity, lineage, roots, hall in zip(*columns, self.halls, strict=True)
        ]

    def migrant_metrics(self) -> list[Metrics]:
        """Each one's share descended from migrants, and the share that a new migrant beat."""
        ancestry, fitness = self.ancestry, self.lines[0, ..., 0]
        shares = (ancestry.of_living("root_origin") == MIGRANT).mean(axis=1).tolist()
        each_metrics = [{"migrant_share": share} for share in shares]
        is_new = (ancestry.of_living("origin") == MIGRANT) & (self.line_lengths[..., 0] == 1)
        for i, row in np.argwhere(is_new).tolist():
            wins = np.sign(fitness[i, row] - np.delete(fitness[i], row))
            each_metrics[i]["migrant_rank"] = (wins.mean().item() + 1) / 2
        return each_metrics

    def state(self) -> State:
        halls = [[famous._asdict() for famous in hall] for hall in self.halls]
        arrays = {name: getattr(self, name) for name in _SAVED}
        return arrays | {"halls": halls, "ancestry": self.ancestry.state()}

    def load(self, state: State) -> None:
        for name in _SAVED:
            setattr(self, name, state[name])
        if self.is_scored:
            self._hand_out_scores()
        self.ancestry.load(state["ancestry"])
        for hall, entries in zip(self.halls, state["halls"], strict=True):
            hall.clear()
            for entry in reversed(entries):  # DEAP puts a newcomer ahead of its equals
                hall.insert(Famous(**entry))
