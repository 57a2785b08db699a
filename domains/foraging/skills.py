"""The dense rewards of foraging's skills. A skill aims only at what its agent could see."""

from mahrl.core.arrays import Array, Doubles, Floats, Ints
from mahrl.domains.foraging.settings import COLUMN, LEVEL, LOAD, ROW
from mahrl.system.compiled import kernel, subkernel

FOR_LOADING, FOR_COLLECTING = 0.5, 3.0  # a step towards the aim earns 1
FAR = 2**30


@subkernel
def _steps(one: Array, other: Array) -> int:
    return int(abs(one[ROW] - other[ROW]) + abs(one[COLUMN] - other[COLUMN]))


@subkernel
def _is_seen(thing: Array, agent: Array, sight: int) -> bool:
    apart = max(abs(thing[ROW] - agent[ROW]), abs(thing[COLUMN] - agent[COLUMN]))
    return bool(thing[LEVEL] > 0 and apart <= sight)


@kernel
def reward_skills(
    episodes: Ints,
    actions: Floats,
    sight: int,
    teams: Array,
    items: Array,
    moved: Array,
    rewards: Doubles,
    earned: Floats,
) -> None:
    """Fill `earned` [episodes, agents, skills].

    `teams` and `items` are from before the step, and have a row for each of `episodes` alone.
    """
    count = items.shape[1]
    for number, e in enumerate(episodes):
        earned[e] = 0
        for i, agent in enumerate(teams[number]):
            slot, nearest = 0, FAR
            for item in items[number]:
                if _is_seen(item, agent, sight):
                    steps = _steps(agent, item)
                    gain = float(steps - _steps(moved[e, i], item))
                    if steps == 1 and actions[e, i, 0] == LOAD:
                        gain = FOR_COLLECTING if rewards[e, i] else FOR_LOADING
                    earned[e, i, slot], slot = gain, slot + 1
                    if steps < nearest:
                        earned[e, i, count], nearest = gain, steps
            nearest = FAR
            for j, other in enumerate(teams[number]):
                if j != i and _is_seen(other, agent, sight) and _steps(agent, other) < nearest:
                    nearest = _steps(agent, other)
                    earned[e, i, count + 1] = nearest - _steps(moved[e, i], other)
