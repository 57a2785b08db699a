"""A stack of populations under SSNE: their genomes, and the record of each genome's line."""

from typing import NamedTuple

import numpy as np
from deap import tools

from mahrl.arrays import Doubles, Floats, Ints, Metrics, State
from mahrl.context import Context
from mahrl.networks.dense import Dense
from mahrl.populations import selection
from mahrl.populations.selection import Member
from mahrl.populations.settings import SSNESettings
from mahrl.populations.variation import vary

LINE_LENGTH = 10  # the past fitnesses in a lineage score
LINE_WEIGHT = 0.75  # of their mean, against the present fitness
DIVERSITY_SAMPLE = 64  # evenly spaced weights


class Famous(NamedTuple):
    """An entry in a hall of fame. DEAP ranks by `fitness`, which here is the lineage score."""

    fitness: list[float]
    genome: Floats


def _same_genome(one: Famous, other: Famous) -> bool:
    return np.array_equal(one.genome, other.genome)


class Populations:
    """genomes [populations, members, size]. Populations never exchange genomes.

    A fitness is a pair: the return, then the discounted return, which breaks ties.
    """

    def __init__(self, genomes: Floats, network: Dense, settings: SSNESettings) -> None:
        self.genomes, self._network, self._settings = genomes, network, settings
        self.lines = np.zeros((LINE_LENGTH, *genomes.shape[:2], 2))  # the latest fitness first
        self.line_lengths = np.zeros((*genomes.shape[:2], 1), np.int64)
        self.halls = [tools.HallOfFame(settings.hall_of_fame, _same_genome) for _ in genomes]
        self._members: list[list[Member]] = []
        self._statistics = tools.Statistics(lambda member: member.fitness[0])
        self._statistics.register("fitness_max", max)
        self._statistics.register("fitness_mean", lambda values: sum(values) / len(values))
        self._statistics.register("fitness_min", min)

    def lineage_scores(self, fitness: Doubles) -> Doubles:
        """[populations, members, 2] A line with no past is judged on the present alone."""
        lengths = self.line_lengths
        past = np.where(lengths, self.lines.sum(axis=0) / np.maximum(lengths, 1), fitness)
        return LINE_WEIGHT * past + (1 - LINE_WEIGHT) * fitness

    def score(self, fitness: Doubles) -> Doubles:
        """Take this generation's fitness [populations, members, 2]; return the lineage scores."""
        rows, lineage = range(fitness.shape[1]), self.lineage_scores(fitness)
        scores = zip(fitness.tolist(), lineage.tolist(), strict=True)
        self._members = [list(map(Member._make, zip(rows, *both, strict=True))) for both in scores]
        self.lines[1:] = self.lines[:-1]
        self.lines[0] = fitness
        self.line_lengths = np.minimum(self.line_lengths + 1, LINE_LENGTH)
        for i, (members, hall) in enumerate(zip(self._members, self.halls, strict=True)):
            [best] = tools.selBest(members, 1, "lineage")
            if hall.maxsize:
                hall.update([Famous(best.lineage, self.genomes[i, best.row])])
        return lineage

    def breed(self, context: Context, behaviour: Floats | None = None) -> None:
        """Replace all but elites and anchors, which need behaviour [populations, members, ...]."""
        settings, rng, replaced, parents = self._settings, context.rng, [], []
        with selection.seeded_like(rng):
            for i, members in enumerate(self._members):
                kept = selection.elites(members, settings.elite_count(len(members)))
                if behaviour is not None:
                    kept += selection.anchors(members, behaviour[i], kept, settings.anchors)
                replaced.append(sorted(set(range(len(members))).difference(kept)))
                parents.append(selection.parents(members, len(replaced[i]), settings.tournament))

        each = np.arange(len(self.genomes))[:, None]
        rows, origins = np.array(replaced), np.array(parents)
        offspring = self.genomes[each, origins]
        vary(offspring, self._network, settings, context)
        self.genomes[each, rows] = offspring
        self.lines[:, each, rows] = self.lines[:, each, origins]
        self.line_lengths[each, rows] = self.line_lengths[each, origins]

        for i in np.flatnonzero(rng.random(len(rows)) < context.now(settings.extinction)).tolist():
            lost = rows[i, rng.random(rows.shape[1]) < settings.extinction_magnitude]
            newcomers = self._network.draw(len(lost), rng)
            for newcomer, famous in zip(newcomers[: len(lost) // 2], self.halls[i], strict=False):
                newcomer[:] = famous.genome
            self.genomes[i, lost], self.lines[:, i, lost] = newcomers, 0
            self.line_lengths[i, lost] = 0

    def imitate(self, leaders: Ints, rows: int) -> None:
        """Give each population the first `rows` members of population `leaders[i]`."""
        for i, leader in enumerate(leaders.tolist()):
            if leader != i:
                self.genomes[i, :rows] = self.genomes[leader, :rows]
        self.lines[:, :, :rows] = self.lines[:, leaders, :rows]
        self.line_lengths[:, :rows] = self.line_lengths[leaders, :rows]

    def restart(self, genomes: Floats) -> None:
        """Replace everyone with strangers, who have no past."""
        self.genomes, self.lines[:], self.line_lengths[:] = genomes, 0, 0
        for hall in self.halls:
            hall.clear()

    def metrics(self) -> list[Metrics]:
        """Each one's fitness, and diversity: a weight's standard deviation, averaged."""
        sample = self.genomes[..., :: max(self._network.size // DIVERSITY_SAMPLE, 1)]
        diversities = np.ascontiguousarray(sample).std(axis=1).mean(axis=1).tolist()
        return [
            self._statistics.compile(members)
            | {"diversity": diversity}
            | ({"hall_of_fame": hall[0].fitness[0]} if hall else {})
            for members, diversity, hall in zip(self._members, diversities, self.halls, strict=True)
        ]

    def state(self) -> State:
        halls = [[famous._asdict() for famous in hall] for hall in self.halls]
        return {"lines": self.lines, "line_lengths": self.line_lengths, "halls": halls}

    def load(self, state: State) -> None:
        self.lines, self.line_lengths = state["lines"], state["line_lengths"]
        for hall, entries in zip(self.halls, state["halls"], strict=True):
            hall.clear()
            for entry in reversed(entries):  # DEAP puts a newcomer ahead of its equals
                hall.insert(Famous(**entry))
