"""Frames/s beside JaxMARL, on 40 teams x 10 episodes x 70 steps of two agents with 32x32 networks.

python benchmarks/speed.py
"""

import statistics
import time
from contextlib import closing

from common import first_job, print_table, run_peer, training_rate

from mahrl.config.resolve import resolve
from mahrl.config.sources import read_layers
from mahrl.runs.launch import open_executor

SECONDS, ROUNDS = 3.0, 5
SIZES = {"population": 40, "episodes": 10, "hidden": [32, 32]}
# A selector for each agent, which sees the whole observation, over 32x32 skills.
FULL_SIZE = {"id": "hierarchical", "population_per": "agent", "rematches": 0}
FULL_SIZE |= {"selector.pooled": False, "skills.hidden": [32, 32]}


def config(**method: object) -> dict[str, object]:
    return {"domain": {"id": "rover"}, "method": SIZES | method, "budget": {"seconds": SECONDS + 4}}


def rollouts(**method: object) -> float:
    """A first generation's jobs, sent to the workers and collected again and again."""
    resolved = resolve(read_layers(config(**method)))
    job, batch = first_job(resolved), resolved.domain.batch_episodes(resolved.spec)
    with closing(open_executor(resolved)) as executor:

        def generation() -> int:
            executor.submit(job.split(batch))
            return executor.collect().frames

        generation()
        start, frames = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS:
            frames += generation()
        return frames / (time.perf_counter() - start)


def jaxmarl(form: str) -> float:
    return max(run_peer("jaxmarl", "jaxmarl_rollouts.py", SIZES["hidden"], SECONDS, form).values())


def main() -> None:
    works = {
        "JaxMARL rollouts, stock": lambda: jaxmarl("stock"),
        "JaxMARL rollouts, trimmed": lambda: jaxmarl("trimmed"),
        "whole `ccea` generations": lambda: training_rate(config(id="ccea"), []),
        "`ccea` rollouts": lambda: rollouts(id="ccea"),
        "`hierarchical` rollouts": lambda: rollouts(id="hierarchical"),
        "the same, both levels at full size": lambda: rollouts(**FULL_SIZE),
    }
    training_rate(config(id="ccea"), ["budget={seconds: null, generations: 9}"])  # compiles kernels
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
