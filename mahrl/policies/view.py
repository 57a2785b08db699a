"""What a selector is shown when it chooses."""

from collections.abc import Callable
from dataclasses import dataclass

from mahrl.core.arrays import Doubles, Floats, Ints


@dataclass
class View:
    """Arrays are [episodes, agents, *]. Only `memory` may be written to.

    Rows of episodes that have ended hold anything.
    """

    options: list[str]  # their names, in the order of the scores
    inputs: Floats  # the observation, pooled or not, and perhaps the time left
    memory: Floats  # the selector's own, to rewrite in place; zero as an episode starts
    previous: Ints  # [episodes, agents] the option that each was following, or -1
    times: Ints  # [episodes] steps taken
    epsilon: Doubles | None  # [episodes] the chance of exploring, where a learner explores
    network: Callable[[Floats], Floats]  # each agent's network: inputs to a score for each option
    uniform: Callable[[int], Doubles]  # so many values in (0, 1) for each agent; a step's own
    ranking: Callable[[], Doubles]  # [episodes, 1, options] in (0, 1); an episode's own
