"""What a selector chooses among, and what it and the skills are shown of an observation."""

from collections.abc import Sequence

import numpy as np

from mahrl.core.arrays import Doubles, Flags, Floats, Ints
from mahrl.core.spec import Spec
from mahrl.jobs import Result
from mahrl.system.compiled import kernel, subkernel

COMPASS = {"east": (1, 0), "north": (0, 1), "west": (-1, 0), "south": (0, -1)}
NOTHING = np.zeros((0, 0), np.float32)  # to append


class Options:
    """The domain's skills, `more` that are always available, then perhaps the compass moves.

    Arrays are [rows, agents, *].
    """

    def __init__(self, spec: Spec, compass: bool, more: Sequence[str] = ()) -> None:
        self._spec = spec
        self.moves = np.array(list(COMPASS.values()) if compass else [], np.float32).reshape(-1, 2)
        self.names = [*spec.skill_names, *more, *(COMPASS if compass else ())]
        others = (0, len(self.names) - len(spec.skills))
        starts = np.array([skill.first_input for skill in spec.skills], int)
        self.first_input: Ints = np.pad(starts, others)
        signs = starts // spec.skill_inputs if spec.has_readings else np.arange(len(starts))
        self.reads_all: Flags = np.pad(np.array([s.reads_all for s in spec.skills], bool), others)
        signs[self.reads_all[: len(signs)] & spec.has_readings] = -1
        # Where each one's sign of being available is; -1 if it always is.
        self.sign_of = np.pad(signs, others, constant_values=-1)

    def __len__(self) -> int:
        return len(self.names)

    def shown(
        self, observations: Floats, pooled: bool, appended: Floats, live: Ints, inputs: Floats
    ) -> Floats:
        """Begin `inputs` with observations and then `appended` [rows, *]; return it.

        If `pooled`, each channel is cut down to its highest reading.
        """
        channels = len(self._spec.channels) if pooled else 0
        _pool(observations, channels, self._spec.skill_inputs, appended, live, inputs)
        return inputs

    def strongest(self, observations: Floats) -> Floats:
        rows, agents, _ = observations.shape
        pooled = np.empty((rows, agents, self._spec.pooled_size), np.float32)
        return self.shown(observations, True, NOTHING, np.arange(rows), pooled)

    def available(self, observations: Floats, skill_mask: Floats) -> Flags:
        return self.signalled(
            self.strongest(observations) if self._spec.has_readings else skill_mask
        )

    def signalled(self, signs: Floats) -> Flags:
        if not self._spec.skills:
            return np.ones((*signs.shape[:-1], len(self)), bool)
        return (signs[..., self.sign_of] >= 0) | (self.sign_of < 0)

    def spent(self, result: Result) -> Doubles:
        """[episodes] How many options an agent had after its first step and lacked after its last.

        It is 0 for an episode that was not recorded.
        """
        steps, counts = result.transitions, np.zeros(len(result.returns))
        ends = np.flatnonzero(np.diff(steps["episode"], append=-1))
        ends = ends[steps["episode"][ends] < len(counts)]
        first, last = (
            self.available(steps["next_observations"][rows], steps["next_skill_mask"][rows])
            for rows in (ends - steps["next_times"][ends] + 1, ends)
        )
        counts[steps["episode"][ends]] = (first & ~last).sum(axis=2).mean(axis=1)
        return counts

    def choose(
        self, scores: Floats, signs: Floats, banned: Flags, active: Flags, live: Ints, chosen: Ints
    ) -> None:
        """Fill `chosen` with the best-scoring option that is available, or with -1.

        `signs` start with the strongest readings, or in a domain with none, are its skill mask.
        `banned` is [agents, options].
        """
        _choose(scores, signs, self.sign_of, banned, active, live, chosen)

    def focus(self, observations: Floats, chosen: Ints, live: Ints, focused: Floats) -> None:
        """Fill `focused` with each chosen skill's channel, blank but for its highest reading."""
        _focus(observations, self.first_input, chosen, live, focused)

    def inputs(self, observations: Floats, chosen: Ints, live: Ints, focuses: bool) -> Floats:
        """[rows, agents, skill_width] What each chosen skill is shown."""
        width = self._spec.skill_inputs
        if focuses:
            own = np.zeros((*chosen.shape, width), np.float32)
            self.focus(observations, chosen, live, own)
        else:
            places = self.first_input[chosen][..., None] + np.arange(width)
            own = np.take_along_axis(observations, places, axis=2)
        if not self.reads_all.any():
            return own
        inputs = np.zeros(observations.shape, np.float32)
        inputs[..., :width] = own
        np.copyto(inputs, observations, where=self.reads_all[chosen][..., None])
        return inputs


@kernel
def _pool(
    observations: Floats, channels: int, width: int, appended: Floats, live: Ints, inputs: Floats
) -> None:
    (_, agents, size), kept, u = observations.shape, inputs.shape[2], np.uint64
    source, target = observations.reshape(-1), inputs.reshape(-1)
    rest = size - channels * width
    for episode in live:
        for row in range(episode * agents, (episode + 1) * agents):
            for channel in range(channels):
                if width == 4:  # a literal here unrolls the loop
                    highest = _highest(source, row * size + channel * 4, 4)
                else:
                    highest = _highest(source, row * size + channel * width, width)
                target[u(row * kept + channel)] = highest
            for i in range(rest):
                target[u(row * kept + channels + i)] = source[u((row + 1) * size - rest + i)]
            for i in range(appended.shape[1]):
                target[u(row * kept + channels + rest + i)] = appended[episode, i]


@subkernel
def _highest(values: Floats, start: int, count: int) -> np.float32:
    highest: np.float32 = values[np.uint64(start)]
    for i in range(1, count):
        value = values[np.uint64(start + i)]
        highest = value if value > highest else highest
    return highest


@kernel
def _choose(
    scores: Floats,
    signs: Floats,
    sign_of: Ints,
    banned: Flags,
    active: Flags,
    live: Ints,
    chosen: Ints,
) -> None:
    lowest, u = np.float32(-np.inf), np.uint64
    best_score, offer = np.empty(len(live), np.float32), np.empty(len(live), np.float32)
    sign, best = np.empty(len(live), np.float32), np.empty(len(live), np.int32)
    # Episodes innermost: long loops with no branches to mispredict.
    for agent in range(scores.shape[1]):
        for i in range(len(live)):
            best[i], best_score[i] = -1, lowest
        for option in range(len(sign_of)):
            if banned[agent, option]:
                continue
            place, always, number = (
                u(max(sign_of[option], 0)),
                sign_of[option] < 0,
                np.int32(option),
            )
            for i in range(len(live)):
                offer[i], sign[i] = (
                    scores[u(live[i]), agent, option],
                    signs[u(live[i]), agent, place],
                )
            for i in range(len(live)):
                wins = (always | (sign[i] >= 0)) & ((offer[i] > best_score[i]) | (best[i] < 0))
                best[i] = number if wins else best[i]
                best_score[i] = offer[i] if wins else best_score[i]
        for i in range(len(live)):
            chosen[u(live[i]), agent] = best[i] if active[u(live[i]), agent] else -1


@kernel
def _focus(
    observations: Floats, first_input: Ints, chosen: Ints, live: Ints, focused: Floats
) -> None:
    (_, agents, size), width, u = observations.shape, focused.shape[2], np.uint64
    source, target, options = observations.reshape(-1), focused.reshape(-1), chosen.reshape(-1)
    for episode in live:
        for row in range(episode * agents, (episode + 1) * agents):
            start = row * size + first_input[u(max(options[u(row)], 0))]
            best, highest = 0, source[u(start)]
            for i in range(width):
                reading = source[u(start + i)]
                best += (reading > highest) * (i - best)
                highest = reading if reading > highest else highest
                target[u(row * width + i)] = -1
            target[u(row * width + best)] = highest
