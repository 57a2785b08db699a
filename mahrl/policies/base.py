"""What a rollout needs of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Job, Table

LOG_STD_RANGE = (-10.0, 2.0)  # of a squashed Gaussian


class Policy(ABC):
    """Acts for every agent in every episode of a job. `start` readies it for a new job.

    If it `is_stochastic`, the agents that the parameter "sampled" [1, agents, 1] marks with 1 draw
    their actions from what they have learned, even in a job that does not explore.
    """

    memory_size = 0
    is_stochastic = False

    def __init__(self, spec: Spec) -> None:
        self.spec, self._is_padded = spec, not spec.own_values.all()

    def start(self, job: Job) -> None:
        self.seeds, self.noise = job.action_seeds.flatten(), job.noise.flatten()
        shape = (job.seeds.size, len(self.spec.agents))
        self.actions = np.zeros((*shape, self.spec.action_size), np.float32)
        self.memory = np.zeros((*shape, self.memory_size), np.float32)  # carried between steps

    @abstractmethod
    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        """Fill the `live` rows of `actions`, and return it."""

    def clear_padding(self) -> None:
        """Zero the continuous values that agents lack, so that no learner finds meaning in them."""
        if self._is_padded:
            self.actions[..., : self.spec.continuous] *= self.spec.own_values

    @property
    def option_names(self) -> list[str]:
        """What its decision "option" chooses among, if it has one."""
        return []

    def option_labels(self, parameters: Parameters) -> list[str]:
        """The same, with what each does if its name does not say."""
        return self.option_names

    def ban(self, options: Sequence[str]) -> None:  # noqa: B027
        """Never choose those of these options that it has."""

    def owners(self) -> dict[str, tuple[int, Groups]]:
        """For each parameter that differs between agents: the axis along which, and who shares."""
        return {}

    def mixed(self, first: Parameters, second: Parameters, agents: Flags) -> Parameters:
        """One team, in which `agents` [agents] play as in `second`, and the rest as in `first`.

        A parameter that `owners` does not name belongs to the agents if its second axis fits them.
        """
        each, owners, team = Groups(self.spec.agents), self.owners(), dict(first)
        if "sampled" in first or "sampled" in second:
            greedy = {"sampled": np.zeros((1, len(each), 1), np.float32)}
            team, second = greedy | team, greedy | second
        for name, array in team.items():
            if name in owners or array.shape[1:2] == (len(each),):
                axis, groups = owners.get(name, (1, each))
                taken = agents[groups.members[:, 0]]
                if (taken[groups.of_agent] != agents).any():
                    raise RunError(f"agents that share {name} cannot come from different teams")
                rows = taken.repeat(array.shape[axis] // len(groups))
                rows = rows.reshape(-1, *[1] * (array.ndim - axis - 1))
                team[name] = np.where(rows, second[name], array)
        return team

    def decisions(self) -> Table:
        """Arrays [episodes, agents, ...] that `act` rewrites and that are worth recording."""
        return {}
