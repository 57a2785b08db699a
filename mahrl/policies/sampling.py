"""How a selector that PPO trains draws its choices, and when its team practises instead."""

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Doubles, Flags, Floats, Ints, Seeds
from mahrl.jobs import Job, Table
from mahrl.policies import acting
from mahrl.policies.upper import Sampling


class Sampler:
    """For one job. Its parameter "practice" [1] is the share of spells spent on a random option.

    Agents that draw alike try a skill together, which apart they would hardly ever do.
    """

    def __init__(self, settings: Sampling, job: Job, scores: Floats, memory: Floats) -> None:
        self._settings, self._scores, self._explores = settings, scores, job.noise.flatten()
        sampled = job.parameters["sampled"][0] if "sampled" in job.parameters else np.zeros((1, 1))
        self._sampled = np.maximum(self._explores[:, None, None], sampled).astype(np.float32)
        self._practice = job.parameters["practice"].item() if "practice" in job.parameters else 0
        self.is_greedy = not self._sampled.any()
        self.practising, self.chose = np.zeros(len(scores)), np.zeros(len(scores), bool)
        self.allowed: Flags = np.ones(scores.shape, bool)
        self.memory = memory.copy()  # before each choice

    def perturb(self, seeds: Seeds, times: Ints, rows: Ints) -> None:
        """Make the best of each of those rows' scores a sample."""
        seeds, times, explores = seeds[rows], times[rows], self._explores[rows]
        lots = noise.uniform(seeds, acting.RANKING, np.zeros_like(rows), 1)[:, 0]
        alike = lots < explores * self._settings.unison
        gumbel = -np.log(
            -np.log(self._draws(seeds, acting.GUMBEL, times, alike)).astype(np.float32)
        )
        self._scores[rows] += self._sampled[rows] * gumbel
        if self._practice:
            spells = times // self._settings.spell
            lots = noise.uniform(seeds, acting.ADVICE, spells, 1)[:, 0]
            self.practising[rows] = some = lots < explores * self._practice
            self._scores[rows[some]] = self._draws(
                seeds[some], acting.PRACTICE, spells[some], alike[some]
            )

    def _draws(self, seeds: Seeds, purpose: int, times: Ints, alike: Flags) -> Doubles:
        _, agents, options = self._scores.shape
        draws = noise.uniform(seeds, purpose, times, agents * options).reshape(-1, agents, options)
        draws[alike] = draws[alike, :1]
        return draws

    def decisions(self) -> Table:
        return {name: getattr(self, name) for name in ("chose", "practising", "allowed", "memory")}
