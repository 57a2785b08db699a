import numpy as np
import pytest

from mahrl.replay.priorities import SumTrees
from mahrl.replay.ring import Ring
from mahrl.replay.streams import StreamReplay


def test_the_ring_keeps_the_latest_rows_across_a_reload():
    ring, copy = Ring(4), Ring(4)
    ring.add({"x": np.arange(3)})
    ring.add({"x": np.arange(3, 6)})
    copy.load(ring.state())
    for each in (ring, copy):
        each.add({"x": np.array([6])})
        assert each.columns["x"].tolist() == [4, 5, 6, 3]
    ring.add({"x": np.arange(10, 20)})
    assert sorted(ring.columns["x"]) == [16, 17, 18, 19]


def test_rows_are_drawn_in_proportion_to_their_weights():
    trees = SumTrees(2, 5)
    trees.set(np.array([[0, 2, 4], [1, 3, 4]]), np.array([[1.0, 3, 4], [0, 0, 0]]))
    rows, weights = trees.draw(np.tile(np.append(np.arange(8) / 8, 1 - 1e-16), (2, 1)))
    assert rows[0].tolist() == [0, 2, 2, 2, 4, 4, 4, 4, 4]
    assert weights.tolist() == [[1, 3, 3, 3, 4, 4, 4, 4, 4], [0] * 9]


def segment(rewards, times, terminated=(), truncated=(), absent=()):
    """One learner with two streams: the given one, and one that must never be mixed with it."""
    steps = np.arange(len(rewards))

    def column(values, other):
        return np.stack([values, np.full(len(steps), other)], axis=1)[None]

    table = {
        "rewards": column(np.array(rewards, float), 1000),
        "next_times": column(times, 9),
        "terminated": column(np.isin(steps, terminated), False),
        "truncated": column(np.isin(steps, truncated), False),
        "acted": column(~np.isin(steps, absent), True),
    }
    others = ("observations", "actions", "next_observations", "next_action_mask")
    return table | dict.fromkeys(others, table["rewards"][..., None])


def test_n_step_returns_worked_out_on_paper():
    replay = StreamReplay(learners=1, streams=2, steps=8)
    replay.add(segment([9, 9, 1, 2], [1, 2, 3, 4]))  # the first two will be overwritten
    replay.add(segment([4, 8, 1, 2, 4, 8], [5, 6, 1, 2, 1, 2], terminated=[1], truncated=[3]))
    rows = 2 * (np.arange(2, 10)[None] % 8)
    returns, discounts, last = replay.look_ahead(rows, 3, 0.5)
    assert returns.tolist() == [[3, 6, 8, 8, 2, 2, 8, 8]]
    assert discounts.tolist() == [[0.125, 0, 0, 0, 0.25, 0.5, 0.25, 0.5]]
    assert replay.take("next_observations", last)[0, :, 0].tolist() == [4, 8, 8, 8, 2, 2, 8, 8]


def test_an_n_step_return_stops_at_a_restart_that_has_no_flag():
    replay = StreamReplay(1, 2, 8)
    replay.add(segment([1, 2, 4], [7, 1, 2]))
    assert replay.look_ahead(np.array([[0]]), 3, 0.5)[0].item() == 1


def test_new_rows_get_the_top_priority_and_absent_agents_none():
    replay = StreamReplay(1, 2, 8)
    replay.add(segment([0], [1]))
    replay.reweigh(np.array([[0, 1]]), np.array([[5.0, 0.5]]))
    replay.add(segment([0], [2], absent=[0]))
    assert replay.trees.weights[0, :4].tolist() == [5, 0.5, 0, 5]
    drawn = replay.draw(10_000, np.random.default_rng(0))[0]
    assert np.bincount(drawn[0]) / 10_000 == pytest.approx(
        np.array([5, 0.5, 0, 5]) / 10.5, abs=0.02
    )
