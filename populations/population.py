"""One population under SSNE: a matrix of genomes, and the record of each one's line."""

from typing import NamedTuple

import numpy as np
from deap import tools
from numpy.random import Generator

from mahrl.arrays import Doubles, Floats, Metrics, State
from mahrl.networks.dense import Dense
from mahrl.populations.selection import Member, choose_anchors, choose_elites, choose_parents
from mahrl.populations.settings import SSNESettings
from mahrl.populations.variation import vary

LINE_LENGTH = 10  # the past fitnesses in a lineage score
LINE_WEIGHT = 0.75  # of their mean, against the present fitness
DIVERSITY_SAMPLE = 128  # evenly spaced weights


class Famous(NamedTuple):
    """An entry in the hall of fame. DEAP ranks by `fitness`, which here is the lineage score."""

    fitness: list[float]
    genome: Floats


class Population:
    """genomes [members, size]. A fitness is a pair: return, then discounted return."""

    def __init__(self, genomes: Floats, network: Dense, settings: SSNESettings) -> None:
        self.genomes, self.network, self.settings = genomes, network, settings
        self.champion = genomes[0].copy()
        self.lines = np.zeros((len(genomes), LINE_LENGTH, 2))  # the latest fitness first
        self.line_lengths = np.zeros(len(genomes), np.int64)
        self.hall = tools.HallOfFame(
            settings.hall_of_fame, lambda one, other: np.array_equal(one.genome, other.genome)
        )
        self._members: list[Member] = []
        self._statistics = tools.Statistics(lambda member: member.fitness[0])
        self._statistics.register("max", max)
        self._statistics.register("mean", lambda values: sum(values) / len(values))
        self._statistics.register("min", min)

    def lineage_scores(self, fitness: Doubles) -> Doubles:
        """[members, 2] A line with no past is judged on the present alone."""
        lengths = self.line_lengths[:, None]
        past = np.where(lengths, self.lines.sum(axis=1) / np.maximum(lengths, 1), fitness)
        return LINE_WEIGHT * past + (1 - LINE_WEIGHT) * fitness

    def score(self, fitness: Doubles) -> None:
        """Take this generation's fitness [members, 2]."""
        lineage = self.lineage_scores(fitness).tolist()
        self._members = list(map(Member, range(len(fitness)), fitness.tolist(), lineage))
        self.lines[:, 1:] = self.lines[:, :-1]
        self.lines[:, 0] = fitness
        self.line_lengths = np.minimum(self.line_lengths + 1, LINE_LENGTH)
        [best] = tools.selBest(self._members, 1, "lineage")
        self.champion[:] = self.genomes[best.row]
        if self.hall.maxsize:
            self.hall.update([Famous(best.lineage, self.champion)])

    def breed(self, rng: Generator, behaviour: Floats | None = None) -> None:
        """Replace all but the elites and anchors. Anchors need `behaviour` [members, ...]."""
        settings, members = self.settings, self._members
        kept = choose_elites(members, settings.elite_count(len(members)))
        if behaviour is not None:
            kept += choose_anchors(members, behaviour, kept, settings.anchors)
        rows = np.array(sorted(set(range(len(members))).difference(kept)), np.int64)
        parents = np.array(choose_parents(members, len(rows), settings.tournament, rng), np.int64)
        offspring = self.genomes[parents]
        vary(offspring, self.network, settings, rng)
        self.genomes[rows] = offspring
        self.lines[rows], self.line_lengths[rows] = self.lines[parents], self.line_lengths[parents]

        if rng.random() < settings.extinction:
            lost = rows[rng.random(len(rows)) < settings.extinction_magnitude]
            newcomers = self.network.draw(len(lost), rng)
            for newcomer, famous in zip(newcomers[: len(lost) // 2], self.hall, strict=False):
                newcomer[:] = famous.genome
            self.replace(lost, newcomers)

    def replace(self, rows: np.ndarray | slice, genomes: Floats) -> None:
        """Put strangers, who have no line, in `rows`."""
        self.genomes[rows], self.lines[rows], self.line_lengths[rows] = genomes, 0, 0

    def metrics(self) -> Metrics:
        """Fitness, and diversity: the mean standard deviation of a weight across the members."""
        metrics = {f"fitness_{k}": v for k, v in self._statistics.compile(self._members).items()}
        sample = self.genomes[:, :: max(self.network.size // DIVERSITY_SAMPLE, 1)]
        metrics["diversity"] = float(sample.std(axis=0).mean())
        if self.hall:
            metrics["hall_of_fame"] = self.hall[0].fitness[0]
        return metrics

    def state(self) -> State:
        return {
            "lines": self.lines,
            "line_lengths": self.line_lengths,
            "hall": {str(rank): famous._asdict() for rank, famous in enumerate(self.hall)},
        }

    def load(self, state: State) -> None:
        self.lines, self.line_lengths = state["lines"], state["line_lengths"]
        self.hall.clear()
        # Worst first: DEAP puts a newcomer ahead of its equals.
        for rank in reversed(range(len(state["hall"]))):
            self.hall.insert(Famous(**state["hall"][str(rank)]))
