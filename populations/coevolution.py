"""Cooperative co-evolution: a population for each agent, scored in teams."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Floats, Metrics, Parameters, State
from mahrl.jobs import Result
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.populations import teams
from mahrl.populations.population import Population
from mahrl.populations.settings import CoevolutionSettings
from mahrl.spec import Spec

PROBES = 64  # observations on which anchors' behaviour is compared

# (genomes [members, size], observations [probes, *]) -> [members, ...]
Behaviour = Callable[[Floats, Floats], Floats]


class Coevolution(Optimizer):
    """Provides "members" [teams, agents, size].

    Under a sparse reward, teams of strangers almost never score. So until some team does better
    than another, agents of a type share their genomes, play beside their own copies, and are
    redrawn every generation. After that the populations are founded, and each goes its own way.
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
        self.populations = {
            agent: Population(genomes.copy(), network, settings.evolution)
            for agent, genomes in zip(spec.agents, self._ancestors(rng), strict=True)
        }

    def _ancestors(self, rng: Generator) -> list[Floats]:
        kinds, count = self._spec.kinds, self._settings.population
        drawn = {kind: self._network.draw(count, rng) for kind in dict.fromkeys(kinds)}
        return [drawn[kind] for kind in kinds]

    def ask(self, rng: Generator) -> Parameters:
        shape = self._settings.population, len(self.populations), self._settings.evals
        self.teams = teams.shuffled(*shape, rng) if self.founded else teams.aligned(*shape)
        members = np.empty((*self.teams.shape, self._network.size), np.float32)
        for i, population in enumerate(self.populations.values()):
            members[:, i] = population.genomes[self.teams[:, i]]
        return {"members": members}

    def tell(self, result: Result, rng: Generator) -> None:
        settings = self._settings
        returns = np.stack([result.returns, result.discounted])
        scores = returns.reshape(2, len(self.teams), -1).mean(axis=2).T
        for i, population in enumerate(self.populations.values()):
            rows = self.teams[:, i]
            population.score(teams.member_fitness(rows, scores, settings.evals, settings.fitness))

        self.founded = self.founded or bool((scores != scores[0]).any())
        if self.founded:
            for i, population in enumerate(self.populations.values()):
                population.breed(rng, self._probe(population, result, i, rng))
        else:
            ancestors = self._ancestors(rng)
            for population, genomes in zip(self.populations.values(), ancestors, strict=True):
                population.replace(slice(None), genomes)
                population.hall.clear()

    def _probe(
        self, population: Population, result: Result, agent: int, rng: Generator
    ) -> Floats | None:
        if not self._settings.evolution.anchors:
            return None
        seen = result.transitions["observations"][:, agent]
        return self._behaviour(population.genomes, seen[rng.integers(len(seen), size=PROBES)])

    def champion(self) -> Parameters:
        return {"members": np.array([[each.champion for each in self.populations.values()]])}

    def metrics(self) -> Metrics:
        return {
            f"{name}/{agent}": value
            for agent, population in self.populations.items()
            for name, value in population.metrics().items()
        }

    def learned(self) -> Parameters:
        return {
            f"{agent}/{part}": getattr(population, part)
            for agent, population in self.populations.items()
            for part in ("genomes", "champion")
        }

    def set_learned(self, learned: Parameters) -> None:
        for name, array in self.learned().items():
            array[:] = learned[name]
        self.founded = True  # so that another run's populations are not redrawn

    def state(self) -> State:
        states = {agent: population.state() for agent, population in self.populations.items()}
        return {"founded": self.founded, "populations": states}

    def load(self, state: State) -> None:
        self.founded = state["founded"]
        for agent, population in self.populations.items():
            population.load(state["populations"][agent])
