"""Each agent's selector picks a skill, and that skill's network gives the action."""

import numpy as np

from mahrl import noise
from mahrl.arrays import Array, Floats, Ints
from mahrl.compiled import kernel
from mahrl.jobs import Job
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed
from mahrl.policies.base import Policy, Scene
from mahrl.spec import Spec


class HierarchicalPolicy(Policy):
    """Parameters: "members" [teams, agents, size]; "skills" [1, sets * skills, size].

    `skill_sets` [agents] says which set of skills each agent uses.
    """

    def __init__(self, spec: Spec, selector: Dense, skill: Dense, skill_sets: Ints) -> None:
        super().__init__(spec)
        self.selector, self.skill = selector, skill
        self._first_input = np.array([skill.first_input for skill in spec.skills])
        self._first_skill = skill_sets * len(spec.skills)
        self._all_first_inputs = np.tile(self._first_input, skill_sets.max() + 1)

    def start(self, job: Job) -> None:
        super().start(job)
        members, episodes = job.parameters["members"], job.seeds.shape[1]
        self._selectors = Routed.by_agent(self.selector, members, episodes, squash=False)
        shape = self.actions.shape[:2]
        self._scores = np.empty((*shape, len(self.spec.skills)), np.float32)
        skills, routes = job.parameters["skills"][0], np.full(shape, -1)
        self._skills = Routed(self.skill, skills, routes, self._all_first_inputs, squash=True)
        self._explores = bool(self.noise.any())

    def act(self, scene: Scene, live: Ints, time: int) -> Floats:
        observations, routes = scene.observations, self._skills.routes
        self._selectors.forward(observations, live, self._scores)
        inputs = self._first_input, self.spec.skill_inputs
        _choose(self._scores, observations, *inputs, self._first_skill, live, routes)
        self._skills.forward(observations, live, self.actions)
        if self._explores:
            noise.perturb(self.actions, self.seeds, time, self.noise, live, -1.0, 1.0)
        return self.actions

    def decisions(self) -> dict[str, Array]:
        """ "skill" is the row of "skills" that acted, or -1 where none was available."""
        return {"skill": self._skills.routes}

    def behaviour(self, genomes: Floats, observations: Floats) -> Floats:
        """[genomes, observations, skills] 1 for the skill that each genome picks, else 0."""
        scores = Routed.cross(self.selector, genomes, observations)
        seen, picks = np.tile(observations, (len(genomes), 1, 1)), np.empty(scores.shape[:2], int)
        inputs, one_set = (
            (self._first_input, self.spec.skill_inputs),
            np.zeros(len(observations), int),
        )
        _choose(scores, seen, *inputs, one_set, np.arange(len(genomes)), picks)
        return np.asarray(picks[..., None] == np.arange(scores.shape[2]), np.float32)


@kernel
def _choose(
    scores: Floats,
    observations: Floats,
    first_input: Ints,
    inputs: int,
    first_skill: Ints,
    live: Ints,
    routes: Ints,
) -> None:
    """Route each agent to its best-scoring available skill, or to -1."""
    agents, lowest, u = scores.shape[1], np.float32(-np.inf), np.uint64
    strongest = np.empty(len(live), np.float32)
    best_score, score = np.empty_like(strongest), np.empty_like(strongest)
    best = np.empty(len(live), np.int32)
    # Episodes innermost: long loops with no branches to mispredict.
    for agent in range(agents):
        best[:], best_score[:] = -1, lowest
        for skill in range(len(first_input)):
            if skill == 0 or first_input[skill] != first_input[skill - 1]:
                strongest[:] = lowest
                for value in range(first_input[skill], first_input[skill] + inputs):
                    for i in range(len(live)):
                        reading = observations[u(live[i]), agent, u(value)]
                        strongest[i] = reading if reading > strongest[i] else strongest[i]
            for i in range(len(live)):
                score[i] = scores[u(live[i]), agent, skill]
            row = np.int32(first_skill[agent] + skill)
            for i in range(len(live)):
                offer = score[i] if strongest[i] >= 0 else lowest
                best[i] += (offer > best_score[i]) * (row - best[i])
                best_score[i] = np.maximum(offer, best_score[i])
        for i in range(len(live)):
            routes[u(live[i]), agent] = best[i]
