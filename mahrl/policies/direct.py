"""Each agent's own network maps its observation straight to an action."""

import numpy as np

from mahrl.arrays import Floats, Ints
from mahrl.jobs import Job
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed
from mahrl.policies.base import Policy, Scene
from mahrl.spec import Spec


class DirectPolicy(Policy):
    """Parameters: "members" [teams, agents, size]."""

    def __init__(self, spec: Spec, network: Dense) -> None:
        super().__init__(spec)
        self.network = network

    def start(self, job: Job) -> None:
        super().start(job)
        members, episodes = job.parameters["members"], job.seeds.shape[1]
        self._members = Routed.by_agent(self.network, members, episodes, squash=True)

    def act(self, scene: Scene, live: Ints, time: int) -> Floats:
        self._members.forward(scene.observations, live, self.actions)
        return self.actions

    def behaviour(self, genomes: Floats, observations: Floats) -> Floats:
        """[genomes, observations, action_size] How each genome acts on each observation."""
        return np.tanh(Routed.cross(self.network, genomes, observations))
