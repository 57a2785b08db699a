"""What the benchmarks share: peers' venvs, timing and tables."""

import json
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import mahrl
from mahrl.config.schema import Config
from mahrl.core.context import Clock, Context
from mahrl.jobs import Job

HERE = Path(__file__).parent
PEERS = {
    "jaxmarl": ["jaxmarl==0.2.0"],
    "benchmarl": [
        "torch==2.16.0 torchvision torchrl<0.12 hydra-core tqdm av vmas==1.5.2",
        "--no-deps benchmarl==1.5.2",  # it asks for an `av` that has no build for Python 3.14
    ],
    "jumanji": ["jumanji==1.1.2", "dm-tree"],
    "mpe2": ["mpe2==1.2.0"],
    "sb3": [
        "torch==2.16.0",
        "stable-baselines3==2.9.2",
        "sbx-rl==0.28.0",
        "ale-py==0.12.1",
        "opencv-python-headless",
    ],
}


def peer_python(name: str) -> Path:
    """The interpreter of a peer's own venv, which is built on first use."""
    folder = HERE / ".venvs" / name
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        venv.create(folder, with_pip=True)
        for arguments in PEERS[name]:
            subprocess.run([python, "-m", "pip", "install", "-q", *arguments.split()], check=True)
        ready.touch()
    return python


def run_peer(name: str, script: str, *arguments: object) -> dict[str, float]:
    """The JSON on the last line that a script in peers/ prints."""
    command = [peer_python(name), HERE / "peers" / script, *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1])


def run_mahrl(*arguments: object, env: dict[str, str] | None = None) -> tuple[dict, float, float]:
    """`mahrl ARGUMENTS --json`: its output, its seconds, and its processes' peak resident MB."""
    command = [sys.executable, "-P", "-m", "mahrl", *map(str, arguments), "--json"]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=0.25)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, _resident(process))
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return json.loads(output), time.perf_counter() - start, peak / 1e6


def _resident(process: psutil.Process) -> int:
    try:
        return sum(each.memory_info().rss for each in [process, *process.children()])
    except psutil.NoSuchProcess:
        return 0


def training_rate(config: object, overrides: list[str], out: str | None = None) -> float:
    """A real run's frames over its wall-clock time, once the workers have started."""
    unthinned = mock.patch("mahrl.runs.trainer.stride", return_value=1)
    with tempfile.TemporaryDirectory() as folder, unthinned:
        rows = mahrl.train(config, overrides, out or folder, quiet=True).metrics[2:-1]
    frames = np.diff([row["frames"] for row in rows])
    return frames.sum() / (frames / [row["speed/frames_per_second"] for row in rows[1:]]).sum()


def first_job(config: Config) -> Job:
    optimizers = config.method.optimizers(config.spec, Context(np.random.default_rng(0))).values()
    parameters = {name: array for each in optimizers for name, array in each.ask().items()}
    extra = [team for each in optimizers for team in each.extra_teams()]
    return config.plan().job(parameters, config.seed, Clock(), extra)


def table(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in lines)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    print(table(header, rows), end="\n\n", flush=True)
