"""Plays a compiled world beside the package that it copies the rules of."""

import importlib
from collections import Counter

import numpy as np
from lbforaging.foraging import ForagingEnv
from rware import warehouse as rware

from mahrl import registry
from mahrl.domains.warehouse import world as warehouse
from mahrl.domains.warehouse.settings import BLOCKS


def compiled(name, **keys):
    return registry.settings_class("domain", name)(id=name, **keys).build()


class Foraging:
    def __init__(self, world):
        self.world, task = world, world.task
        rules = (task.rows, task.columns), task.items, task.sight, world.spec.steps, task.together
        self.env = ForagingEnv(task.agents, 1, 2, 1, None, *rules)

    def begin(self):
        env, world = self.env, self.world
        env.reset(seed=0)
        env.field[:], env._food_spawned = 0, world.food[0]
        for row, column, level in world.items[0]:
            env.field[row, column] += level
        for player, (row, column, level) in zip(env.players, world.agents[0].tolist(), strict=True):
            player.position, player.level = (row, column), level
        env._gen_valid_moves()
        return env._make_gym_obs()

    def step(self, actions):
        return self.env.step(actions)[:3]


class Warehouse:
    """The original draws its next request from what the compiled world drew."""

    def __init__(self, world):
        self.world, task = world, world.task
        down, across = BLOCKS[world.settings.task.partition("-")[0]]
        rules = task.agents, 0, 1, task.requests, None, world.spec.steps
        self.env = rware.Warehouse(across, 8, down, *rules, rware.RewardType.INDIVIDUAL)

    def _floor(self):
        return self.world.floors[0].reshape(-1, self.env.grid_size[1] + 2)[1:-1, 1:-1]

    def choice(self, candidates):
        floor = self._floor()
        requested = [each for each in candidates if floor[each.y, each.x] == warehouse.REQUESTED]
        on_goals = [each for each in candidates if (each.x, each.y) in self.env.goals]
        return (requested or on_goals or candidates)[0]

    def begin(self):
        env, floor = self.env, self._floor()
        env.reset(seed=0)
        for shelf, (y, x) in zip(env.shelfs, np.argwhere(floor), strict=True):
            shelf.x, shelf.y = x, y
        at = {(shelf.y, shelf.x): shelf for shelf in env.shelfs}
        env.request_queue = [shelf for place, shelf in at.items() if floor[place] > 1]
        for agent, (cell, heading, loaded) in zip(env.agents, self.world.agents[0], strict=True):
            agent.y, agent.x = np.array(divmod(cell, floor.shape[1] + 2)) - 1
            agent.dir = rware.Direction(heading)
            agent.carrying_shelf = at[agent.y, agent.x] if loaded else None
        env._recalc_grid()
        env._cur_steps, env.np_random = self.world.times[0], self
        return [env._make_obs(agent) for agent in env.agents]

    def step(self, actions):
        return self.env.step(actions)[:3]


class Particles:
    def __init__(self, world):
        self.world, own = world, world.settings
        keys = {
            "spread": {"N": own.agents or 3, "local_ratio": own.local_ratio},
            "tag": {
                "num_good": own.agents or 1,
                "num_adversaries": own.adversaries,
                "num_obstacles": own.obstacles,
            },
        }.get(own.task, {})
        module = importlib.import_module(f"mpe2.simple_{own.task}.simple_{own.task}")
        self.env = module.parallel_env(continuous_actions=own.continuous_actions, **keys)

    def begin(self):
        self.env.reset(seed=0)
        raw = self.env.unwrapped
        for body, place in zip(raw.world.entities, self.world.places[0], strict=True):
            body.state.p_pos = place.copy()
        if self.world.settings.task == "speaker_listener":
            raw.world.agents[0].goal_b = raw.world.landmarks[self.world.goals[0]]
        return [raw.observe(agent) for agent in raw.agents]

    def step(self, actions):
        seen, rewards, *_ = self.env.step(dict(zip(self.env.agents, actions, strict=True)))
        np.testing.assert_allclose(self.world.state()[0], self.env.state(), atol=1e-5)
        return list(seen.values()), list(rewards.values()), not self.env.agents


ORIGINALS = {"foraging": Foraging, "warehouse": Warehouse, "particles": Particles}


def compare(world, seeds, act, arrange=lambda world: None):
    """Counts the steps, the rewards, and the steps at which the two differ.

    `act` gives a row of actions for each agent. After a difference, the original is put right.
    """
    original, spec, counts = ORIGINALS[world.settings.id](world), world.spec, Counter()

    def sees(observations):
        pairs = zip(world.observations[0], observations, strict=True)
        return all(np.allclose(row[: len(seen)], seen, atol=1e-5) for row, seen in pairs)

    for seed in seeds:
        world.reset(np.array([seed], np.uint64), np.ones(1, bool))
        arrange(world)
        world.observe(world.live)
        assert sees(original.begin())
        while len(world.live):
            rows = np.asarray(act(world), np.float32)
            world.step(rows[None])
            each = zip(spec.action_spaces, rows, strict=True)
            seen, rewards, ended = original.step(
                [s.action(r, r[spec.continuous :]) for s, r in each]
            )
            same = sees(seen) and np.allclose(rewards, world.rewards[0], atol=1e-5)
            counts.update(steps=1, rewards=int(np.any(rewards)))
            if not (same and ended == (not len(world.live))):
                counts.update(differences=1)
                original.begin()
    return counts
