"""Cooperative co-evolution: populations whose members are scored in teams."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Array, Doubles, Floats, Ints, Metrics, Parameters, State
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.networks.base import Network
from mahrl.optimizer import Optimizer
from mahrl.plans import ExtraTeam
from mahrl.populations.credit import TeamReturn
from mahrl.populations.settings import CoevolutionSettings
from mahrl.populations.ssne import Populations

FAINT = 1e-9  # the weight of a tie-breaker beside the discounted return
PROBES = 64  # observations on which anchors' behaviour is compared

# (an agent's genomes [members, size], transitions, that agent) -> how each acts, [members, ...]
Behaviour = Callable[[Floats, Table, int], Floats]


class Migration(NamedTuple):
    """Every `period` generations, a learner's `members` [1, groups, size] join the populations."""

    learner: Optimizer
    members: Callable[[], Floats]
    period: int


class Coevolution(Optimizer):
    """Provides "members" [teams, groups, size], and its champion as the probe team.

    Under a sparse reward, teams of strangers almost never score. So until some team does better
    than another, agents of a type share their genomes, play beside their own copies, and are
    redrawn every generation. After that the populations are founded, and each goes its own way.

    The first `trial_generations` cannot found them. `tie_breaker` gives each episode a number
    that ranks teams whose returns tie. They breed when next asked, so checkpoints hold scored ones.
    """

    def __init__(
        self,
        settings: CoevolutionSettings,
        spec: Spec,
        network: Network,
        behaviour: Behaviour,
        context: Context,
        migration: Migration | None = None,
        tie_breaker: Callable[[Result], Doubles] | None = None,
        trial_generations: int = 0,
    ) -> None:
        self._settings, self._spec, self._network = settings, spec, network
        self._behaviour, self._context, self._migration = behaviour, context, migration
        self._tie_breaker, self._trial_generations = tie_breaker, trial_generations
        self._groups, self._roster = settings.groups(spec), settings.roster(spec)
        self.names = ["team"] if settings.evolves_whole_teams(spec) else self._groups.names
        self._sides = Groups.of_sides(spec)
        self._side_of = self._sides.of_agent[self._groups.members[: len(self.names), 0]]
        self._assign, self.helpers = settings.credit.start(spec, context)
        self.founded = False
        self.populations = Populations(self._ancestors(), network, settings, context)
        self._champions = self.populations.genomes[:, 0].copy()

    def _ancestors(self) -> Floats:
        """[populations, members, a genome's size]"""
        kinds, members = Groups(self._spec.kinds), self._settings.population
        drawn = self._network.draw(len(kinds) * members, self._context.rng)
        kind_of_group = kinds.of_agent[self._groups.members[:, 0]]
        by_group = drawn.reshape(len(kinds), members, -1)[kind_of_group]
        if len(self.names) == len(by_group):
            return by_group
        return by_group.swapaxes(0, 1).reshape(1, members, -1)

    def ask(self) -> Parameters:
        populations = self.populations
        if populations.is_scored:
            self._renew()
        self.teams, candidates = self._form(), populations.genomes
        if self.teams.max() >= self._roster.champion:
            partners = [self._champions[:, None], populations.famous()]
            candidates = np.concatenate([candidates, *partners], axis=1)
        self._playing = candidates[np.arange(len(self.names)), self.teams]
        members = self._playing.reshape(len(self.teams), len(self._groups), -1)
        return {"members": members}

    def extra_teams(self) -> list[ExtraTeam]:
        return [ExtraTeam(self.champion(), is_probe=True)]

    def _renew(self) -> None:
        populations, migrants = self.populations, None
        if self._migration and self._context.clock.generations % self._migration.period == 0:
            migrants = self._migration.members().reshape(len(self.names), -1)
        if self.founded:
            populations.breed(migrants)
        else:
            populations.restart(self._ancestors(), migrants)

    def _form(self) -> Ints:
        formation = self._settings.formation
        roster = self._roster._replace(famous=self.populations.fame)
        shape = (formation.count(self._roster), roster.populations)
        if not self.founded:
            return (np.arange(shape[0]) % roster.members)[:, None].repeat(shape[1], axis=1)
        teams = np.asarray(formation.form(roster, self._context.rng))
        if teams.shape != shape or teams.dtype.kind not in "iu":
            found = f"{teams.dtype} of shape {teams.shape}"
            raise RunError(f"formation {formation.id} gave {found}, not integers of shape {shape}")
        if not 0 <= teams.min() <= teams.max() <= (last := roster.champion + roster.famous):
            raise RunError(f"formation {formation.id} gave a number outside 0 to {last}")
        return teams

    def tell(self, result: Result) -> None:
        populations, each = self.populations, np.arange(len(self.names))
        returns = result.side_returns.transpose(2, 0, 1)
        by_team = returns.reshape(len(returns), 2, len(self.teams), -1).mean(axis=3)
        scores = by_team.transpose(2, 0, 1)  # [teams, sides, 2]
        if self._tie_breaker:
            scores[..., 1] += FAINT * self._tie_breaker(result).reshape(len(scores), 1, -1).sum(
                axis=2
            )
        earned = scores[:, self._side_of]
        by_return = type(self._settings.credit) is TeamReturn
        if by_return:
            self._mean_credit = returns[:, 0].mean(axis=1)[self._sides.of_agent].tolist()
        else:
            earned[..., 0] = self._credit(result)
        lineage = populations.score(self._fitness(earned))
        if self._context.clock.generations >= self._trial_generations:
            self.founded = self.founded or bool((earned != earned[0]).any())

        # Other credit says how much a member is needed, and not how good its team is.
        by_lineage = by_return and self.teams.max() < self._roster.champion
        for side in range(len(self._sides)):
            own = each[self._side_of == side]
            merit = lineage[own, self.teams[:, own]].sum(axis=1) if by_lineage else scores[:, side]
            self._champions[own] = self._playing[np.lexsort(merit.T[::-1])[-1], own]
        if self._settings.selection.anchors:
            populations.behaviour = self._probe(result.transitions)

    def _credit(self, result: Result) -> Doubles:
        """[teams, populations] Means over episodes, and over the agents that a member plays."""
        credit, agents = np.asarray(self._assign(result)), len(self._spec.agents)
        shape = (len(result.returns), agents)
        if credit.shape not in (shape, (shape[0], 1)) or not np.isfinite(credit).all():
            raise RunError(
                f"credit {self._settings.credit.id} should give finite numbers of shape {shape}, "
                f"and gave {credit.dtype} of shape {credit.shape}, from {credit.min()} to "
                f"{credit.max()}"
            )
        by_agent = np.broadcast_to(credit, shape).reshape(len(self.teams), -1, agents).mean(axis=1)
        self._mean_credit = by_agent.mean(axis=0).tolist()
        plays = self._groups.of_agent[:, None] % len(self.names) == np.arange(len(self.names))
        return np.stack([by_agent[:, own].mean(axis=1) for own in plays.T], axis=1)

    def _fitness(self, earned: Doubles) -> Doubles:
        # Against opponents, a member's best result tells only how weak they were.
        reduction = self._settings.fitness or ("mean" if len(self._sides) > 1 else "max")
        fitness = member_fitness(self.teams, earned, self._roster.members, reduction)
        if np.isnan(fitness).any():
            population, member, _ = np.argwhere(np.isnan(fitness))[0]
            left_out = f"member {member} of population {self.names[population]}"
            raise RunError(f"formation {self._settings.formation.id} gave no team to {left_out}")
        return fitness

    def _probe(self, transitions: Table) -> Floats:
        frames = self._context.rng.integers(len(transitions["episode"]), size=PROBES)
        probes = {name: column[frames] for name, column in transitions.items()}
        genomes, members = self.populations.genomes, self._roster.members
        by_group = genomes.swapaxes(0, 1).reshape(members, len(self._groups), -1)
        acts = [
            self._behaviour(by_group[:, group], probes, agent).reshape(members, -1)
            for group, agent in enumerate(self._groups.members[:, 0].tolist())
        ]
        return np.hstack(acts).reshape(members, len(genomes), -1).swapaxes(0, 1)

    def champion(self) -> Parameters:
        return {"members": self._champions.reshape(1, len(self._groups), -1).copy()}

    def metrics(self) -> Metrics:
        groups = [self.populations.metrics()]
        groups += [self.populations.migrant_metrics()] if self._migration else []
        credits = zip(self._spec.agents, self._mean_credit, strict=True)
        return {
            f"{metric}/{name}": value
            for group in groups
            for name, values in zip(self.names, group, strict=True)
            for metric, value in values.items()
        } | {f"credit/{agent}": value for agent, value in credits}

    def histograms(self) -> dict[str, Array]:
        fitness = self.populations.lines[0, ..., 0] if self.populations.is_scored else ()
        return {f"fitness/{name}": each for name, each in zip(self.names, fitness, strict=False)}

    def learned(self) -> Parameters:
        return {"genomes": self.populations.genomes, "champions": self._champions}

    def set_learned(self, learned: Parameters) -> None:
        for name, array in self.learned().items():
            array[:] = learned[name]
        self.founded = True  # so that another run's populations are not redrawn

    def state(self) -> State:
        return {"founded": self.founded, "populations": self.names} | self.populations.state()

    def load(self, state: State) -> None:
        self.founded = state["founded"]
        self.populations.load(state)


def member_fitness(teams: Ints, earned: Doubles, members: int, reduction: str) -> Doubles:
    """[populations, members, *], or NaN for a member in no team.

    teams [teams, populations]; earned [teams, populations, *]. Champions and the famous get none.
    """
    team, population = np.nonzero(teams < members)
    places, values = (population, teams[team, population]), earned[team, population]
    fitness = np.full((teams.shape[1], members, earned.shape[2]), np.nan)
    fitness[places] = values
    if len(team) == teams.shape[1] * members:  # one team each
        return fitness
    if reduction != "mean":
        (np.maximum if reduction == "max" else np.minimum).at(fitness, places, values)
        return fitness
    counts, fitness[places] = np.zeros((*fitness.shape[:2], 1)), 0
    np.add.at(fitness, places, values)
    np.add.at(counts, places, 1)
    fitness /= counts.clip(min=1)
    return fitness
