"""A reward that is paid after an agent has left belongs to the last step that the agent took."""

import numpy as np

from mahrl.core.arrays import Ints
from mahrl.groups import WHOLE_TEAM
from mahrl.jobs import Table

_OF_NO_AGENT = ("episode", "seeds", "snapshots", "chose", "practising", *WHOLE_TEAM)


def credit_late_rewards(steps: Table, before: Table, times: Ints | None) -> Table:
    """Move such rewards, in the transitions `steps`. Returns what a segment must carry on.

    `before` is the carry that the segment began with, and `times` [envs] are those at its end.
    A segment may end before the payment. So in an env that has ever paid late, the last step of
    an agent that has left is held back, and given out as the episode ends.
    """
    acted, rewards = steps["acted"], steps["rewards"]
    own = {name: column for name, column in steps.items() if name not in _OF_NO_AGENT}
    envs = int(steps["episode"][-1]) + 1
    blank = {f"held/{k}": np.zeros((envs, *v.shape[1:]), v.dtype) for k, v in own.items()}
    blank["pays_late"] = np.zeros(envs, bool)
    carry = {name: before.get(name, array).copy() for name, array in blank.items()}
    held, pays_late = {name: carry[f"held/{name}"] for name in own}, carry["pays_late"]

    is_gone = ~acted | steps["terminated"] | steps["truncated"]
    for env in np.unique(steps["episode"][is_gone.any(axis=1)]).tolist():
        rows = np.flatnonzero(steps["episode"] == env)
        ends = np.append(steps["next_times"][rows[1:]] == 1, times is None or times[env] == 0)
        leaves = (~acted[rows] | (is_gone[rows] & ~ends[:, None])).any(axis=0)
        for agent in np.flatnonzero(leaves).tolist():
            last = None
            for row, is_end in zip(rows.tolist(), ends.tolist(), strict=True):
                if acted[row, agent]:
                    last, held["acted"][env, agent] = row, False
                elif rewards[row, agent] and (last is not None or held["acted"][env, agent]):
                    target, place = (held["rewards"], env) if last is None else (rewards, last)
                    target[place, agent] += rewards[row, agent]
                    rewards[row, agent], pays_late[env] = 0, True
                if is_end:
                    if held["acted"][env, agent] and pays_late[env]:
                        for name, column in own.items():
                            column[row, agent] = held[name][env, agent]
                    last, held["acted"][env, agent] = None, False
            if last is not None and is_gone[last, agent]:
                _hold(steps, held, env, agent, last, rows[0], bool(pays_late[env]))
    return carry


def _hold(
    steps: Table, held: Table, env: int, agent: int, row: int, first: int, withhold: bool
) -> None:
    for name, column in held.items():
        column[env, agent] = steps[name][row, agent]
    if withhold:
        steps["acted"][row, agent] = False
        if row > first and steps["next_times"][row] > 1:  # the step before must bootstrap
            steps["truncated"][row - 1, agent] = True
