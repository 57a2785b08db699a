"""The compiled foraging, warehouse and particle worlds, against their rules and their originals."""

import itertools

import networkx
import numpy as np
import pytest
from originals import ORIGINALS, compare, compiled
from pettingzoo.test import parallel_api_test
from scipy import stats

import mahrl
from mahrl.domains.warehouse.world import DOWN, LEFT, RIGHT, UP
from mahrl.errors import InputError


def at_random(weights=None, seed=0):
    rng = np.random.default_rng(seed)

    def act(world):
        spec = world.spec
        if spec.continuous:
            return rng.uniform(-1.3, 1.3, (len(spec.agents), spec.continuous))
        return [[rng.choice(each.sizes[0], p=weights)] for each in spec.action_spaces]

    return act


def started(world, count):
    world.reset(np.arange(count, dtype=np.uint64), np.zeros(count, bool))
    return world


@pytest.mark.parametrize(
    "task",
    ["5x5-2p-1f", "6x6-9p-3f-c", "8x8-4p-4f-2s", "5x5-16p-4f-1s", "15x15-4p-5f", "5x5-1p-2f"],
)
def test_foraging_plays_as_lbforaging_does(task):
    counts = compare(
        compiled("foraging", task=task), range(12), at_random([0.1] + [0.15] * 4 + [0.3])
    )
    assert counts["rewards"]
    assert not counts["differences"]


def near_the_goals(world):
    """All stand in the last rows, and most carry a shelf, so that they meet and deliver."""
    rng, width = np.random.default_rng(world.seeds[0]), world.task.aisles.shape[1] + 2
    floor, agents = world.floors[0], world.agents[0]
    rows, columns = np.mgrid[-4:-1, width // 2 - 3 : width // 2 + 3].reshape(2, -1)
    cells = len(floor) + rows * width + columns
    agents[:, 0] = rng.permutation(cells)[: len(agents)]
    agents[:, 2] = rng.random(len(agents)) < 0.7
    for agent in agents[agents[:, 2] == 1]:
        if not floor[agent[0]]:
            away = np.setdiff1d(np.flatnonzero(floor), agents[:, 0])
            taken = away[floor[away].argmax()]
            floor[agent[0]], floor[taken] = floor[taken], 0


@pytest.fixture
def ties_in_the_agents_order(monkeypatch):
    """networkx lists a small part of a graph in the order of a Python set, which is no rule."""

    def subgraph(graph, nodes):
        part = networkx.DiGraph()
        part.add_nodes_from(each for each in graph if each in nodes)
        part.add_edges_from(edge for edge in graph.edges if edge[0] in nodes)
        return part

    monkeypatch.setattr(networkx.DiGraph, "subgraph", subgraph)


def play_warehouse(task):
    act, world = (
        at_random([0.05, 0.55, 0.15, 0.15, 0.1]),
        compiled("warehouse", task=task, steps=40),
    )
    return compare(world, range(12), act, near_the_goals)


@pytest.mark.parametrize("task", ["tiny-2ag", "small-3ag-easy"])
def test_the_warehouse_plays_as_rware_does(task):
    counts = play_warehouse(task)
    assert counts["rewards"]
    assert not counts["differences"]


@pytest.mark.usefixtures("ties_in_the_agents_order")
@pytest.mark.parametrize("task", ["tiny-4ag", "tiny-14ag", "large-9ag-hard"])
def test_a_crowded_warehouse_plays_as_rware_does(task):
    counts = play_warehouse(task)
    assert counts["rewards"]
    assert not counts["differences"]


@pytest.mark.parametrize(
    ("placed", "moves"),
    [
        ([(0, 0, RIGHT), (1, 0, LEFT)], [0, 0]),  # a swap
        ([(0, 0, RIGHT), (1, 0, DOWN), (1, 1, LEFT), (0, 1, UP), (2, 0, LEFT)], [1, 1, 1, 1, 0]),
        ([(3, 0, LEFT), (1, 0, RIGHT), (0, 0, RIGHT)], [0, 1, 1]),  # the longer queue
        ([(0, 0, UP), (1, 0, LEFT)], [0, 0]),  # behind one at the wall
    ],
)
def test_who_moves_in_the_warehouse(placed, moves):
    world = started(compiled("warehouse", task=f"tiny-{len(placed)}ag"), 1)
    world.agents[0] = [(12 * (y + 1) + x + 1, heading, 0) for x, y, heading in placed]
    before = world.agents[0, :, 0].copy()
    world.step(np.ones((1, len(placed), 1), np.float32))
    assert (world.agents[0, :, 0] != before).tolist() == moves


PARTICLES = [
    {"task": "spread"},
    {"task": "spread", "agents": 9, "local_ratio": 0.2},
    {"task": "tag"},
    {"task": "tag", "agents": 3, "adversaries": 5, "obstacles": 4},
    {"task": "speaker_listener"},
]


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("keys", PARTICLES)
def test_particles_play_as_mpe_does(keys, continuous):
    world = compiled("particles", **keys, continuous_actions=continuous)
    counts = compare(world, range(4), at_random())
    assert counts["rewards"]
    assert not counts["differences"]


@pytest.mark.parametrize(
    ("name", "task"),
    [
        *(("foraging", each) for each in ("6x6-3p-4f", "8x8-4p-2f-2s-c")),
        ("warehouse", "tiny-4ag-easy"),
        *(("particles", each) for each in ("spread", "tag", "speaker_listener")),
    ],
)
def test_episodes_start_as_in_the_original(name, task):
    world = started(compiled(name, task=task), 20_000)
    env, theirs = ORIGINALS[name](world).env, []
    for seed in range(1200):
        for player in getattr(env, "players", ()):  # or it avoids where they last stood
            player.position = None
        seen = env.reset(seed=seed)[0]
        theirs.append(np.concatenate(list(seen.values()) if name == "particles" else seen))
    ours = world.state() if name == "particles" else world.observations.reshape(20_000, -1)
    chances = stats.ks_2samp(ours, np.array(theirs), method="asymp").pvalue
    assert chances.min() > 0.01 / len(chances)


@pytest.mark.parametrize(("levels", "slack"), [("package", 0), ("paper", 1)])
def test_an_items_level_goes_up_to_what_three_agents_can_lift(levels, slack):
    world = started(compiled("foraging", task="15x15-4p-5f", levels=levels), 3000)
    strengths = np.sort(world.agents[..., 2])[:, :3].sum(axis=1)
    for strength in range(3, 7):
        drawn = np.unique(world.items[strengths == strength, :, 2])
        assert drawn.tolist() == list(range(1, strength + 1 - slack))


def test_food_is_shared_by_level_and_the_time_limit_truncates():
    world = started(compiled("foraging", task="8x8-2p-2f", steps=2), 2)
    world.agents[:], world.food[:] = [(1, 2, 1), (2, 1, 2)], 4
    world.items[:] = [[(2, 2, 3), (5, 5, 1)], [(2, 2, 3), (5, 5, 0)]]
    world.step(np.full((2, 2, 1), 5, np.float32))
    np.testing.assert_allclose(world.rewards, [[1 / 4, 2 / 4]] * 2)
    world.step(np.zeros((2, 2, 1), np.float32))
    assert world.terminated.tolist() == [[False, False], [True, True]]
    assert world.truncated.tolist() == [[True, True], [False, False]]


EACH = [("foraging", "8x8-2p-2f-2s-c"), ("warehouse", "tiny-2ag")] + [
    ("particles", task) for task in ("spread", "tag", "speaker_listener")
]


@pytest.mark.parametrize(("name", "task"), EACH)
def test_it_is_a_pettingzoo_env_with_the_originals_spaces(name, task):
    env = mahrl.make(name, task=task, render_mode="rgb_array")
    original = ORIGINALS[name](env.domain).env
    for i, agent in enumerate(env.possible_agents):
        for kind in ("observation_space", "action_space"):
            theirs = getattr(original, kind)
            assert getattr(env, kind)(agent) == (theirs(agent) if callable(theirs) else theirs[i])
    parallel_api_test(env, 60)
    pictures = [(env.reset(seed=seed), env.render())[1] for seed in (0, 0, 1)]
    assert [np.array_equal(*pair) for pair in itertools.pairwise(pictures)] == [True, False]
    assert env.state() in env.state_space
    assert "ok    a restored episode continues exactly" in mahrl.check(name, [f"task={task}"])


@pytest.mark.parametrize(
    ("name", "given", "usual"),
    [
        ("foraging", "Foraging-2s-8x8-2p-2f-coop-v3", "8x8-2p-2f-2s-c"),
        ("warehouse", "RWARE-Tiny-2ag-v2", "tiny-2ag"),
        ("particles", "Simple_Speaker-Listener", "speaker_listener"),
    ],
)
def test_the_packages_names_work_too(name, given, usual):
    first, second = (mahrl.make(name, task=each).reset(seed=3)[0] for each in (given, usual))
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("foraging", {"task": "8x8"}, "such as 10x10-3p-3f"),
        ("foraging", {"task": "999x999-2p-2f"}, "from 3 to 128 cells"),
        ("foraging", {"task": "3x3-10p-1f"}, "do not fit"),
        ("warehouse", {"task": "huge-2ag"}, "tiny, small, medium, large"),
        ("warehouse", {"task": "tiny-1ag-hard"}, "would request 0"),
        ("particles", {"task": "spread", "obstacles": 1}, "no use in the task spread"),
    ],
)
def test_a_bad_task_is_refused(name, keys, message):
    with pytest.raises(InputError, match=message):
        mahrl.make(name, **keys)
