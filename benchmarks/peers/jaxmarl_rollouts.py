"""Population rollouts in JaxMARL. Runs in JaxMARL's own venv and prints frames/s as JSON.

40 teams x 10 episodes x 70 steps of two-agent simple_spread, each agent with its own network:
jit, vmap and scan, with pmap over one host device for each core.
"""

import json
import os
import sys
import time
from itertools import pairwise

CORES = len(os.sched_getaffinity(0))
DEVICES = max(count for count in (1, 2, 4, 5, 8, 10, 20, 40) if count <= CORES)
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={DEVICES}"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import jaxmarl  # noqa: E402

TEAMS, EPISODES, STEPS, AGENTS = 40, 10, 70, 2

SECONDS, HIDDEN, FORM = float(sys.argv[1]), [int(sys.argv[2])] * 2, sys.argv[3]

# "stock" keeps the env's default three landmarks and its `step`. "trimmed" is the fastest form we
# found: two landmarks, for the rover's 12 inputs, and `step_env`, which skips the automatic reset.
world = {"num_landmarks": 2} if FORM == "trimmed" else {}
env = jaxmarl.make(
    "MPE_simple_spread_v3", num_agents=AGENTS, action_type="Continuous", max_steps=STEPS, **world
)
advance = env.step_env if FORM == "trimmed" else env.step


def act(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return jax.nn.sigmoid(x @ weights + bias)


def episode(team, key):
    def step(carry, key):
        observations, state = carry
        actions = {name: act(team[name], observations[name]) for name in env.agents}
        observations, state, rewards, _, _ = advance(key, state, actions)
        return (observations, state), rewards[env.agents[0]]

    _, rewards = jax.lax.scan(step, env.reset(key), jax.random.split(key, STEPS))
    return rewards.sum()


def fitness(team, keys):
    return jax.vmap(episode, (None, 0))(team, keys).mean()


def draw_population(hidden):
    first = env.agents[0]
    widths = [env.observation_space(first).shape[0], *hidden, env.action_space(first).shape[0]]
    keys = iter(jax.random.split(jax.random.key(0), 2 * AGENTS * len(widths)))

    def draw(*shape):
        return 0.2 * jax.random.normal(next(keys), (DEVICES, TEAMS // DEVICES, *shape))

    return {name: [(draw(i, o), draw(o)) for i, o in pairwise(widths)] for name in env.agents}


def rate(generation, population, keys, seconds):
    generation(population, keys).block_until_ready()
    start, rounds = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        generation(population, keys).block_until_ready()
        rounds += 1
    return rounds * TEAMS * EPISODES * STEPS / (time.perf_counter() - start)


def main(hidden, seconds):
    population = jax.pmap(lambda part: part)(draw_population(hidden))
    keys = jnp.stack([jax.random.split(jax.random.PRNGKey(1), EPISODES)] * DEVICES)
    forms = {
        "vmap": jax.vmap(fitness, (0, None)),
        "lax.map": lambda teams, keys: jax.lax.map(lambda team: fitness(team, keys), teams),
    }
    rates = {name: rate(jax.pmap(form), population, keys, seconds) for name, form in forms.items()}
    print(json.dumps(rates))


if __name__ == "__main__":
    main(HIDDEN, SECONDS)
