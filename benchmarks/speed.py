"""Times mahrl beside its peers, whose venvs it builds, and prints the table of docs/performance.md.

python benchmarks/speed.py [--write] [--rounds 3] [--only TEXT ...]
"""

import argparse
import re
import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from common import HERE, run_peer, table, training_rate
from works import (
    SECONDS,
    command_seconds,
    configured,
    rollouts,
    rover_steps,
    updates,
    wrapper_steps,
)

PAGE = HERE.parent / "docs" / "performance.md"
ENVS = 4096
# A selector for each agent, which sees the whole observation, over 32x32 skills.
FULL_SIZE = {
    "population_per": "agent",
    "rematches": 0,
    "selector.pooled": False,
    "skills.hidden": [32, 32],
}
Work = Callable[[], float]


class Row(NamedTuple):
    title: str
    ours: Work
    peer: str
    theirs: Work
    target: float | None = None


def population(width: int, method: str = "ccea", **keys: object) -> dict[str, object]:
    sizes = {"id": method, "population": 40, "episodes": 10, "hidden": [width, width]}
    return {"domain": {"id": "rover"}, "method": sizes | keys, "budget": {"seconds": SECONDS + 3}}


def peer(venv: str, script: str, *arguments: object) -> Work:
    return lambda: max(run_peer(venv, f"{script}.py", SECONDS, *arguments).values())


def td3(width: int, batch: int, **keys: object) -> Work:
    """One UAV, which sees 12 values."""
    method = {
        "id": "td3",
        "hidden": [width, width],
        "batch": batch,
        "warmup": 0,
        "updates_per_frame": 1,
    }
    domain = {"id": "rover", "agents": {"uav": {"count": 1}}}
    domain["pois"] = {name: {"count": 1, "coupling": {"uav": 1}} for name in "AB"}
    config = {"domain": domain, "method": method | {"steps": 100} | keys, "budget": {"frames": 1e9}}
    return partial(updates, configured(config), "learners")


def rows() -> list[Row]:
    stock, trimmed = (
        peer("jaxmarl", "jaxmarl_rollouts", 32, form) for form in ("stock", "trimmed")
    )
    wide, wide_trimmed = (
        peer("jaxmarl", "jaxmarl_rollouts", 256, form) for form in ("stock", "trimmed")
    )
    whole = partial(training_rate, population(32), [])
    large = partial(rollouts, configured(population(256)))
    usual, full = (
        partial(rollouts, configured(population(32, "hierarchical", **keys)))
        for keys in ({}, FULL_SIZE)
    )
    six = "method.skills={hidden: [64, 64], batch: 256, updates_per_frame: 0.005, first_updates: 0}"
    skills = partial(
        updates, configured("rover_2uav", six, "workers=0", "budget.frames=1e9"), "skills", 6
    )
    small, sbx = td3(64, 256), partial(peer, "sb3", "td3_updates", "sbx")
    one, two = (partial(rollouts, configured("rover_12uav", f"workers={n}")) for n in (1, 2))
    large_sbx = sbx(12, 256, 512)
    vmas = partial(peer, "benchmarl", "env_steps", "vmas")
    sb3 = peer("sb3", "td3_updates", "stable_baselines3", 12, 64, 256)
    return [
        Row("whole `ccea` generations, 32x32", whole, "JaxMARL", stock, 5),
        Row("the same", whole, "JaxMARL, trimmed", trimmed),
        Row("`hierarchical` rollouts", usual, "JaxMARL", stock, 3),
        Row("the same, both levels 32x32", full, "JaxMARL", stock, 3),
        Row("population rollouts, 256x256", large, "JaxMARL", wide, 2),
        Row("the same", large, "JaxMARL, trimmed", wide_trimmed),
        Row("rover steps, 2 agents", partial(rover_steps, 2, ENVS), "VMAS", vmas(2, ENVS), 50),
        Row("rover steps, 8 agents", partial(rover_steps, 8, ENVS), "VMAS", vmas(8, ENVS), 50),
        Row(
            "the PettingZoo wrapper, 3 agents",
            partial(wrapper_steps, 3),
            "`mpe2`",
            peer("mpe2", "env_steps", "mpe2", 3),
            20,
        ),
        Row("six TD3 skills, 64x64, batch 256", skills, "SBX", sbx(4, 64, 256), 2),
        Row("one TD3 learner, 64x64, batch 256", small, "SBX", sbx(12, 64, 256), 1),
        Row("the same", small, "Stable-Baselines3", sb3, 4),
        Row(
            "one TD3 learner, 256x256, batch 512, bfloat16",
            td3(256, 512, precision="bfloat16"),
            "SBX",
            large_sbx,
            2,
        ),
        Row("the same in float32", td3(256, 512), "SBX", large_sbx),
        Row("`rover_12uav`'s rollouts, two workers", two, "one worker", one, 1.8),
    ]


COMMANDS = {
    "`mahrl --help`": ["--help"],
    "`mahrl list`": ["list"],
    "an unknown key": ["run", "rover_2uav", "method.hiden=3"],
    "a bad value": ["run", "rover_2uav", "method.population=1"],
}


def medians(works: list[Work], rounds: int) -> dict[Work, float]:
    """Taking turns spreads the machine's slow spells over all of them."""
    works = list(dict.fromkeys(works))
    columns = zip(*([work() for work in works] for _ in range(rounds)), strict=True)
    return dict(zip(works, map(statistics.median, columns), strict=True))


def figure(rate: float) -> str:
    return (
        f"{rate / 1e6:.3g}M"
        if rate >= 1e6
        else f"{rate / 1e3:.3g}k"
        if rate >= 1e4
        else f"{rate:,.0f}"
    )


def main(rounds: int, only: list[str], write: bool) -> None:
    chosen = [row for row in rows() if any(text in row.title for text in only)]
    training_rate(population(32), ["budget={seconds: null, generations: 9}"])  # compiles kernels
    rates = medians([work for row in chosen for work in (row.ours, row.theirs)], rounds)
    lines = []
    for title, ours, name, theirs, target in chosen:
        ratio = rates[ours] / rates[theirs]
        aim = "" if target is None else f"{target:g}" + (", **missed**" if ratio < target else "")
        lines.append([title, figure(rates[ours]), name, figure(rates[theirs]), f"{ratio:.3g}", aim])
    seconds = medians([partial(command_seconds, *each) for each in COMMANDS.values()], 3 * rounds)
    text = table(["work", "a second", "peer", "a second", "x", "target"], lines) + "\n\n"
    text += table(["", *COMMANDS], [["seconds", *(f"{each:.2f}" for each in seconds.values())]])
    print(text)
    if write:
        marked = r"(?s)(?<=<!-- speed.py -->\n).*?(?=\n<!-- end -->)"
        PAGE.write_text(re.sub(marked, lambda _: f"\n{text}\n", PAGE.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", nargs="*", default=[""], help="rows whose titles hold one of these"
    )
    parser.add_argument("--write", action="store_true", help="put the table into the docs")
    main(**vars(parser.parse_args()))
