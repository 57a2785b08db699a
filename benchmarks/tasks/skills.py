"""A few lines of skill rewards for three envs that others wrote."""

from math import hypot


def closer(before, after, first):
    """How much the offset that starts at `first` shrank."""
    return hypot(before[first], before[first + 1]) - hypot(after[first], after[first + 1])


def spread(agent, observation, action, next_observation, reward, info):
    return {f"go_to_{i}": closer(observation, next_observation, 4 + 2 * i) for i in range(3)}


def navigation(agent, observation, action, next_observation, reward, info):
    stopping = closer(observation, next_observation, 2)
    return {"go_to_goal": closer(observation, next_observation, 4), "brake": stopping}


def lander(agent, observation, action, next_observation, reward, info):
    places = {"go_to_pad": 0, "brake": 2, "level": 4}
    return {name: closer(observation, next_observation, at) for name, at in places.items()}
