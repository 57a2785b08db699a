"""Cooperative co-evolution: a population for each agent, scored in teams."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Floats, Metrics, Parameters, State
from mahrl.jobs import Result
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.populations import teams
from mahrl.populations.settings import CoevolutionSettings
from mahrl.populations.ssne import Populations
from mahrl.spec import Spec

PROBES = 64  # observations on which anchors' behaviour is compared

# (genomes [members, size], observations [probes, *]) -> [members, ...]
Behaviour = Callable[[Floats, Floats], Floats]


class Coevolution(Optimizer):
    """Provides "members" [teams, agents, size].

    Under a sparse reward, teams of strangers almost never score. So until some team does better
    than another, agents of a type share their genomes, play beside their own copies, and are
    redrawn every generation. After that the populations are founded, and each goes its own way.

    The champion is the latest generation's team whose members have the best lineage scores.
    """

    def __init__(
        self,
        settings: CoevolutionSettings,
        spec: Spec,
        network: Dense,
        behaviour: Behaviour,
        rng: Generator,
    ) -> None:
        self._settings, self._spec, self._network = settings, spec, network
        self._behaviour = behaviour
        self.founded = False
        self.populations = Populations(self._ancestors(rng), network, settings.evolution)
        self._champions = self.populations.genomes[:, 0].copy()
        self._kin = round(settings.kin * settings.population)
        _, self._first_of_kind, self._kind = np.unique(
            spec.kinds, return_index=True, return_inverse=True
        )

    def _ancestors(self, rng: Generator) -> Floats:
        kinds, count = self._spec.kinds, self._settings.population
        drawn = {kind: self._network.draw(count, rng) for kind in dict.fromkeys(kinds)}
        return np.stack([drawn[kind] for kind in kinds])

    def ask(self, rng: Generator) -> Parameters:
        agents = len(self._spec.agents)
        members, evals = self._settings.population, self._settings.evals
        self.teams = teams.shuffled(
            members, agents, evals, self._kin if self.founded else members, rng
        )
        return {"members": self.populations.genomes[np.arange(agents), self.teams]}

    def tell(self, result: Result, rng: Generator) -> None:
        settings, populations = self._settings, self.populations
        returns = np.array([result.returns, result.discounted])
        scores = returns.reshape(2, len(self.teams), -1).mean(axis=2).T
        fitness = teams.member_fitness(self.teams, scores, settings.evals, settings.fitness)
        agents = np.arange(len(fitness))
        standing = populations.score(fitness)[agents, self.teams].sum(axis=1)
        best = self.teams[np.lexsort(standing.T[::-1])[-1]]
        self._champions = populations.genomes[agents, best]

        self.founded = self.founded or bool((scores != scores[0]).any())
        if not self.founded:
            populations.restart(self._ancestors(rng))
            return
        populations.breed(rng, self._probe(result, rng) if settings.evolution.anchors else None)
        if self._kin:  # any agent of a type may lead, so that what it found alone is tried by all
            leaders = self._first_of_kind + rng.integers(np.bincount(self._kind))
            populations.imitate(leaders[self._kind], self._kin)

    def _probe(self, result: Result, rng: Generator) -> Floats:
        seen = result.transitions["observations"]
        probes = seen[rng.integers(len(seen), size=PROBES)].swapaxes(0, 1)
        return np.stack(list(map(self._behaviour, self.populations.genomes, probes)))

    def champion(self) -> Parameters:
        return {"members": self._champions[None].copy()}

    def metrics(self) -> Metrics:
        return {
            f"{name}/{agent}": value
            for agent, metrics in zip(self._spec.agents, self.populations.metrics(), strict=True)
            for name, value in metrics.items()
        }

    def learned(self) -> Parameters:
        return {"genomes": self.populations.genomes, "champions": self._champions}

    def set_learned(self, learned: Parameters) -> None:
        for name, array in self.learned().items():
            array[:] = learned[name]
        self.founded = True  # so that another run's populations are not redrawn

    def state(self) -> State:
        return {"founded": self.founded} | self.populations.state()

    def load(self, state: State) -> None:
        self.founded = state["founded"]
        self.populations.load(state)
