"""What studies, reports, dashboards and long logs cost.

python benchmarks/studies.py [cells] [report] [dashboards] [logs]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest import mock

from common import print_table

import mahrl
from mahrl.runs import dashboard
from mahrl.runs.metrics import MetricsLog

Rows = Iterator[list[str]]


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mahrl", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def cells() -> Rows:
    Path("cells.yaml").write_text(json.dumps({"base": "rover_2uav", "seeds": 20}))
    alone = sum(seconds("run", "rover_2uav", f"seed={i + 1}", "--out", f"r{i}") for i in range(20))
    in_turn = seconds("ablate", "cells.yaml", "--out", "in_turn", "--jobs", "1")
    together = seconds("ablate", "cells.yaml", "--out", "together")
    yield ["20 runs of `rover_2uav`, by `mahrl run` one by one", f"{alone:.1f} s"]
    yield ["the same as a study, with `--jobs 1`", f"{in_turn:.1f} s"]
    ratios = f"{together / alone:.2f}x the first, {together / in_turn:.2f}x the second"
    yield ["the same as a study", f"{together:.1f} s: {ratios}"]


def report() -> Rows:
    grid = {"domain.radius": [1.5, 2], "method.population": [10, 20, 30, 40, 50]}
    study = {"base": "rover_2uav", "seeds": 10, "grid": grid, "set": {"budget.frames": 5e5}}
    variants = {"full": {}, "flat": {"method.id": "ccea"}}
    mahrl.ablate(study | {"variants": variants}, "many", quiet=True)
    yield ["`mahrl report` on 200 runs in 20 conditions", f"{seconds('report', 'many'):.1f} s"]


def dashboards() -> Rows:
    """The time spent inside them, since a difference between two runs would drown in noise."""
    spent, shares = [], []

    def timed(function):
        def wrapper(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return wrapper

    parts = [(dashboard, "opening"), (dashboard, "at_a_test")]
    parts += [(MetricsLog, "commit"), (MetricsLog, "add_summary")]
    with ExitStack() as stack:
        for owner, name in parts:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        for seed in range(1, 6):
            spent.clear()
            run = mahrl.train("rover_2uav", [f"seed={seed}"], quiet=True)
            shares.append((sum(spent) / run.summary["seconds"], sum(spent)))
    share, total = map(statistics.median, zip(*shares, strict=True))
    yield ["logs and dashboards in `rover_2uav`", f"{total:.2f} s: {share:.1%} of its training"]


def logs() -> Rows:
    small = ["method.population=10", "method.episodes=1", "method.skills.freeze_after=1e5"]
    run = mahrl.train("rover_2uav", [*small, "budget={frames: null, generations: 1e5}"], quiet=True)
    for pattern in ("metrics.jsonl", "events.out.*", "teams/*"):
        size = sum(file.stat().st_size for file in run.path.glob(pattern))
        yield [f"`{pattern}` after 100,000 generations", f"{size / 1e6:.1f} MB"]


if __name__ == "__main__":
    known = {each.__name__: each for each in (cells, report, dashboards, logs)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = [row for name in sys.argv[1:] or known for row in known[name]()]
    print_table(["work", "cost"], rows)
