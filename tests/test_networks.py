from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import mahrl
from mahrl.networks import autograd
from mahrl.networks.cpu import pieces
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.networks.routed import Routed, cross

widths = st.lists(st.integers(1, 70), min_size=2, max_size=4).map(tuple)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def in_numpy(network, weights, x):
    *hidden, last = network.layers(weights.astype(float))
    for layer in hidden:
        x = x @ layer[:-1] + layer[-1]
        if network.layer_norm:
            x = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        x = np.maximum(x, 0)
    return x @ last[:-1] + last[-1]


def test_a_network_worked_out_on_paper():
    # Hidden: relu(1*1 + 2*3 + 0.5) = 7.5 and relu(1*-2 + 2*0 + 1) = 0. Output: 7.5*2 + 0*5 - 1.
    weights = np.array([[1, -2, 3, 0, 0.5, 1, 2, 5, -1]], np.float32)
    assert cross(Dense((2, 2, 1)), weights, np.array([[1, 2]], np.float32)).item() == 14


@quick
@given(widths, st.booleans(), st.booleans(), st.integers(1, 90))
def test_each_agent_gets_its_own_network_and_inputs(widths, layer_norm, squash, episodes):
    rng, network = np.random.default_rng(0), Dense(widths, layer_norm)
    weights, first = network.draw(3, rng), np.array([0, 2, 1])
    routes = rng.integers(-1, 3, (episodes, 2))
    seen = rng.standard_normal((episodes, 2, widths[0] + 2), np.float32)
    live = rng.permutation(episodes)[: episodes // 2 + 1]
    outputs = np.full((episodes, 2, widths[-1]), 9, np.float32)
    Routed(network, weights, routes, first, squash=squash).forward(seen, live, outputs)

    expected = np.full(outputs.shape, 9.0)
    for episode in live:
        for agent, route in enumerate(routes[episode]):
            x = seen[episode, agent, first[route] :][: widths[0]]
            y = in_numpy(network, weights[route], x) * (route >= 0)
            expected[episode, agent] = np.tanh(y) if squash else y
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_a_row_gets_the_same_bits_in_any_batch():
    rng, network = np.random.default_rng(1), Dense((12, 37, 32, 2))
    weights, inputs = network.draw(1, rng), rng.standard_normal((131, 12), np.float32)
    together = cross(network, weights, inputs)[0]
    alone = [cross(network, weights, row[None])[0, 0] for row in inputs]
    np.testing.assert_array_equal(together, alone)


def test_tanh_is_exact_to_rounding_bounded_and_keeps_nan():
    x = np.append(np.linspace(-30, 30, 60_001), [np.inf, -np.inf, np.nan]).astype(np.float32)
    identity = np.array([[[1, 0]]], np.float32)
    y = np.empty((len(x), 1, 1), np.float32)
    routed = Routed.by_agent(Dense((1, 1)), identity, len(x), np.zeros(1, int), squash=True)
    routed.forward(x.reshape(y.shape), np.arange(len(x)), y)
    np.testing.assert_allclose(y.ravel(), np.tanh(x.astype(float)), atol=3e-7, rtol=0)
    assert np.nanmax(abs(y)) <= 1


def test_weights_of_the_wrong_size_never_reach_the_kernel():
    with pytest.raises(mahrl.RunError, match="do not fit"):
        Routed.by_agent(Dense((2, 2)), np.zeros((1, 1, 5), np.float32), 1, np.zeros(1, int))


@quick
@given(widths, st.integers(1, 40) | st.just(2500), st.sampled_from([1, 2, 4]))
def test_the_kernels_give_plain_torchs_values_and_gradients(widths, rows, stacks):
    rng, network = np.random.default_rng(2), Dense(widths)
    weights = torch.tensor(network.draw(4, rng), requires_grad=True)
    inputs = torch.tensor(rng.standard_normal((stacks, rows, widths[0]), np.float32))
    inputs.requires_grad_()
    above = torch.tensor(rng.standard_normal((4, rows, widths[-1]), np.float32)) / rows
    found = []
    for forward in (autograd.forward, autograd.forward_in_torch):
        outputs = forward(network, weights, inputs)
        found.append((outputs, *torch.autograd.grad(outputs, (weights, inputs), above)))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
    outputs, backward = autograd.vjp(network, weights.detach(), inputs.detach())
    torch.testing.assert_close((outputs, backward(above)), found[0][:2])


def test_the_number_of_cores_changes_no_bit_of_a_gradient(monkeypatch):
    rng, network, found = np.random.default_rng(3), Dense((5, 20, 3)), []
    weights, inputs = torch.tensor(network.draw(2, rng)), torch.randn(1, 5000, 5)
    monkeypatch.setattr(pieces, "WORK_FOR_A_THREAD", 1)
    for cores in (1, 2, 3):
        monkeypatch.setattr(pieces, "cores", lambda cores=cores: cores)
        outputs, backward = autograd.vjp(network, weights, inputs)
        found.append(backward(outputs))
    assert all(torch.equal(each, found[0]) for each in found)


@pytest.mark.parametrize("network", [Dense((4, 9, 2), True), Recurrent("lstm", (4, 6), 3, 2)])
def test_rollouts_and_learners_compute_the_same_network(network):
    rng = np.random.default_rng(4)
    weights, inputs = network.draw(2, rng), rng.standard_normal((7, 4), np.float32)
    arrays = weights, np.tile(inputs, (2, 1, 1)), np.zeros((2, 7, network.memory_size), "f")
    learned, _ = autograd.advance(network, *map(torch.from_numpy, arrays))
    np.testing.assert_allclose(cross(network, weights, inputs), learned, atol=1e-5)


def both_passes(network, weights, inputs):
    outputs, traces = pieces.forward(network, weights, inputs)
    return outputs, *pieces.backward(network, weights, traces, np.ones_like(outputs), (True, True))


def test_helping_threads_change_no_bit_even_for_two_callers_at_once(monkeypatch):
    network, rng = Dense((9, 70, 48, 3)), np.random.default_rng(0)
    weights, inputs = network.draw(3, rng), rng.random((3, 700, 9), np.float32)
    with ThreadPoolExecutor(2) as callers:
        helped = list(callers.map(lambda _: both_passes(network, weights, inputs), range(200)))
    monkeypatch.setattr(pieces, "WORK_FOR_A_THREAD", 10**18)
    alone = both_passes(network, weights, inputs)
    assert all(np.array_equal(*pair) for each in helped for pair in zip(each, alone, strict=True))


@pytest.mark.parametrize("rows", [1, 37, 300])
def test_bfloat16_products_are_exact_on_small_whole_numbers_and_round_the_rest(rows):
    network, rng = Dense((34, 50, 3)), np.random.default_rng(0)
    weights = rng.integers(-1, 2, (2, network.size)).astype(np.float32)
    inputs = rng.integers(-2, 3, (2, rows, 34)).astype(np.float32)
    exact = both_passes(network, weights, inputs)
    for each in (inputs, inputs * np.float32(1.001)):  # it keeps 8 bits
        halved = both_passes(Dense(network.widths, halved=True), weights, each)
        assert all(map(np.array_equal, halved, exact, strict=True))
