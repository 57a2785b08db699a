"""Atari: frames/s beside Stable-Baselines3's A2C, and the memory of 100,000 stored frames.

python benchmarks/atari.py [speed] [memory]
"""

import statistics
import sys

import psutil
from common import print_table, run_peer, training_rate

from mahrl.config.resolve import resolve
from mahrl.config.sources import override_layer, read_layers
from mahrl.runs.launch import prepared

ROUNDS, UPDATES, STORED = 3, 100, 100_000
UNTESTED = [
    "validation={episodes: 1, every: 1e9}",
    "test={episodes: 1, interval_episodes: 1, every: 1e9}",
]
A2C = (
    "method={id: a2c, convolutions: nature, hidden: [512], envs: 16, steps: 5, "
    "reward_mode: sign, gradient_norm: 0.5}"
)


def speed() -> None:
    def ours(config: str, generations: int, *keys: str) -> float:
        return training_rate(config, [*UNTESTED, f"budget.generations={generations}", *keys])

    def theirs(form: str) -> float:
        return run_peer("sb3", "atari_a2c.py", UPDATES, form)["rate"]

    works = {
        "Stable-Baselines3's A2C, envs in its process": lambda: theirs("dummy"),
        "the same, a process for each env": lambda: theirs("subprocess"),
        "`a2c`": lambda: ours("pong_a3c", UPDATES, A2C),
        "`pong_a3c`": lambda: ours("pong_a3c", UPDATES // 4),
    }
    rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    rows = [
        [name, f"{rate:,.0f}", f"{rate / max(rates[:2]):.2f}"]
        for name, rate in zip(works, rates, strict=True)
    ]
    print_table(["work", "frames/s", "x the faster peer"], rows)


def memory() -> None:
    """A small network, since only the buffer is of interest."""
    keys = ["method={convolutions: [[4, 8, 8]], hidden: [8]}"]
    keys += ["method={refresh.share: 1e-9, self_imitation.updates: 0.1}"]
    config = resolve([*read_layers("mspacman_lider"), override_layer([*keys, *UNTESTED])])
    with prepared(config) as loop:
        loop.generation()
        buffer, before = (
            loop.optimizers["imitation"].buffers["D"],
            psutil.Process().memory_info().rss,
        )
        while len(buffer) < STORED:
            loop.generation()
        grown, columns = psutil.Process().memory_info().rss - before, buffer.ring.columns

    def held(name: str) -> int:
        return sum({id(each): sys.getsizeof(each) for each in columns[name].flat}.values())

    sizes = {"pictures": held("observations"), "snapshots": held("snapshots")}
    sizes["other columns"] = sum(column.nbytes for column in columns.values())
    sizes["growth of the process, with episodes in flight"] = grown
    print_table([f"{STORED:,} frames", "MB"], [[k, f"{v / 1e6:.0f}"] for k, v in sizes.items()])


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "memory"):
        {"speed": speed, "memory": memory}[name]()
