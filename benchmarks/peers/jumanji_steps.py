"""Steps a second of Jumanji's foraging or warehouse, under jit, vmap, scan and pmap. Prints JSON.

python jumanji_steps.py SECONDS foraging|warehouse ENVS
"""

import json
import os
import sys
import time

CORES = len(os.sched_getaffinity(0))
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax  # noqa: E402
from jumanji.environments.routing import lbf, robot_warehouse  # noqa: E402
from jumanji.environments.routing.lbf.generator import RandomGenerator as Field  # noqa: E402
from jumanji.environments.routing.robot_warehouse.generator import RandomGenerator  # noqa: E402

AGENTS = 4


def main(seconds: float, world: str, envs: int) -> None:
    if world == "foraging":
        env, steps, options = lbf.LevelBasedForaging(Field(15, AGENTS, 5, 15)), 50, 6
    else:
        floor = RandomGenerator(1, 3, 8, AGENTS, sensor_range=1, request_queue_size=AGENTS)
        env, steps, options = robot_warehouse.RobotWarehouse(floor), 500, 5

    def step(state, actions):
        state, given = env.step(state, actions)
        return state, given.observation.agents_view.sum() + given.reward.sum()  # or XLA drops them

    def episode(key, actions):  # with no automatic reset, which would run at every step
        return jax.lax.scan(step, env.reset(key)[0], actions)[1].sum()

    work, shape = jax.pmap(jax.vmap(episode)), (CORES, envs // CORES)
    keys = jax.random.split(jax.random.PRNGKey(0), shape)
    actions = jax.random.randint(keys[0, 0], (*shape, steps, AGENTS), 0, options)
    work(keys, actions).block_until_ready()
    start, frames = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        frames += work(keys, actions).block_until_ready().size * steps
    print(json.dumps({"rate": frames / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
