"""The rover's rules, compiled. `world.py` builds the arrays that these functions work on."""

from typing import Any

import numpy as np

from mahrl.arrays import Array, Doubles, Flags, Floats, Ints
from mahrl.compiled import kernel, subkernel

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
        ("range2", "f8", 2),  # for agents, for POIs
        ("long_range2", "f8"),
        ("long_sector", "i8"),
    ]
)

# The same rows in each episode. A heading is a unit vector; only POIs become complete.
PLACE = np.dtype(
    [("x", "f8"), ("y", "f8"), ("heading_x", "f8"), ("heading_y", "f8"), ("complete", "?")],
    align=True,
)


@subkernel
def _sector(dx: float, dy: float, sectors: int) -> int:
    """The sector of a bearing. Each includes its clockwise edge; (0, 0) lies in sector 0."""
    lower = (dy < 0) | ((dy == 0) & (dx < 0))
    if sectors == 4:
        second = (dx * dy < 0) | ((dx == 0) & (dy != 0))
        return 2 * lower + second
    if dx == 0 and dy == 0:
        return 0
    turns = np.arctan2(dy + 0.0, dx) / (2 * np.pi) + lower - ((dy == 0) & (dx < 0))
    return min(int(turns * sectors), sectors - 1)


@subkernel
def _look(
    rules: Record, agent: Record, at: Record, thing: Record, is_poi: bool
) -> tuple[int, float]:
    """The sector in which `agent`, standing `at`, senses `thing` (-1: unseen); distance squared."""
    dx, dy = thing.x - at.x, thing.y - at.y
    distance2 = dx * dx + dy * dy
    if rules.body_frame:
        dx, dy = dx * at.heading_x + dy * at.heading_y, dy * at.heading_x - dx * at.heading_y
    sector = _sector(dx, dy, rules.sectors)
    if distance2 <= agent.range2[np.int64(is_poi)]:
        return sector, distance2
    far_sighted = sector == agent.long_sector and distance2 <= agent.long_range2
    return (sector if far_sighted else -1), distance2


@subkernel
def _sense(rules: Record, things: Array, places: Array, observations: Floats) -> None:
    """Fill one episode's observations [agents, channels * sectors]."""
    agents, size = observations.shape
    for agent in range(agents):
        for i in range(size):
            observations[agent, i] = -1
        for other in range(len(things)):
            if other == agent or places[other].complete:
                continue
            sector, distance2 = _look(
                rules, things[agent], places[agent], places[other], other >= agents
            )
            if sector < 0:
                continue
            distance = np.sqrt(max(distance2, 1.0))
            fade = distance if rules.falloff == 1 else distance**rules.falloff
            reading = np.float32(things[other].value / fade)
            i = np.uint64(things[other].channel * rules.sectors + sector)
            if rules.density:
                observations[agent, i] = max(observations[agent, i], np.float32(0)) + reading
            else:  # a channel's things have one value, so the nearest reads highest
                observations[agent, i] = max(observations[agent, i], reading)


@subkernel
def _find_targets(rules: Record, things: Array, places: Array, targets: Doubles) -> None:
    """targets [agents, channels, 3]: the nearest thing sensed, as x, y and distance squared."""
    agents, channels, _ = targets.shape
    for agent in range(agents):
        for channel in range(channels):
            targets[agent, channel, 2] = np.inf
        for other in range(len(things)):
            if other == agent or places[other].complete:
                continue
            there, channel = places[other], things[other].channel
            sector, distance2 = _look(rules, things[agent], places[agent], there, other >= agents)
            if sector >= 0 and distance2 < targets[agent, channel, 2]:
                targets[agent, channel, 0], targets[agent, channel, 1] = there.x, there.y
                targets[agent, channel, 2] = distance2


@subkernel
def _reward_skills(
    rules: Record, things: Array, places: Array, targets: Doubles, rewards: Floats
) -> None:
    """Fill rewards [agents, skills]: a pair for each POI channel, then each agent channel."""
    agents, channels, _ = targets.shape
    for agent in range(agents):
        for pair in range(rewards.shape[1] // 2):
            target = targets[agent, (pair + rules.agent_types) % channels]
            after = np.sqrt((target[0] - places[agent].x) ** 2 + (target[1] - places[agent].y) ** 2)
            if target[2] == np.inf:
                reward = 0.0
            elif rules.proximity:
                reward = 1.0 if after <= things[agent].radius else things[agent].radius / after
            else:
                reward = np.sqrt(target[2]) - after
            rewards[agent, 2 * pair], rewards[agent, 2 * pair + 1] = reward, 0.0 - reward


@subkernel
def _move(rules: Record, agent: Record, at: Record, forward: float, left: float) -> None:
    dx = min(max(forward, -1.0), 1.0) * agent.speed
    dy = min(max(left, -1.0), 1.0) * agent.speed
    if rules.body_frame:
        dx, dy = dx * at.heading_x - dy * at.heading_y, dx * at.heading_y + dy * at.heading_x
    x, y = min(max(at.x + dx, 0.0), rules.width), min(max(at.y + dy, 0.0), rules.height)
    if rules.body_frame:
        travelled = np.sqrt((x - at.x) ** 2 + (y - at.y) ** 2)
        if travelled > 0:
            at.heading_x, at.heading_y = (x - at.x) / travelled, (y - at.y) / travelled
    at.x, at.y = x, y


@subkernel
def _is_served(
    rules: Record, things: Array, places: Array, poi: int, needs: Ints, streaks: Ints, agents: int
) -> bool:
    """Whether a POI's coupling is now met. `streaks` counts the steps towards `hold`."""
    met, agent = True, 0
    for channel in range(rules.agent_types):
        present = 0
        while agent < agents and things[agent].channel == channel:
            dx, dy = places[poi].x - places[agent].x, places[poi].y - places[agent].y
            counts = dx * dx + dy * dy <= things[agent].radius2
            if rules.in_turn:
                if streaks[agent] < rules.hold:
                    streaks[agent] = streaks[agent] + 1 if counts else 0
                counts = streaks[agent] >= rules.hold
            present += counts
            agent += 1
        met &= present >= needs[channel]
    if rules.in_turn:
        return met
    streaks[0] = streaks[0] + 1 if met else 0
    return bool(streaks[0] >= rules.hold)


@subkernel
def _complete(
    rules: Record, things: Array, needs: Ints, places: Array, streaks: Ints, waiting: Ints
) -> float:
    """Complete the POIs that are served, and return their value.

    `waiting` [channels] counts, for each POI type, the POIs that it still waits for.
    """
    agents, value = len(things) - len(streaks), 0.0
    for poi in range(agents, len(things)):
        channel = things[poi].channel
        if places[poi].complete or waiting[channel]:
            continue
        if _is_served(rules, things, places, poi, needs[channel], streaks[poi - agents], agents):
            places[poi].complete = True
            value += things[poi].value
    if value:  # only now, so that no type is unlocked and completed in one step
        for channel in range(rules.agent_types, len(waiting)):
            waiting[channel] = 0
            for poi in range(agents, len(things)):
                if not places[poi].complete:
                    waiting[channel] += needs[channel, things[poi].channel]
    return value


@kernel
def observe(rules: Array, things: Array, places: Array, observations: Floats) -> None:
    for episode in range(len(places)):
        _sense(rules[0], things, places[episode], observations[episode])


@kernel
def step(
    actions: Floats,
    live: Ints,
    time: int,
    all_rules: Array,
    things: Array,
    needs: Ints,
    places: Array,
    streaks: Ints,
    waiting: Ints,
    recorded: Flags,
    observations: Floats,
    rewards: Doubles,
    skill_rewards: Floats,
    terminated: Flags,
    truncated: Flags,
) -> int:
    """Take step number `time` (from 1) in the `live` episodes; return how many of them ended.

    With a non-finite action, change nothing and return -1.
    needs [channels, channels]: a POI type's row holds its coupling, then 1 for each of its `after`.
    """
    rules, agents = all_rules[0], actions.shape[1]
    for episode in live:
        for agent in range(agents):
            if not (
                np.isfinite(actions[episode, agent, 0]) & np.isfinite(actions[episode, agent, 1])
            ):
                return -1
    targets = np.empty((agents, len(needs), 3))
    ended = 0
    for episode in live:
        here = places[episode]
        if recorded[episode]:
            _find_targets(rules, things, here, targets)
        for agent in range(agents):
            forward, left = actions[episode, agent, 0], actions[episode, agent, 1]
            _move(rules, things[agent], here[agent], forward, left)
        if recorded[episode]:
            _reward_skills(rules, things, here, targets, skill_rewards[episode])

        value = _complete(rules, things, needs, here, streaks[episode], waiting[episode])
        success = value > 0
        if success:
            for poi in range(agents, len(things)):
                success &= here[poi].complete
        reward = value / rules.total_value if rules.fraction else np.float64(success)
        for agent in range(agents):
            rewards[episode, agent] = reward
        if success or time == rules.steps:
            ended += 1
            for agent in range(agents):
                terminated[episode, agent], truncated[episode, agent] = success, not success
        _sense(rules, things, here, observations[episode])
    return ended
