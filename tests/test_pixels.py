"""Convolutions, pictures stored once, Grad-CAM and Atari."""

import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, configure, outcome
from test_methods import QUICK
from test_trained import assert_onnx_acts_alike

import mahrl
from mahrl.core.spaces import Picture, Space
from mahrl.domains.atari.world import _push, _taps
from mahrl.evaluation import saliency
from mahrl.jobs import Job, rows_of
from mahrl.learners.common import optimizers
from mahrl.networks import autograd
from mahrl.networks.convolution import Convolution, Convolutional
from mahrl.networks.cpu import pieces
from mahrl.networks.dense import Dense
from mahrl.networks.routed import cross
from mahrl.policies.baselines import RandomPolicy
from mahrl.replay.planes import Planes, unpack
from mahrl.rollout.lockstep import roll_out
from mahrl.rollout.start_states import StartStates
from mahrl.system import files

CATCH = f"{ROOT}/examples/catch.py:Catch"
SMALL_NET = ["method.convolutions=[[4, 8, 8]]", "method.hidden=[8]"]
BRIEF = ["validation.episodes=1", "test={episodes: 1, interval_episodes: 1, every: 1e9}"]


def test_a_convolution_worked_out_on_paper():
    layer = Convolution.over(Picture(1, 3, 3, True), filters=2, side=2, stride=1)
    # One filter adds a patch's diagonal; the other is 4 less its top left value.
    weights = np.float32([[1, -1, 0, 0, 0, 0, 1, 0, 0, 4]])
    picture = np.arange(1, 10, dtype=np.float32)[None]
    network = Convolutional((layer,), Dense((8, 8)), 0)
    whole = np.hstack([weights, np.eye(9, 8, dtype=np.float32).reshape(1, -1)])
    assert cross(network, whole, picture).ravel().tolist() == [6, 3, 8, 2, 12, 0, 14, 0]


@pytest.mark.parametrize(
    ("shape", "picture"),
    [((5, 7), (1, 5, 7, True)), ((4, 9, 9), (4, 9, 9, True)), ((9, 8, 3), (3, 9, 8, False))],
)
def test_the_shorter_outer_axis_is_the_channels(shape, picture):
    assert Space("Box", shape).picture == picture


def two_layers(channels_first):
    first = Convolution.over(Picture(3, 14, 11, channels_first), 5, 4, 2)
    second = Convolution.over(first.maps, 19, 2, 1)
    return Convolutional((first, second), Dense((second.outputs + 2, 7, 3)), 2)


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize(("networks", "rows"), [(1, 3), (1, 70), (3, 17)])
def test_rollouts_and_learners_agree_and_pieces_change_no_gradient(channels_first, networks, rows):
    network, rng = two_layers(channels_first), np.random.default_rng(0)
    weights = network.draw(networks, rng)
    inputs = rng.standard_normal((rows, 3 * 14 * 11 + 2), np.float32)
    leaves = torch.tensor(weights), torch.tensor(inputs).repeat(networks, 1, 1)
    leaves = [each.requires_grad_() for each in leaves]
    outputs = autograd.forward(network, *leaves)
    np.testing.assert_allclose(outputs.detach(), cross(network, weights, inputs), atol=1e-5)
    parts = autograd.bound_in_torch(network, leaves[0])
    found, wanted = (
        torch.autograd.grad(each.square().sum(), leaves)
        for each in (outputs, network.encode(parts, leaves[1], torch))
    )
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def catch(*overrides):
    return mahrl.train(ROOT / "examples/catch.yaml", ["workers=0", *overrides], quiet=True)


def test_cores_and_workers_change_no_bit(monkeypatch):
    short = "budget.generations=3", "method.network={id: lstm, units: 4}"
    usual = catch(*short, "workers=2").summary["digest"]
    monkeypatch.setattr(pieces, "cores", lambda: 1)
    assert catch(*short).summary["digest"] == usual


@pytest.fixture(scope="module")
def catcher(tmp_path_factory):
    out = tmp_path_factory.mktemp("catch")
    return mahrl.train(ROOT / "examples/catch.yaml", ["workers=0"], out, quiet=True)


def test_the_picture_task_is_learned_to_its_best_score(catcher):
    assert catcher.summary["test"]["return"] == 1


def heat_on_balls(run, folder):
    """The mean heat on the red ball, on the green one and everywhere."""
    team, heats = mahrl.load(run.path), []
    shown = mahrl.record(run.path, folder, episodes=20, quiet=True)
    for number in shown.numbers():
        steps = shown.read(number).frames
        heat = saliency.spread(saliency.grad_cam(team, steps), saliency.convolutional(team)[1])
        red, green, _ = team.spec.picture.planes(unpack(steps["observations"])).transpose(
            2, 0, 1, 3, 4
        )
        heats.append([heat[red > 0].mean(), heat[green > 0].mean(), heat.mean()])
    return np.mean(heats, axis=0)


def test_grad_cam_lights_the_ball_that_matters(catcher):
    red, green, everywhere = heat_on_balls(catcher, "shown")
    assert red > 3 * max(green, everywhere)
    mahrl.render(catcher.path, out="played.gif", grad_cam=True)
    mahrl.render(catcher.path, out="shown.png", grad_cam=True, demos="shown", episode=3)
    assert Image.open("played.gif").n_frames == 7
    assert Image.open("shown.png").size == (2 * (2 * 264 + 11 + 8), 3 * (264 + 8))


def test_grad_cam_needs_convolutions(small_run):
    with pytest.raises(mahrl.InputError, match=r"trained with method\.convolutions"):
        mahrl.render(small_run.path, out="a.gif", grad_cam=True)


@pytest.mark.parametrize("method", ["ppo", "a3c", "mappo", "dqn", "ccea", "merl"])
def test_methods_take_pictures_and_resume_and_export(method):
    config = {"domain": {"id": CATCH, "max_episode_steps": 7}, "workers": 0}
    config["method"] = QUICK[method] | {"id": method, "time_feature": True}
    if method == "merl":
        config["method"]["learner"] = {"batch": 8, "updates_per_frame": 0.05}

    def run(generations):
        keys = [*SMALL_NET, *BRIEF, "horizon.frames=1e4", f"budget.generations={generations}"]
        return mahrl.train(config, keys, quiet=True)

    broken = mahrl.resume(run(3).path, ["budget.generations=5"], quiet=True)
    assert broken.summary["digest"] == run(5).summary["digest"]
    assert_onnx_acts_alike(broken, mahrl.make(CATCH))


@pytest.mark.parametrize(
    ("source", "key", "message"),
    [
        ("cartpole_a3c", "nature", r"needs one Box of two or three axes .* observe Box\(4\)"),
        (ROOT / "examples/catch.yaml", "nature", "layer 3 is 3x3, and its input only 1x1"),
        ("pong_a3c", "[[1, 2]]", r"should be nature, nips or a list of \[filters"),
    ],
)
def test_convolutions_that_do_not_fit_are_refused(source, key, message):
    with pytest.raises(mahrl.InputError, match=f"method.convolutions: {message}"):
        configure(source, f"method.convolutions={key}")


def random_play(*overrides, seeds=(1,), steps=150):
    world = configure("pong_a3c", *overrides, f"domain.max_episode_steps={steps}").domain
    with closing(world.build()) as domain:
        job = Job.greedy({}, np.uint64(seeds), record=True)
        return world.spec(), roll_out(job, RandomPolicy(domain.spec), domain)


def test_a_stacked_frame_is_stored_once_in_memory_and_on_disk(tmp_path):
    spec, played = random_play("domain.game=MsPacman")
    packed = Planes(spec).packed(played.transitions)
    files.write_state(tmp_path / "f", "demonstration", packed)
    for table in (packed, files.read_state(tmp_path / "f", "demonstration")):
        columns = table["observations"], table["next_observations"]
        held = {id(plane): sys.getsizeof(plane) for each in columns for plane in each.flat}
        assert sum(held.values()) <= 151 * (84 * 84 + 33)
        assert (unpack(columns[1]) == played.transitions["next_observations"]).all()
    assert (tmp_path / "f").stat().st_size < 151 * 7500


def test_a_plane_is_the_two_screens_maximum_shrunk_by_area():
    rng = np.random.default_rng(0)
    screens = rng.integers(256, size=(2, 210, 160), dtype=np.uint8)
    stack = rng.integers(256, size=(4, 84, 84), dtype=np.uint8)
    before = stack.copy()
    _push(screens, _taps(210), _taps(160), stack)
    # 420 and 3,360 are multiples of both sizes.
    fine = screens.max(axis=0).repeat(2, axis=0).repeat(21, axis=1)
    assert abs(stack[3] - fine.reshape(84, 5, 84, 40).mean(axis=(1, 3))).max() < 0.501
    assert (stack[:3] == before[1:]).all()


def test_an_atari_episode_follows_from_its_seed_alone():
    keys = "domain.game=breakout", "domain.sticky=0.25"
    together = random_play(*keys, seeds=(1, 2, 1), steps=40)[1].transitions["observations"]
    first, other, again = np.split(together, 3)
    assert (first == again).all()
    assert (first != other).any()


def test_a_lost_life_ends_the_return_but_not_the_game():
    keys = "domain.game=breakout", "domain.episodic_life=true"
    played = random_play(*keys, steps=2000)[1]
    assert (played.transitions["terminated"].sum(), len(played.lengths)) == (5, 1)
    with closing(configure("pong_a3c", *keys).domain.build()) as domain:
        job, policy = Job.greedy({}, np.uint64([1]), record=True), RandomPolicy(domain.spec)
        first = rows_of(
            roll_out(replace(job, with_snapshots=True), policy, domain).transitions, [0]
        )
        refreshed = roll_out(replace(job, start=StartStates(frames=first)), policy, domain)
    assert refreshed.frames == played.transitions["terminated"].argmax() + 1


def test_atari_trains_refreshes_and_resumes():
    keys = [*SMALL_NET, *BRIEF, "domain.max_episode_steps=30", "method.envs=2", "workers=0"]
    keys += ["method.refresh.share=1", "method.network={id: lstm, units: 4}"]

    def run(generations, *more):
        return mahrl.train(
            "mspacman_lider", [*keys, f"budget.generations={generations}", *more], quiet=True
        )

    broken = mahrl.resume(run(4).path, ["budget.generations=7", "workers=2"], quiet=True)
    assert outcome(broken) == outcome(run(7))
    assert broken.metrics[-2]["imitation/refresh/tried"] > 4


def test_an_unknown_game_is_refused_with_the_nearest():
    with pytest.raises(mahrl.InputError, match=r"domain\.game: unknown game; did you mean 'pong'"):
        mahrl.make("atari", game="pnog")


@pytest.mark.parametrize("kind", [optimizers.Adam, optimizers.RMSprop])
def test_large_weights_take_the_same_steps_in_one_pass(kind, monkeypatch):
    gradients, reached = torch.randn(5, 2, 99) * torch.tensor([[0.01], [1]]), []
    for large in (100, 99):
        monkeypatch.setattr(optimizers, "LARGE", large)
        stepper = kind(torch.ones(2, 99), most_norm=2)
        for gradient in gradients:
            stepper.step(gradient, 0.1)
        reached.append(stepper.weights)
    torch.testing.assert_close(*reached)
