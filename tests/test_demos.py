"""Recording demonstrations, and learning from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, command, configure, outcome
from test_imitation import CATCH, maze_loop

import mahrl
from mahrl.core.observations import ObservationBatch
from mahrl.demos.keyboard import Controls, Keyboard
from mahrl.learners.common.distributions import Sigmoids
from mahrl.learners.imitation.settings import Shaping
from mahrl.learners.imitation.shaping import LookBack

pytestmark = pytest.mark.usefixtures("_workers_in_process")

SCRIPTED = "method.demonstrations.source=script"
PRETRAINED = SCRIPTED, "method.pretraining.updates=400"


def train(*overrides, config="key_door_a3c"):
    return mahrl.train(config, overrides, quiet=True)


def clone(*overrides):
    return train("method.id=clone", SCRIPTED, "budget.generations=5", *overrides)


@pytest.fixture(scope="module")
def cloned(tmp_path_factory):
    keys = ["method.id=clone", SCRIPTED, "budget.generations=6"]
    return mahrl.train("key_door_a3c", keys, tmp_path_factory.mktemp("clone"), quiet=True)


def test_the_catalogue_lists_every_source(cloned):
    mahrl.record("key_door", "shown", by="script", episodes=2, movie=True, quiet=True)
    mahrl.record("key_door_a3c", "shown", ["domain.steps=5"], by="random", quiet=True)
    assert command("demos", "record", str(cloned.path), "--out", "shown")[0] == 0
    rows = json.loads(command("demos", "list", "shown", "--json")[1])
    sources = ["script", "script", "random", f"run {cloned.path.name}"]
    assert [(row["episode"], row["source"]) for row in rows] == list(enumerate(sources))
    assert [row["return"] for row in rows] == [7, 7, 0, 7]
    assert rows[2] | {"domain": "key_door", "length": 5, "finished": True} == rows[2]
    assert Image.open("shown/episode_00001.gif").n_frames == rows[1]["length"] + 1
    header, *lines = command("demos", "list", "shown")[1].splitlines()
    assert lines[2][header.index("length") :].startswith("5 ")


def test_a_cut_off_file_is_refused_by_name_and_the_rest_can_be_picked():
    shown = mahrl.record("key_door", "shown", by="script", episodes=3, quiet=True)
    shown.file(1).write_bytes(shown.file(1).read_bytes()[:-9])
    assert ["problem" in row for row in shown.catalogue()] == [False, True, False]
    with pytest.raises(mahrl.InputError, match=r"demonstrations: .*episode_00001.* is damaged"):
        clone("method.demonstrations.source=shown")
    assert not Path("runs").exists()
    picked = clone("method.demonstrations={source: shown, episodes: [0, 2]}")
    frames = picked.read_checkpoint()["loop"]["optimizers"]["learners"]["demonstrations"]
    assert frames["terminated"].sum() == 2


@pytest.mark.parametrize(
    ("world", "keys", "message"),
    [
        ("rover", [], "it was recorded in rover, not key_door"),
        ("key_door", ["domain.maze=[KSDT]"], r"its observations are Box\(8\), not Box\(22\)"),
    ],
)
def test_demonstrations_of_another_domain_are_refused(world, keys, message):
    mahrl.record(world, "shown", keys, by="script", quiet=True)
    with pytest.raises(mahrl.InputError, match=f"does not fit this run: {message}"):
        clone("method.demonstrations.source=shown")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("{transfer: true}", "transfer: needs method.teacher or method.pretraining"),
        ("{pretraining: true, advice: true}", "pretraining: needs method.demonstrations"),
        ("{teacher: a}", "teacher: nothing uses it"),
        ("{demonstrations: {source: a}}", "demonstrations: nothing uses them"),
        (
            "{id: clone, demonstrations.source: a, network: gru, pretraining.sampling: balanced}",
            "pretraining.sampling: runs",
        ),
        ("{refresh: true}", "refresh: needs method.self_imitation"),
        ("{teacher: a, transfer.up_to: dense3}", "transfer.up_to: unknown layer 'dense3'"),
        ("{teacher: a, transfer: {up_to: dense1, freeze: dense2}}", "transfer.freeze: should be"),
        ("{id: clone, demonstrations.source: script, gamma: 0.5}", "gamma: has no part"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(keys, message):
    with pytest.raises(mahrl.InputError, match=f"method.{message}"):
        configure("key_door_a3c", f"method={keys}")


@pytest.mark.parametrize(
    "keys",
    [
        "{pretraining: {sampling: balanced, heads: one_versus_all}}",
        "{pretraining: {loss: actor_critic}, value_weight: 0.01, normalise_observations: true}",
        "{network: {id: lstm, units: 16}, steps: 4, pretraining: {rate: 5e-3, updates: 60}}",
    ],
)
def test_a_clone_learns_the_scripts_way(keys):
    assert mahrl.evaluate(clone(f"method={keys}").path)["success"] == 1


def test_a_clone_learns_continuous_actions_on_the_rover():
    world = "domain={agents.uav.count: 1, pois: {A: {count: 1, coupling: {uav: 1}}}}"
    keys = "method={id: clone, demonstrations: {source: script, episodes: 200}}"
    assert (
        train(world, keys, "budget.generations=8", config="rover_2uav").summary["test"]["success"]
        > 0.9
    )


def test_pretraining_can_fit_the_returns():
    keys = (
        SCRIPTED,
        "method.pretraining={updates: 600, loss: actions_and_value}",
        "method.transfer=true",
    )
    with maze_loop(*keys) as loop:
        start = mahrl.make("key_door", maze=["K.S.D.T"]).reset(seed=0)[0]["agent_0"][None, None]
        value = loop.optimizers["learners"].algorithm.values(torch.from_numpy(start)).item()
    assert value == pytest.approx(0.95 + 0.95**5 + 5 * 0.95**7, rel=0.03)


def test_balanced_sampling_gives_each_action_the_same_weight():
    with maze_loop("method.id=clone", SCRIPTED, "method.pretraining.sampling=balanced") as loop:
        cloning = loop.optimizers["learners"]
        chances = np.diff(cloning._cumulative_chances, prepend=0)
    lefts = cloning._frames["actions"].ravel() == 3
    assert (lefts.mean(), chances[lefts].sum()) == pytest.approx((1 / 4, 1 / 2))


def test_one_versus_all_is_binary_cross_entropy():
    scores, taken = torch.tensor([[[0.5, -1, 2]]]), torch.tensor([[[1]]])
    heads = Sigmoids(scores, [slice(0, 3)], taken)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        scores, torch.tensor([[[0.0, 1, 0]]]), reduction="sum"
    )
    assert -heads.log_probability().item() == pytest.approx(loss.item())


def layers(run, at):
    team = mahrl.load(run.path, at)
    return team.method.networks(team.spec)[0].layers(team.parameters["members"])


def test_layers_are_copied_up_to_the_named_one_and_frozen_ones_stay(cloned):
    keys = f"method.teacher={cloned.path}", "method.transfer={up_to: Dense2, freeze: dense1}"
    run = train(*keys, "budget.generations=5")
    for at, same in ((0, [True, True, False]), ("last", [True, False, False])):
        assert list(map(np.array_equal, layers(run, at), layers(cloned, None), strict=True)) == same
    whole = train(keys[0], "method.transfer=true", "budget.generations=1")
    assert whole.metrics[0]["test/success"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "{hidden: [64, 32], transfer: true}",
            r"has dense2 \(64 units on 64 inputs\) where this run has dense2 \(32",
        ),
        (
            "{network: gru, advice: true}",
            r"could not act here: it has output .* where this run has gru",
        ),
        ("{time_feature: true, transfer: true}", "it has time_feature: False"),
    ],
)
def test_layers_that_do_not_fit_are_refused(cloned, keys, message):
    with pytest.raises(mahrl.InputError, match=f"method.teacher: .*{message}"):
        train(f"method.teacher={cloned.path}", f"method={keys}")


def test_transfer_starts_from_the_kept_teams_statistics():
    normalised = "method.normalise_observations=true"
    teacher = train(normalised, "budget.generations=6", "validation.every=1", "test.every=1")
    shutil.copy(teacher.team_file(teacher.team_frames()[1]), teacher.kept_team_file)
    pupil = train(
        normalised, f"method.teacher={teacher.path}", "method.transfer=true", "budget.generations=1"
    )
    teams = mahrl.load(pupil.path, 0), mahrl.load(teacher.path)
    found, wanted = (team.parameters["scaler"] for team in teams)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_a_study_checks_its_demonstrations_first_and_notices_when_they_change():
    keys = {"method.id": "clone", "method.demonstrations.source": "shown", "budget.generations": 1}
    study = {"base": "key_door_a3c", "seeds": 1, "set": keys}
    with pytest.raises(
        mahrl.InputError, match=r"shown is not a folder of demonstrations.* \(in base\)"
    ):
        mahrl.ablate(study, "s", quiet=True)
    mahrl.record("key_door", "shown", by="script", quiet=True)
    mahrl.ablate(study, "s", quiet=True)
    shutil.rmtree("shown")
    assert mahrl.ablate(study, "s", quiet=True).results[0]["status"] == "finished"
    mahrl.record("key_door", "shown", by="random", quiet=True)
    with pytest.raises(mahrl.InputError, match="another version of the runs or demonstrations"):
        mahrl.ablate(study, "s", quiet=True)


def test_a_key_for_a_masked_option_does_nothing():
    observed = ObservationBatch(spec := configure("key_door_a3c").spec)
    observed.allocate(1)
    keyboard, observed.action_mask[0, 0, 2] = Keyboard(spec, Controls(), {}), False
    for held, wanted in (("2", None), ("23", [3])):
        keyboard.held = frozenset(held)
        assert keyboard.wanted(observed) == wanted


def test_convolutions_carry_over_to_another_game():
    keys = "method.convolutions=[[4, 8, 8]]", "method.hidden=[8]", "domain.max_episode_steps=5"
    keys = *keys, "budget.generations=1", "workers=0", "method.envs=2"
    pong = train(*keys, config="pong_a3c")
    taught = f"method.teacher={pong.path}", "method.transfer={up_to: dense1, freeze: conv1}"
    other = train(*keys, *taught, "domain.game=breakout", config="pong_a3c")
    assert (layers(other, "last")[0] == layers(pong, None)[0]).all()


def test_advice_is_taken_in_training_only_and_only_when_confident(cloned):
    def first_scores(keys):
        run = train(
            f"method.teacher={cloned.path}",
            f"method.advice={keys}",
            "method.rate=0",
            "budget.generations=9",
        )
        return max(row.get("train/success", 0) for row in run.metrics), run.summary["test"][
            "success"
        ]

    assert first_scores({"decay": 1, "confidence": 0.5}) == (1, 0)
    assert first_scores({"decay": 1, "confidence": 1}) == first_scores({"decay": 0.5}) == (0, 0)


def test_shaping_adds_nothing_to_an_episodes_return():
    shaping, flags = LookBack(Shaping(potential=2), gamma=0.5), np.zeros((1, 2, 1), bool)

    def segment(agreement, ends):
        streams = {
            "agreement": np.reshape(agreement, (1, 2, 1)),
            "acted": ~flags,
            "truncated": flags,
        }
        return shaping(streams | {"terminated": np.reshape(ends, (1, 2, 1)) > 0}).ravel().tolist()

    rewards = segment([0.7, 0.9], [0, 0]) + segment([1, 1], [0, 1])
    assert rewards == [0, 2, -2, -4]
    assert np.dot(rewards, 0.5 ** np.arange(4)) == 0


def test_strong_shaping_draws_the_policy_to_the_teacher(cloned):
    def agreement(potential):
        keys = (
            f"method.shaping.potential={potential}",
            "method.gae_lambda=0",
            "budget.generations=40",
        )
        return train(f"method.teacher={cloned.path}", *keys).metrics[-3]["teacher/agreement"]

    assert agreement(1) > agreement(1e-9) + 0.15


def test_demo_actors_teach_until_their_frame():
    run = train(SCRIPTED, "method.demo_actors={until: 3e4, actors: 16}", "budget.frames=4e4")
    counts = [
        (row["frames"], row["teacher/demo_actors"]) for row in run.metrics if "train/return" in row
    ]
    assert counts[0][1] > 14
    assert not any(count for frames, count in counts if frames > 31_000)
    assert run.summary["test"]["return"] > train("budget.frames=4e4").summary["test"]["return"]


@pytest.mark.parametrize("method", ["a3c", "ppo"])
def test_a_resume_needs_neither_the_teacher_nor_the_demonstrations(method):
    mahrl.record(CATCH, "shown", by="random", episodes=3, quiet=True)
    net = "method={network: {id: lstm, units: 4}, convolutions: [[4, 6, 6]], hidden: []}"
    common = (
        net,
        "method.demonstrations.source=shown",
        "method.normalise_observations=true",
        "workers=0",
        "validation.episodes=2",
        "test.episodes=2",
    )
    config = ROOT / "examples/catch.yaml"
    teacher = train(
        "method.id=clone",
        *common,
        "method.pretraining.updates=3",
        "budget.generations=1",
        config=config,
    )
    keys = f"method={{id: {method}, envs: 2, steps: 5, teacher: {teacher.path}}}"
    more = "method={advice.confidence: 0, shaping.confidence: 0, "
    more += "demo_actors.until: 1e3, transfer: true}"
    broken, unbroken = (
        train(keys, *common, more, f"budget.generations={n}", config=config) for n in (3, 6)
    )
    shutil.rmtree("shown"), shutil.rmtree(teacher.path)
    mahrl.resume(broken.path, ["budget.generations=6", "workers=1"], quiet=True)
    assert outcome(broken) == outcome(unbroken)


@pytest.mark.parametrize(
    ("world", "keys", "message"),
    [
        ("key_door", {}, "no window can be opened here"),
        ("key_door", {"keys": {"a": 4}}, r"key a: 4 is not an option of Discrete\(4\)"),
        ("key_door", {"keys": {"lefft": 0}}, "key 'lefft': should be a letter"),
        ("key_door", {"by": "random", "fps": 5}, "fps: applies only to the keyboard"),
        ("key_door", {"by": "team"}, "a team needs a run's folder"),
        ("gymnasium:CartPole-v1", {"by": "script"}, "has no script"),
        ("key_door", {"by": "script", "episodes": 0}, "episodes: should be above 0"),
    ],
)
def test_a_recording_that_cannot_be_made_is_refused(monkeypatch, world, keys, message):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.record(world, "shown", **keys)
