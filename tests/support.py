"""What several test files share."""

import json
import subprocess
import sys
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.sources import override_layer, read_layers

ROOT = Path(__file__).parents[1]

# Small and loosely coupled, so that random teams score and every part has work to do.
SMALL = {
    "workers": 0,
    "domain": {
        "id": "rover",
        "size": 8,
        "steps": 12,
        "reward": "fraction",
        "pois": {"A": {"count": 2, "coupling": {"uav": 1}}},
    },
    "method": {
        "id": "hierarchical",
        "population": 12,
        "episodes": 64,
        "hidden": [8],
        "population_per": "agent",
        "rematches": 0,
        "skills": {"hidden": [8], "batch": 16, "first_updates": 5, "buffer": 300},
    },
    "budget": {"generations": 8},
    "validation": {"episodes": 20, "every": 3},
    "test": {"episodes": 30, "interval_episodes": 10, "every": 20_000},
}


def configure(source, *overrides):
    return resolve([*read_layers(source), override_layer(overrides)])


def train_small(*overrides, out=None):
    return mahrl.train(SMALL, overrides, out, quiet=True)


def outcome(run):
    """Everything that must not depend on workers or on breaks."""
    summary = {name: value for name, value in run.summary.items() if name != "seconds"}
    timing = ("seconds/", "speed/", "memory/")
    rows = [{k: v for k, v in row.items() if not k.startswith(timing)} for row in run.metrics]
    return summary, rows, run.team_frames()


def board_steps(run):
    """Each TensorBoard tag's steps, as they stand in the files."""
    steps = {}
    for file in sorted(run.path.glob("events.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                steps.setdefault(value.tag, []).append(event.step)
    return steps


def write_small(path="small.yaml"):
    Path(path).write_text(json.dumps(SMALL))
    return str(path)


def start_command(*arguments, prelude="pass"):
    """`mahrl` in its own process, after running `prelude` there."""
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{prelude}\n"
    code += "from mahrl.cli import main; main()"
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdout=pipe, stderr=pipe, text=True
    )


def command(*arguments, prelude="pass"):
    process = start_command(*arguments, prelude=prelude)
    out, err = process.communicate(timeout=200)
    return process.returncode, out, err


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def train_on(env, method, frames, *overrides, out=None):
    """With no more than a domain of `outsiders.py`, a method and a budget."""
    config = {"domain": {"id": f"outsiders:{env}"}, "method": {"id": method}, "workers": 0}
    return mahrl.train(config | {"budget": {"frames": frames}}, overrides, out, quiet=True)
