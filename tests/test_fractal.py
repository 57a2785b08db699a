"""Networks that score a map's cells: their arithmetic on paper, and their use in runs."""

import numpy as np
import onnxruntime
import pytest
import torch
from support import configure, outcome

import mahrl
from mahrl.core.spaces import Picture
from mahrl.networks.autograd import forward
from mahrl.networks.maps import Fractal, FullyConvolutional
from mahrl.networks.routed import cross

MAP = Picture(2, 5, 6, channels_first=True)
TINY = {
    "workers": 0,
    "domain": {"id": "power_puzzle", "size": 10, "zones": 1, "steps": 12},
    "method": {"id": "a2c", "envs": 4, "network": {"id": "fractal", "levels": 2, "channels": 4}},
    "budget": {"generations": 4},
    "validation": {"episodes": 2},
    "test": {"episodes": 6, "interval_episodes": 2, "every": 10**6},
}


def train(*overrides):
    return mahrl.train(TINY, overrides, quiet=True)


def through(network, steps, start=0.0):
    """The trunk's output, where convolution i adds steps[i]."""
    return network._trunk([lambda x, step=step: x + step for step in steps], start)


@pytest.mark.parametrize(
    ("sharing", "count", "columns"),
    [
        ("none", 7, [1, 2 + 4, 8 + 16 + 32 + 64]),
        ("within", 3, [1, 2 * 2, 4 * 4]),
        ("between", 4, [1, 1 + 2, 1 + 2 + 4 + 8]),
        ("both", 1, [1, 2, 4]),
    ],
)
def test_columns_share_as_asked_and_weigh_the_same(sharing, count, columns):
    network, steps = Fractal(MAP, 3, 1, True, 3, sharing), 2.0 ** np.arange(count)
    assert network.convolutions == count
    assert [through(network.along(each), steps) for each in network.columns().values()] == columns
    assert through(network, steps) == pytest.approx(np.mean(columns))


def test_survivors_of_a_drop_are_averaged():
    # Sites 1, then 5 and 6, survive beside site 0.
    network = Fractal(MAP, 3, 1, True, 3).along({"paths": np.array([[1, 1, 0, 1, 0, 1, 1]])})
    assert through(network, 2.0 ** np.arange(7)) == (1 + (2 + 32 + 64)) / 2


def test_a_drop_always_leaves_a_whole_column():
    rng, sizes = np.random.default_rng(0), {}
    for kind in ("global", "local", "mixed"):
        network = Fractal(MAP, 3, 1, True, 3, drop_path=kind, drop_chance=0.3)
        drawn = np.concatenate([network.draw_paths(rng)["paths"] for _ in range(600)])
        whole = [drawn[:, 2**c - 1 : 2 ** (c + 1) - 1].all(axis=1) for c in range(3)]
        assert np.any(whole, axis=0).all()
        sizes[kind] = drawn.sum(axis=1).mean()
    local = 7 / 3 + 0.7 * (7 - 7 / 3)
    assert sizes == pytest.approx(
        {"global": 7 / 3, "local": local, "mixed": (7 / 3 + local) / 2}, rel=0.06
    )


@pytest.mark.parametrize("first", [True, False])
def test_kernels_and_torch_agree_with_a_plain_account(first):
    rng, picture = np.random.default_rng(0), MAP._replace(channels_first=first)
    network = FullyConvolutional(picture, 3, 2, True, 1)
    weights = rng.normal(0, 0.4, (1, network.size)).astype(np.float32)
    inputs = rng.random((4, picture.size), np.float32)

    def convolve(maps, layer, side, stride=1):
        filters = layer[0, :-1].T.reshape(-1, side, side, maps.shape[1]).permute(0, 3, 1, 2)
        return torch.conv2d(maps, filters, layer[0, -1], stride, side // 2)

    embedding, inner, *heads, halving, value = network.layers(torch.tensor(weights))
    maps = convolve(
        convolve(picture.planes(torch.tensor(inputs)), embedding, 1).relu(), inner, 3
    ).relu()
    scores = [convolve(maps, head, 1).flatten(1) for head in heads]
    for _ in range(3):  # 5x6, 3x3, 2x2, 1x1
        maps = convolve(maps, halving, 3, 2).relu()
    wanted = torch.cat([*scores, maps.flatten(1) @ value[0, :-1] + value[0, -1]], dim=1)
    np.testing.assert_allclose(cross(network, weights, inputs)[0], wanted, atol=1e-5)
    given = forward(network, torch.tensor(weights), torch.tensor(inputs)[None])
    torch.testing.assert_close(given[0], wanted)


def test_a_new_trunk_is_the_identity_and_a_grown_net_holds_the_old_one():
    rng = np.random.default_rng(0)
    small, big = (Fractal(MAP, 3, 1, True, levels) for levels in (2, 3))
    inputs = rng.random((4, MAP.size), np.float32)
    new = cross(big, big.draw(1, np.random.default_rng(1)), inputs)
    alone = [
        cross(big.along(c), big.draw(1, np.random.default_rng(1)), inputs)
        for c in big.columns().values()
    ]
    np.testing.assert_allclose(alone, [new] * 3, atol=1e-6)

    old = rng.normal(0, 0.4, (1, small.size)).astype(np.float32)
    grown = big.grown_from(small, old, big.draw(1, rng))
    deep = big.along({"paths": np.array([[0, 1, 1, 1, 1, 1, 1]])})
    np.testing.assert_allclose(cross(deep, grown, inputs), cross(small, old, inputs), atol=1e-5)


def test_an_update_reaches_only_the_column_that_played():
    run = train("method.network.drop_path=global", "budget.generations=1")
    first, last = (mahrl.load(run.path, at) for at in (0, "last"))
    network = first.method.networks(first.spec)[0]
    change = network.layers(last.parameters["members"] - first.parameters["members"])
    assert [each.any() for each in change[1:4]] in ([True, False, False], [False, True, True])


@pytest.mark.parametrize(
    "overrides",
    [
        ["method.network.drop_path=mixed", "method.network.share=between"],
        ["method={id: acktr, envs: 4, network: {id: fractal, channels: 4, drop_path: global}}"],
        ["method={id: dqn, warmup: 0, batch: 4, steps: 4, network: fully_convolutional}"],
        ["method={id: ccea, population: 4, episodes: 1, network: {id: fractal, channels: 2}}"],
    ],
)
def test_a_run_resumes_to_the_same_digest_and_plays_another_size(overrides):
    broken = train(*overrides, "budget.generations=2")
    mahrl.resume(broken.path, ["budget.generations=4"], quiet=True)
    assert outcome(broken) == outcome(train(*overrides))
    assert mahrl.evaluate(broken.path) == broken.summary["test"]
    larger = train(*overrides, "test.domain.size=13").summary["test"]
    assert mahrl.evaluate(broken.path, "domain.size=13") == larger


def test_it_learns_to_lay_wires_and_grows_and_is_exported():
    run = train(
        "budget={generations: 250}", "method.rate=5e-3", "method.gamma=0.8", "test.episodes=50"
    )
    scores = run.summary["test"]
    assert run.metrics[0]["test/return"] == 0
    assert scores["success"] > 0.5
    assert scores["column_0/length"] != scores["column_1/length"] != scores["length"]

    bigger = "method.network.levels=3", "domain.size=11"
    grown = train(*bigger, f"init_from={run.path}", "test.episodes=50", "budget.generations=1")
    assert grown.summary["test"]["column_2/success"] > 0.3
    for keys in (
        "{levels: 4}",
        "{levels: 3, share: within}",
        "{id: fully_convolutional, layers: 3}",
    ):
        with pytest.raises(
            mahrl.InputError, match=r"init_from: method\.network\.(levels|share) is"
        ):
            train(f"method.network={keys}", f"init_from={run.path}")
    single = train("method.network.levels=1")
    assert (
        train("method.network.share=within", f"init_from={single.path}").summary["generations"] == 4
    )

    mahrl.export(run.path, "team.onnx")
    seen = mahrl.make("power_puzzle", size=10, zones=1).reset(seed=1)[0]
    inputs = {
        "observations": seen["agent_0"].reshape(1, 1, -1),
        "action_mask": np.ones((1, 1, 100), bool),
    }
    [action] = onnxruntime.InferenceSession("team.onnx").run(None, inputs)
    assert action.item() == mahrl.load(run.path).act(seen)["agent_0"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["domain.id=docking"], "network: fractal needs agents that see one map"),
        (["method={id: mappo, network: fractal}"], "cannot be a selector, a central critic"),
        (["method={id: dqn, network: {id: fractal, drop_path: local}}"], "drop_path: dqn does not"),
        (["method.hidden=[8]"], "hidden: has no use with a fractal network"),
        (["method.normalise_observations=elementwise"], "would tie the network to one size"),
        (["method.network.drop_chance=0.5"], "applies only with drop_path"),
        (["method.bounds.observations=env"], "would tie the network to one map's size"),
        (["test.domain.id=life"], "could not act in this world"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(overrides, message):
    with pytest.raises(mahrl.InputError, match=message):
        configure(TINY, *overrides)
