"""Each agent's selector picks a skill, and that skill's network gives the action."""

import numpy as np

from mahrl.arrays import Floats, Ints
from mahrl.compiled import kernel
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed
from mahrl.policies.acting import add_noise
from mahrl.policies.base import Policy
from mahrl.scene import Scene
from mahrl.spec import Spec


class HierarchicalPolicy(Policy):
    """Parameters: "members" [teams, agents, size]; "skills" [1, sets * skills, size].

    To explore: "noise" [1], Gaussian on actions. Each of `sets` has its own skills.
    """

    def __init__(self, spec: Spec, selector: Dense, skill: Dense, sets: Groups) -> None:
        super().__init__(spec)
        self.selector, self.skill = selector, skill
        first_input = np.array([skill.first_input for skill in spec.skills])
        self._all_first_inputs = np.tile(first_input, len(sets))
        self._first_skill = sets.of_agent * len(spec.skills)
        # Where each skill's signs of being available start, and how many there are.
        self._signs = (
            (first_input, spec.skill_inputs)
            if spec.skills_need_input
            else (np.arange(len(first_input)), 1)
        )

    def start(self, job: Job) -> None:
        super().start(job)
        members, shape = job.parameters["members"], self.actions.shape[:2]
        self._selectors = Routed.by_agent(
            self.selector, members, job.seeds.shape[1], np.arange(shape[1])
        )
        self._scores = np.empty((*shape, len(self.spec.skills)), np.float32)
        skills, routes = job.parameters["skills"][0], np.full(shape, -1)
        self._skills = Routed(self.skill, skills, routes, self._all_first_inputs, squash=True)
        self._noise = job.parameters["noise"].item() if self.noise.any() else 0.0

    def act(self, scene: Scene, live: Ints) -> Floats:
        observations, routes = scene.observations, self._skills.routes
        self._selectors.forward(observations, live, self._scores)
        signs = observations if self.spec.skills_need_input else scene.skill_mask
        _choose(self._scores, signs, self._signs, self._first_skill, live, routes)
        self._skills.forward(observations, live, self.actions)
        if self._noise:
            add_noise(self, scene, live, self._noise)
        return self.actions

    def decisions(self) -> Table:
        """Under "skill", the row of "skills" that acted, or -1 where none was available."""
        return {"skill": self._skills.routes}

    def behaviour(self, genomes: Floats, transitions: Table, agent: int) -> Floats:
        """[genomes, frames, skills] 1 for the skill that each genome picks, else 0."""
        observations = transitions["observations"][:, agent]
        scores = Routed.cross(self.selector, genomes, observations)
        picks = scores.argmax(axis=2)
        if self.spec.skills_need_input:
            seen, one_set = np.tile(observations, (len(genomes), 1, 1)), np.zeros_like(picks[0])
            _choose(scores, seen, self._signs, one_set, np.arange(len(genomes)), picks)
        return np.asarray(picks[..., None] == np.arange(scores.shape[2]), np.float32)


@kernel
def _choose(
    scores: Floats,
    signs: Floats,
    places: tuple[Ints, int],
    first_skill: Ints,
    live: Ints,
    routes: Ints,
) -> None:
    """Route each agent to its best-scoring skill that has a sign of 0 or more, or else to -1."""
    first_input, inputs = places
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
                        reading = signs[u(live[i]), agent, u(value)]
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
