"""Frames/s beside JaxMARL, on 40 teams x 10 episodes x 70 steps of two agents with 32x32 networks.

python benchmarks/speed.py
"""

import statistics
import tempfile
import time
from contextlib import closing

import numpy as np
from common import print_table, run_peer

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.sources import read_layers
from mahrl.context import Context
from mahrl.runs.launch import open_executor

SECONDS, ROUNDS = 3.0, 5
SIZES = {"population": 40, "episodes": 10, "hidden": [32, 32]}


def config(**method: object) -> dict[str, object]:
    return {"domain": {"id": "rover"}, "method": SIZES | method, "budget": {"seconds": SECONDS + 4}}


def whole_generations() -> float:
    """A real run's frames over its wall-clock time, once the workers have started."""
    with tempfile.TemporaryDirectory() as folder:
        rows = mahrl.train(config(id="ccea"), out=folder, quiet=True).metrics[2:-1]
    frames = np.diff([row["frames"] for row in rows])
    return frames.sum() / (frames / [row["speed/frames_per_second"] for row in rows[1:]]).sum()


def rollouts(**method: object) -> float:
    """A first generation's jobs, sent to the workers and collected again and again."""
    resolved, rng = resolve(read_layers(config(**method))), np.random.default_rng(0)
    parameters = {}
    for optimizer in resolved.method.optimizers(resolved.spec, Context(rng)).values():
        parameters |= optimizer.ask()
    plan, batch = resolved.method.plan(), resolved.domain.batch_episodes(resolved.spec)
    with closing(open_executor(resolved)) as executor:

        def generation(number: int) -> int:
            executor.submit(plan.job(parameters, 1, number).split(batch))
            return executor.collect().frames

        generation(0)
        start, frames = time.perf_counter(), []
        while time.perf_counter() - start < SECONDS:
            frames.append(generation(len(frames)))
        return sum(frames) / (time.perf_counter() - start)


def jaxmarl(form: str) -> float:
    return max(run_peer("jaxmarl", "jaxmarl_rollouts.py", SIZES["hidden"], SECONDS, form).values())


def main() -> None:
    works = {
        "JaxMARL rollouts, stock": lambda: jaxmarl("stock"),
        "JaxMARL rollouts, trimmed": lambda: jaxmarl("trimmed"),
        "whole `ccea` generations": whole_generations,
        "`ccea` rollouts": lambda: rollouts(id="ccea"),
        "`hierarchical` rollouts": lambda: rollouts(id="hierarchical", skills={"hidden": [32, 32]}),
    }
    # Taking turns spreads the machine's slow spells over all of them.
    rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    print_table(
        ["work", "frames/s", "x stock", "x trimmed"],
        [
            [name, f"{rate / 1e6:.2f}M", f"{rate / rates[0]:.1f}", f"{rate / rates[1]:.1f}"]
            for name, rate in zip(works, rates, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
