"""Monte Carlo returns."""

from mahrl.core.arrays import Doubles, Flags
from mahrl.system.compiled import kernel


@kernel
def discounted_returns(rewards: Doubles, ended: Flags, gamma: float) -> Doubles:
    """All are [frames, agents], in order of time. Nothing carries back over a step that `ended`."""
    returns = rewards.copy()
    for frame in range(len(returns) - 2, -1, -1):
        for agent in range(returns.shape[1]):
            if not ended[frame, agent]:
                returns[frame, agent] += gamma * returns[frame + 1, agent]
    return returns
