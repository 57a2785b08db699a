"""Times every shipped config and every other command, at the usual size and at ten times it.

python benchmarks/everything.py [CONFIG ...]
"""

import sys
import tempfile

from common import print_table
from works import command_seconds, configured, rate

import mahrl
from mahrl.config.schema import Config, Validation
from mahrl.config.sources import shipped
from mahrl.runs import launch
from mahrl.runs.inheritance import inherit

TOO_SLOW = "rover_2uav_reference"  # a generation takes minutes; `device.py` times a smaller one


def config_row(name: str) -> list[object]:
    """Ten times the size is ten times the population, the envs, or else the episodes."""
    method = configured(name).method
    key = next(each for each in ("population", "envs", "episodes") if hasattr(method, each))
    keys = ["budget.frames=1e9", *["method.warmup=1"] * bool(getattr(method, "warmup", 0))]
    sized = (configured(name, *keys, f"method.{key}={getattr(method, key) * n}") for n in (1, 10))
    return [f"`{name}`", *(f"{generations(config):,.0f}" for config in sized)]


def generations(config: Config) -> float:
    """Frames a second of a new run's loop, with no validation."""
    config = config.model_copy(update={"validation": Validation(every=10**9)})
    with launch.prepared(config) as loop:
        inherit(loop)

        def generation() -> int:
            before = loop.counters.frames
            loop.generation()
            return loop.counters.frames - before

        generation()
        return rate(generation)


def command_times(folder: str, size: int) -> dict[str, str]:
    """On `rover_2uav`, with so many times its agents, its test episodes and its tests."""
    keys = [
        f"domain.agents.uav.count={2 * size}",
        f"test.every={50_000 // size}",
        "test.episodes=10",
    ]
    run = str(mahrl.train("rover_2uav", keys, f"{folder}/{size}", quiet=True).path)
    env, team = mahrl.make("rover", **{"agents.uav.count": 2 * size}), mahrl.load(run)
    seen = env.reset(seed=0)[0]
    commands = {
        "`eval`": ["eval", run, "--episodes", str(1000 * size)],
        "`render` to a GIF": ["render", run, "-o", f"{folder}/episode.gif"],
        "`render` to a PNG": ["render", run, "-o", f"{folder}/episode.png"],
        "`export`": ["export", run, "-o", f"{folder}/team.onnx"],
        "`report`": ["report", run],
    }
    times = {
        k: f"{min(command_seconds(*v), command_seconds(*v)):.1f} s" for k, v in commands.items()
    }
    return times | {"`team.act`": f"{1e6 / rate(lambda: bool(team.act(seen))):.0f} µs"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        usual, large = (command_times(folder, size) for size in (1, 10))
    print_table(
        ["command", "usual", "ten times"], [[name, usual[name], large[name]] for name in usual]
    )
    names = sys.argv[1:] or [name for name in shipped() if name != TOO_SLOW]
    print_table(["training frames/s", "usual", "ten times"], list(map(config_row, names)))
