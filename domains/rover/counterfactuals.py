"""What the paths of an episode would have completed without an agent, or with copies of it."""

from typing import Any

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Ints
from mahrl.system.compiled import kernel, subkernel

NEVER = 2**62


@kernel
def changes_in_return(
    all_rules: Array,
    things: Array,
    needs: Ints,
    order: Ints,
    paths: Doubles,
    lengths: Ints,
    copies: int,
) -> Doubles:
    """[episodes, agents, 1 + copies] See `Domain.counterfactuals`.

    paths [steps, episodes, 2, things] holds the places after each step. `order` lists the POIs,
    each after those that it waits for. The rest is as in `kernels.step`.
    """
    rules, pois, channels = all_rules[0], len(order), len(needs)
    agents = len(things) - pois
    changes = np.zeros((len(lengths), agents, 1 + copies))
    at = np.empty((pois, len(paths), agents), np.bool_)
    counts = np.empty((pois, len(paths), rules.agent_types), np.int64)
    work = np.empty(channels, np.int64), np.empty(agents, np.int64), np.empty(channels, np.int64)
    for episode, steps in enumerate(lengths):
        _attendance(things, paths, episode, steps, at, counts)
        world = rules, things, needs, order, at, counts, steps
        actual = _replay(world, 0, 0, work)
        for agent in range(agents):
            changes[episode, agent, 0] = _replay(world, agent, -1, work) - actual
            # More agents never complete less, so what the most copies earn bounds the rest.
            most = _replay(world, agent, copies, work) - actual if copies else 0.0
            change = 0.0
            for added in range(1, copies + 1):
                if change != most:
                    change = _replay(world, agent, added, work) - actual
                changes[episode, agent, added] = change
    return changes


@subkernel
def _attendance(
    things: Array, paths: Doubles, episode: int, steps: int, at: Flags, counts: Ints
) -> None:
    """Fill at [POIs, steps, agents], and counts [POIs, steps, agent types] of those there."""
    pois, _, agents = at.shape
    for poi in range(pois):
        x, y = paths[0, episode, 0, agents + poi], paths[0, episode, 1, agents + poi]
        for step in range(steps):
            for kind in range(counts.shape[2]):
                counts[poi, step, kind] = 0
            for agent in range(agents):
                dx, dy = x - paths[step, episode, 0, agent], y - paths[step, episode, 1, agent]
                there = at[poi, step, agent] = dx * dx + dy * dy <= things[agent].radius2
                if there:
                    counts[poi, step, things[agent].channel] += 1


World = tuple[Any, Array, Ints, Ints, Flags, Ints, int]
Work = tuple[Ints, Ints, Ints]


@kernel
def _replay(world: World, agent: int, added: int, work: Work) -> float:
    """The return with `added` more of the agent."""
    rules, things, needs, order, at, _, _ = world
    last, agents = work[0], at.shape[2]  # the step in which each type's last POI completes
    last[:] = -1
    value, completed = 0.0, 0
    for poi in order:
        thing, due = things[agents + poi], 0
        for earlier in range(rules.agent_types, len(needs)):
            if needs[thing.channel, earlier]:
                due = max(due, last[earlier] + 1)
        step = _completion(world, poi, due, agent, added, work)
        last[thing.channel] = max(last[thing.channel], step)
        if step < NEVER:
            value, completed = value + thing.value, completed + 1
    return value / rules.total_value if rules.fraction else 1.0 * (completed == len(order))


@subkernel
def _completion(world: World, poi: int, due: int, agent: int, added: int, work: Work) -> int:
    """The step in which the POI completes, if it is due from that one."""
    rules, things, needs, _, at, counts, steps = world
    (_, streaks, visitors), agents, held = work, at.shape[2], 0
    channel, own_kind = things[agents + poi].channel, things[agent].channel
    if rules.in_turn:
        for each in range(agents):
            streaks[each] = visitors[things[each].channel] = 0
    for step in range(due, steps):
        if rules.in_turn:
            for each in range(agents):
                if streaks[each] < rules.hold:
                    streaks[each] = streaks[each] + 1 if at[poi, step, each] else 0
                    visitors[things[each].channel] += streaks[each] == rules.hold
        extra = added * (streaks[agent] >= rules.hold if rules.in_turn else at[poi, step, agent])
        met = True
        for kind in range(rules.agent_types):
            present = visitors[kind] if rules.in_turn else counts[poi, step, kind]
            met &= present + extra * (kind == own_kind) >= needs[channel, kind]
        held = held + 1 if met else 0
        if held >= (1 if rules.in_turn else rules.hold):
            return step
    return NEVER
