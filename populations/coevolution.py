"""Cooperative co-evolution: a population for each agent, scored in teams."""

from collections.abc import Callable

import numpy as np

from mahrl.arrays import Floats, Metrics, Parameters, State
from mahrl.context import Context
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.populations import teams
from mahrl.populations.settings import CoevolutionSettings
from mahrl.populations.ssne import Populations
from mahrl.spec import Spec

PROBES = 64  # observations on which anchors' behaviour is compared

# (an agent's genomes [members, size], transitions, that agent) -> how each acts, [members, ...]
Behaviour = Callable[[Floats, Table, int], Floats]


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
        context: Context,
    ) -> None:
        self._settings, self._spec, self._network = settings, spec, network
        self._behaviour, self._context = behaviour, context
        self._kinds, self._kin = Groups(spec.kinds), round(settings.kin * settings.population)
        self.founded = False
        self.populations = Populations(self._ancestors(), network, settings.evolution)
        self._champions = self.populations.genomes[:, 0].copy()

    def _ancestors(self) -> Floats:
        kinds, members = len(self._kinds), self._settings.population
        drawn = self._network.draw(kinds * members, self._context.rng)
        return drawn.reshape(kinds, members, -1)[self._kinds.of_agent]

    def ask(self) -> Parameters:
        agents, members = len(self._spec.agents), self._settings.population
        aligned = self._kin if self.founded else members
        self.teams = teams.shuffled(
            members, agents, self._settings.evals, aligned, self._context.rng
        )
        return {"members": self.populations.genomes[np.arange(agents), self.teams]}

    def tell(self, result: Result) -> None:
        settings, populations, kinds = self._settings, self.populations, self._kinds
        returns = np.array([result.returns, result.discounted])
        scores = returns.reshape(2, len(self.teams), -1).mean(axis=2).T
        fitness = teams.member_fitness(self.teams, scores, settings.evals, settings.fitness)
        agents = np.arange(len(fitness))
        standing = populations.score(fitness)[agents, self.teams].sum(axis=1)
        best = self.teams[np.lexsort(standing.T[::-1])[-1]]
        self._champions = populations.genomes[agents, best]

        self.founded = self.founded or bool((scores != scores[0]).any())
        if not self.founded:
            populations.restart(self._ancestors())
            return
        populations.breed(
            self._context, self._probe(result) if settings.evolution.anchors else None
        )
        if self._kin:  # any agent of a type may lead, so that what it found alone is tried by all
            leaders = kinds.members[np.arange(len(kinds)), self._context.rng.integers(kinds.sizes)]
            populations.imitate(leaders[kinds.of_agent], self._kin)

    def _probe(self, result: Result) -> Floats:
        frames = self._context.rng.integers(len(result.transitions["episode"]), size=PROBES)
        probes = {name: column[frames] for name, column in result.transitions.items()}
        return np.stack(
            [
                self._behaviour(genomes, probes, agent)
                for agent, genomes in enumerate(self.populations.genomes)
            ]
        )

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
