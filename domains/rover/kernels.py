"""The rover's rules, compiled. `world.py` builds the arrays that these functions work on.

The state has a column for each episode, with the live ones first. Every inner loop runs along
those columns, which lets it be vectorised whatever the size of the world.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints
from mahrl.system.compiled import kernel, subkernel

Counts = NDArray[np.int32]
Record = Any  # one row of a structured array

RULES = np.dtype(
    [
        ("width", "f8"),
        ("height", "f8"),
        ("falloff", "f8"),
        ("total_value", "f8"),
        ("steps", "i8"),
        ("hold", "i8"),
        ("sectors", "i8"),
        ("agent_types", "i8"),
        ("density", "?"),
        ("fraction", "?"),
        ("in_turn", "?"),
        ("drawn", "?"),
        ("body_frame", "?"),
        ("proximity", "?"),
    ],
    align=True,
)

# A row for each agent, then for each POI. Fields that end in 2 hold squared distances.
THING = np.dtype(
    [
        ("channel", "i8"),
        ("value", "f8"),
        ("speed", "f8"),
        ("radius", "f8"),
        ("radius2", "f8"),
        ("agent_range2", "f8"),
        ("poi_range2", "f8"),
        ("long_range2", "f8"),
        ("long_sector", "i8"),
    ]
)

# The planes of `places` [planes, things, columns]. A heading is a unit vector.
X, Y, HEADING_X, HEADING_Y = range(4)
# The planes of `status` [planes, POIs, columns]. WAITING counts the POIs that must come first.
# From STREAK on are the steps towards `hold`: one plane, or one for each agent if visits add up.
COMPLETE, WAITING, STREAK = range(3)

Sight = tuple[float, float, int]  # range squared, long range squared, the long range's sector


@subkernel
def _fill(array: Array, value: Any) -> None:
    """Quicker to compile, and to run, than assigning to a slice."""
    values = array.flat
    for i in range(array.size):
        values[i] = value


@subkernel
def _sight(agent: Record, of_poi: bool) -> Sight:
    return agent.poi_range2 if of_poi else agent.agent_range2, agent.long_range2, agent.long_sector


@subkernel
def _look(
    places: Doubles, agent: int, thing: int, column: int, sight: Sight, sectors: int
) -> tuple[bool, int, float]:
    """Whether `thing` is within the agent's sight, its sector, and its distance squared."""
    dx = places[X, thing, column] - places[X, agent, column]
    dy = places[Y, thing, column] - places[Y, agent, column]
    cos, sin = places[HEADING_X, agent, column], places[HEADING_Y, agent, column]
    ahead, left = dx * cos + dy * sin, dy * cos - dx * sin
    # A sector includes its clockwise edge, and distance 0 lies in sector 0.
    if sectors == 4:
        lower = (left < 0) | ((left == 0) & (ahead < 0))
        sector = 2 * lower + ((ahead * left < 0) | ((ahead == 0) & (left != 0)))
    else:
        turns = np.arctan2(left + 0.0, ahead + 0.0) / (2 * np.pi) + (left < 0)  # -0.0 becomes 0.0
        sector = min(int(turns * sectors), sectors - 1)
    distance2 = dx * dx + dy * dy
    seen = (distance2 <= sight[0]) | ((distance2 <= sight[1]) & (sector == sight[2]))
    return seen, sector, distance2


@subkernel
def _survey(
    places: Doubles, agent: int, thing: int, sight: Sight, sectors: int, work: Floats, count: int
) -> None:
    """Fill work[0] with the thing's sector and work[1] with max(distance, 1), or -1 if unseen."""
    for column in range(count):
        seen, sector, distance2 = _look(places, agent, thing, column, sight, sectors)
        distance = np.sqrt(np.float32(distance2 if distance2 > 1 else 1.0))
        work[0, column], work[1, column] = np.int32(sector), distance if seen else np.float32(-1)


@subkernel
def _sense(
    rules: Record,
    things: Array,
    places: Doubles,
    status: Counts,
    live: Ints,
    work: Floats,
    observations: Floats,
) -> None:
    (episodes, agents, _), count, empty = observations.shape, len(live), np.float32(-1)
    if count == episodes:
        _fill(observations, empty)
    else:
        for episode in live:
            _fill(observations[episode], empty)
    for agent in range(agents):
        for thing in range(len(things)):
            if thing == agent:
                continue
            sight = _sight(things[agent], thing >= agents)
            if rules.sectors == 4:  # a literal here leaves no arctan in the loop
                _survey(places, agent, thing, sight, 4, work, count)
            else:
                _survey(places, agent, thing, sight, rules.sectors, work, count)
            if rules.falloff != 1:
                for column in range(count):
                    if work[1, column] > 0:
                        work[1, column] **= np.float32(rules.falloff)

            value, poi = np.float32(things[thing].value), max(thing - agents, 0)
            for column in range(count):
                gone = (work[1, column] < 0) | (
                    (thing >= agents) & (status[COMPLETE, poi, column] > 0)
                )
                reading = value / work[1, column]
                work[1, column] = empty if gone else reading
            first, density = things[thing].channel * rules.sectors, rules.density
            for column in range(count):
                episode, i = np.uint64(live[column]), np.uint64(first + np.int32(work[0, column]))
                old, new = observations[episode, agent, i], work[1, column]
                if density and old > 0 and new > 0:
                    new += old
                # A channel's things have one value, so the nearest reads highest.
                observations[episode, agent, i] = new if new > old else old


@subkernel
def _find_targets(
    rules: Record, things: Array, places: Doubles, status: Counts, column: int, targets: Doubles
) -> None:
    """targets [agents, channels, 3]: the nearest thing sensed, as x, y and distance squared."""
    agents, channels, _ = targets.shape
    for agent in range(agents):
        for channel in range(channels):
            targets[agent, channel, 2] = np.inf
        for thing in range(len(things)):
            if thing == agent or (thing >= agents and status[COMPLETE, thing - agents, column]):
                continue
            sight, target = (
                _sight(things[agent], thing >= agents),
                targets[agent, things[thing].channel],
            )
            seen, _, distance2 = _look(places, agent, thing, column, sight, rules.sectors)
            if seen and distance2 < target[2]:
                target[0], target[1] = places[X, thing, column], places[Y, thing, column]
                target[2] = distance2


@subkernel
def _reward_skills(
    rules: Record, things: Array, places: Doubles, column: int, targets: Doubles, rewards: Floats
) -> None:
    """Fill rewards [agents, skills]: a pair for each POI channel, then each agent channel."""
    agents, channels, _ = targets.shape
    for agent in range(agents):
        x, y, radius = places[X, agent, column], places[Y, agent, column], things[agent].radius
        for pair in range(rewards.shape[1] // 2):
            channel = pair + rules.agent_types
            target = targets[agent, channel if channel < channels else channel - channels]
            after = np.sqrt((target[0] - x) ** 2 + (target[1] - y) ** 2)
            if target[2] == np.inf:
                reward = 0.0
            elif rules.proximity:
                reward = 1.0 if after <= radius else radius / after
            else:
                reward = np.sqrt(target[2]) - after
            rewards[agent, 2 * pair], rewards[agent, 2 * pair + 1] = reward, 0.0 - reward


@subkernel
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@subkernel
def _move(
    rules: Record, speed: float, places: Doubles, agent: int, moves: Floats, count: int
) -> None:
    """moves [2, columns]: ahead and to the left. In the world's frame every heading is +x."""
    width, height, turning = rules.width, rules.height, rules.body_frame
    xs, ys = places[X, agent], places[Y, agent]
    cos, sin = places[HEADING_X, agent], places[HEADING_Y, agent]
    for i in range(count):
        ahead, left = _clip(moves[0, i], -1.0, 1.0) * speed, _clip(moves[1, i], -1.0, 1.0) * speed
        x = _clip(xs[i] + (ahead * cos[i] - left * sin[i]), 0.0, width)
        y = _clip(ys[i] + (ahead * sin[i] + left * cos[i]), 0.0, height)
        if turning and (x != xs[i] or y != ys[i]):
            travelled = np.hypot(x - xs[i], y - ys[i])
            cos[i], sin[i] = (x - xs[i]) / travelled, (y - ys[i]) / travelled
        xs[i], ys[i] = x, y


@subkernel
def _serve(
    rules: Record,
    things: Array,
    needs: Ints,
    places: Doubles,
    status: Counts,
    poi: int,
    work: Floats,
    count: int,
    crowds: Floats | None,
) -> None:
    """Mark the POI with 2, and work[0] with 1, where its coupling `needs` has held long enough.

    `crowds` [agents, columns] says how many of each agent there are, if not one.
    """
    agents, hold = len(things) - status.shape[1], rules.hold
    served, present, due = work[0], work[1], work[2]
    for i in range(count):
        due[i] = served[i] = (status[COMPLETE, poi, i] | status[WAITING, poi, i]) == 0
        present[i] = 0
    for agent in range(agents):
        channel, radius2 = things[agent].channel, things[agent].radius2
        if needs[channel] == 0:
            continue
        streak, in_turn = status[STREAK + agent * rules.in_turn, poi], rules.in_turn
        for i in range(count):
            dx = places[X, agents + poi, i] - places[X, agent, i]
            dy = places[Y, agents + poi, i] - places[Y, agent, i]
            counts = dx * dx + dy * dy <= radius2
            if in_turn:
                if streak[i] < hold:
                    streak[i] = streak[i] + 1 if counts and due[i] else 0
                counts = streak[i] >= hold
            present[i] += np.float32(counts) if crowds is None else counts * crowds[agent, i]
        if things[agent + 1].channel != channel:
            needed = np.float32(needs[channel])
            for i in range(count):
                served[i] *= np.float32(present[i] >= needed)
                present[i] = 0
    if hold > 1 and not rules.in_turn:
        streak = status[STREAK, poi]
        for i in range(count):
            streak[i] = streak[i] + 1 if served[i] else 0
            served[i] = streak[i] >= hold
    for i in range(count):
        status[COMPLETE, poi, i] += 2 * np.int32(served[i])


@subkernel
def _unlock(rules: Record, things: Array, needs: Ints, status: Counts, column: int) -> bool:
    """Note the POIs completed in this step, marked 2. Returns whether all are now complete."""
    pois, agents, finished = status.shape[1], len(things) - status.shape[1], True
    for poi in range(pois):
        if status[COMPLETE, poi, column] == 2:
            status[COMPLETE, poi, column], channel = 1, things[agents + poi].channel
            for later in range(pois):
                waits = needs[things[agents + later].channel, channel]
                if rules.drawn:  # the types are in one line, so all that still wait are behind it
                    waits = status[WAITING, later, column] > 0
                status[WAITING, later, column] -= waits
        finished &= status[COMPLETE, poi, column] == 1
    return finished


@subkernel
def _swap_columns(planes: Array, one: int, other: int) -> None:
    for plane in range(planes.shape[0]):
        for row in range(planes.shape[1]):
            values = planes[plane, row]
            values[one], values[other] = values[other], values[one]


@kernel
def observe(
    rules: Array, things: Array, places: Doubles, status: Counts, live: Ints, observations: Floats
) -> None:
    work = np.empty((2, len(live)), np.float32)
    _sense(rules[0], things, places, status, live, work, observations)


@kernel
def show_due(things: Array, status: Counts, live: Ints, due: Floats) -> None:
    """Fill `due` [episodes, agents, POI types] for the episodes in the first columns."""
    pois = things[due.shape[1] :]
    for column, episode in enumerate(live):
        due[episode] = 0
        for poi in range(len(pois)):
            if not status[COMPLETE, poi, column] | status[WAITING, poi, column]:
                due[episode, :, pois[poi].channel - pois[0].channel] = 1


@kernel
def step(
    actions: Floats,
    count: int,
    times: Ints,
    all_rules: Array,
    things: Array,
    needs: Ints,
    places: Doubles,
    status: Counts,
    episodes: Ints,
    recorded: Flags,
    observations: Floats,
    rewards: Doubles,
    skill_rewards: Floats,
    terminated: Flags,
    truncated: Flags,
) -> int:
    """Take a step in the first `count` columns; return how many go on.

    With a non-finite action, change nothing and return -1. `episodes` [columns] says which episode
    each column holds. In `needs` [channels, channels], a POI type's row holds its coupling, then 1
    for each type in its `after`.
    """
    rules, agents, live = all_rules[0], actions.shape[1], episodes[:count]
    moves, work = np.empty((agents, 2, count), np.float32), np.empty((3, count), np.float32)
    finite = True
    for agent in range(agents):
        for column in range(count):
            episode = np.uint64(live[column])
            ahead, left = actions[episode, agent, 0], actions[episode, agent, 1]
            moves[agent, 0, column], moves[agent, 1, column] = ahead, left
            finite &= (ahead - ahead) + (left - left) == 0
    if not finite:
        return -1

    watched, watchers = np.empty(count, np.int64), 0
    for column in range(count):
        watched[watchers] = column
        watchers += recorded[np.uint64(live[column])]
    targets = np.empty((watchers, agents, len(needs), 3))
    for i in range(watchers):
        _find_targets(rules, things, places, status, watched[i], targets[i])
    for agent in range(agents):
        _move(rules, things[agent].speed, places, agent, moves[agent], count)
    for i in range(watchers):
        _reward_skills(
            rules, things, places, watched[i], targets[i], skill_rewards[live[watched[i]]]
        )

    gained = np.zeros(count)
    for poi in range(len(things) - agents):
        thing = things[agents + poi]
        _serve(rules, things, needs[thing.channel], places, status, poi, work, count, None)
        value = thing.value
        for column in range(count):
            gained[column] += value * work[0, column]

    # Only now are later types unlocked, so that none is unlocked and completed in one step.
    _fill(rewards, 0.0)
    for column in range(count):
        if gained[column]:
            success = _unlock(rules, things, needs, status, column)
            reward = gained[column] / rules.total_value if rules.fraction else np.float64(success)
            _fill(rewards[live[column]], reward)
            _fill(terminated[live[column]], success)
    _sense(rules, things, places, status, live, work, observations)

    for column in range(count - 1, -1, -1):
        episode = np.uint64(episodes[column])
        times[episode] += 1
        if terminated[episode, 0] or times[episode] == rules.steps:
            _fill(truncated[episode], not terminated[episode, 0])
            count -= 1
            if column < count:
                _swap_columns(places, column, count)
                _swap_columns(status, column, count)
                episodes[column], episodes[count] = episodes[count], episodes[column]
    return count


@kernel
def returns_of_crowds(
    all_rules: Array, things: Array, needs: Ints, first: Counts, path: Doubles, crowds: Floats
) -> Doubles:
    """[columns] What a path [steps, 2, things] earns with `crowds` [agents, columns] of each agent.

    `first` [planes, POIs] is the status as an episode starts.
    """
    rules, (agents, count) = all_rules[0], crowds.shape
    places, work = np.empty((2, len(things), count)), np.empty((3, count), np.float32)
    status, values = np.repeat(first, count).reshape((*first.shape, count)), np.zeros(count)
    for step in range(len(path)):
        for plane in (X, Y):
            for thing in range(len(things) if step == 0 else agents):
                _fill(places[plane, thing], path[step, plane, thing])
        gained = np.zeros(count, np.float32)
        for poi in range(len(things) - agents):
            coupling = needs[things[agents + poi].channel]
            _serve(rules, things, coupling, places, status, poi, work, count, crowds)
            gained += work[0]
        for column in range(count):
            if gained[column]:
                values[column] = _unlock(rules, things, needs, status, column)
    if rules.fraction:
        values[:] = 0
        for poi in range(len(things) - agents):
            values += things[agents + poi].value * status[COMPLETE, poi]
        values /= rules.total_value
    return values
