"""Training frames/s with the learners on the CPU and on a GPU.

python benchmarks/device.py
"""

from common import print_table, training_rate

TEAM = ["domain.agents.uav.count=12", "domain.pois.A.count=12"]
MAPPO = ["method.envs=400", "method.steps=100", "method.batch=12000", "budget.generations=6"]
WORKS = {
    "`hierarchical`, as shipped": ("rover_2uav", ["budget.generations=60"]),
    "`hierarchical`, reference settings": (
        "rover_2uav_reference",
        ["method.population=4", "method.episodes=1", "budget.generations=6"],
    ),
    "`mappo`, 3 agents, 64x64": ("rover_loose_mappo", MAPPO),
    "`mappo`, 3 agents, 512x512": ("rover_loose_mappo", [*MAPPO, "method.hidden=[512,512]"]),
    "`matd3`, 3 agents, 64x64": ("rover_loose_matd3", ["budget.generations=60"]),
    "`matd3`, 12 agents, 256x256": (
        "rover_loose_matd3",
        [*TEAM, "method.hidden=[256,256]", "method.batch=1024", "budget.generations=20"],
    ),
    "`pong_a3c`, 16 workers": (
        "pong_a3c",
        ["workers=16", "budget.generations=30", "validation.episodes=1", "test.episodes=1"],
    ),
}
QUIET = ["budget.frames=null", "validation.every=1e9", "test.every=1e9", "workers=2"]

if __name__ == "__main__":
    rows = []
    for name, (config, overrides) in WORKS.items():
        cpu, cuda = (
            training_rate(config, [*QUIET, *overrides, f"device={device}"])
            for device in ("cpu", "cuda")
        )
        rows.append([name, f"{cpu:,.0f}", f"{cuda:,.0f}", f"{cuda / cpu:.1f}"])
    print_table(["work", "cpu", "cuda", "x"], rows)
