"""The hierarchy away from the rover: Q-network skills, discovery, and selectors that PPO trains."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import SMALL, configure, outcome

import mahrl
from mahrl.core.context import Clock, Context
from mahrl.learners.selectors.novelty import Novelty
from mahrl.learners.skills.discovery import discover
from mahrl.learners.skills.values import Batch
from mahrl.networks.dense import Dense
from mahrl.networks.pointer import Pointer
from mahrl.networks.routed import cross
from mahrl.policies.discovered import descriptions
from mahrl.rollout.lockstep import roll_out

pytestmark = pytest.mark.usefixtures("_workers_in_process")

TINY = ["method.hidden=[8]", "method.skills={hidden: [16], batch: 32, root_updates: 3}"]
TINY += ["method.selector={envs: 4, steps: 32}", "workers=0", "test.episodes=4", "test.every=1e6"]


def on(domain, frames=3000, **keys):
    sections = {"method": {"id": "hierarchical"}, "budget": {"frames": frames}}
    return {"domain": {"id": domain, **keys}, "validation": {"episodes": 2}} | sections


def generation(source, *overrides, **changes):
    config = configure(source, *overrides)
    parts = config.method.optimizers(config.spec, Context(np.random.default_rng(0)))
    parameters = {k: v for each in parts.values() for k, v in each.ask().items()}
    job = config.plan().job(parameters | changes, 1, Clock())
    return parts, roll_out(job, config.method.policy(config.spec), config.worlds["train"].build())


@pytest.mark.parametrize(
    ("source", "overrides", "selector", "learner", "compares"),
    [
        ("rover_2uav", [], "evolved", "td3", False),
        ("rover_split", [], "evolved", "td3", True),
        ("rover_search", [], "ppo", "td3", True),
        ("rover_search", ["method.population=8"], "evolved", "td3", False),
        ("rover_2uav", ["method.selector.novelty=0"], "ppo", "td3", True),
        ("rover_2uav", ["method.skills.opaque=true"], "ppo", "dqn", True),
        ("rover_2uav", ["method.skills.opaque=true", "method.episodes=4"], "evolved", "td3", False),
        ("rover_2uav", ["method.skills.discovered=4"], "evolved", "dqn", False),
        ("foraging_hierarchical", [], "ppo", "dqn", True),
        ("foraging_hierarchical", ["method.selector=dqn"], "dqn", "dqn", False),
    ],
)
def test_defaults_follow_the_domain_and_are_stored(source, overrides, selector, learner, compares):
    config = configure(source, *overrides)
    chosen = config.method.selector
    assert (chosen.id, config.method.skills.learner, chosen.compares) == (
        selector,
        learner,
        compares,
    )
    assert (
        configure(config.as_tree(), "budget.frames=1e9").method.as_tree() == config.method.as_tree()
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("method.skills.learner=td3", "td3 needs bounded Box actions"),
        ("method.skills.actor_rate=0.1", "skills.actor_rate: has no use with .* dqn"),
        ("method.skills.bins=3", "no continuous actions"),
        ("method.skills={given: false, discovered: 0, main_task: false}", "no skills to learn"),
        ("method.skills.scripts={main_task: 'toys:matching'}", "two skills are called main_task"),
        ("method.skills.scripts={wait: 'toys:absent'}", "skills.scripts.wait"),
        ("method.selector={id: dqn, compares: true}", "needs evolved or ppo"),
    ],
)
def test_keys_that_cannot_work_are_refused(override, message):
    with pytest.raises(mahrl.InputError, match=message):
        configure("foraging_hierarchical", override)


@pytest.mark.parametrize("actions", ["box", "multi"])
def test_it_finds_the_best_action_in_any_space_with_no_skill_rewards(actions):
    run = mahrl.train(
        on("toys:Match", 6000, actions=actions),
        [*TINY, "method.skills.root_updates=10"],
        quiet=True,
    )
    assert run.summary["test"]["return"] == 0


def test_workers_and_breaks_change_nothing_on_the_most_awkward_domain():
    crowd = on("toys:Crowd", 10**5, actions=["box", "multi", "discrete"], skills=True)
    keys = [*TINY, "method.skills.discovered=4", "method.network=gru", "budget.generations=18"]
    whole = mahrl.train(crowd, keys, quiet=True)
    assert mahrl.load(whole.path, at="last").parameters["discovered"].any()
    broken = mahrl.train(crowd, [*keys, "workers=2", "budget.generations=9"], quiet=True)
    resumed = mahrl.resume(broken.path, ["budget.generations=18"], quiet=True)
    assert outcome(resumed)[0]["digest"] == outcome(whole)[0]["digest"]

    frozen = [f"method.skills.source={whole.path}", "method.skills.freeze_after=0"]
    heir = mahrl.train(crowd, [*keys, *frozen, "seed=2", "budget.generations=2"], quiet=True)
    ours, theirs = (mahrl.load(each.path, at="last").parameters for each in (heir, whole))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ("skills", "discovered"))


def test_a_scripted_skill_is_an_option_like_any_other():
    keys = [*TINY, "method.skills={root_updates: 0, scripts: {match: 'toys:matching'}}"]
    run = mahrl.train(on("toys:Match", actions="discrete"), keys, quiet=True)
    assert run.summary["test"]["return"] == 0
    assert mahrl.evaluate(run.path, without="match")["return"] < 0
    with pytest.raises(mahrl.RunError, match=r"(?s)toys:out_of_range, agent agent_0.*not allowed"):
        generation(
            on("toys:Match", actions="discrete"), "method.skills.scripts={x: 'toys:out_of_range'}"
        )


def test_the_target_of_q_worked_out_on_paper():
    """Q is 1 + (0, 2, 5). The last action is masked next, and the one taken is 3 short."""
    keys = ["method.skills={hidden: [], discovered: 0, action_gap: 0.5}"]
    heads = generation(on("toys:Match", actions="discrete"), *keys)[0]["skills"].algorithm
    heads.target_model.weights[:] = torch.tensor([*[0] * 8, 1, 0, 2, 5])
    seen, free, masked = torch.zeros(1, 1, 2), torch.zeros(1, 1, 3), torch.tensor([[[0, 0, -1e9]]])
    outcomes = torch.full((1, 1, 1), 10.0), torch.full((1, 1, 1), 0.5)
    batch = Batch(seen, torch.tensor([[[0, 2]]]), *outcomes, seen, free, masked)
    assert heads.target(batch).item() == 10 + 0.5 * 3 - 0.5 * 3


def walk(rng, observe):
    """Episodes of 50 random moves among two landmarks. A flag rises late in a few of them."""
    moves = rng.uniform(-1, 1, (80, 50, 2))
    places = rng.uniform(0, 20, (80, 1, 2)) + np.pad(moves.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])
    marks, times = rng.uniform(0, 20, (2, 80, 1, 2)) + 0 * places, np.indices((80, 51, 1))[1]
    flag = times > rng.integers(10, 400, (80, 1, 1))
    seen = np.concatenate([*observe(places, *marks), flag, times], axis=2, dtype=np.float32)
    return (each.reshape(4000, -1) for each in (seen[:, :-1], moves, seen[:, 1:]))


@pytest.mark.parametrize(
    ("observe", "expected"),
    [
        (lambda at, a, b: [a - at, b - at], ["bring [0, 1] to 0", "bring [2, 3] to 0"]),
        (lambda at, a, b: [at, b], ["bring [0, 1] to 0", "bring [0, 1] to [2, 3]"]),
    ],
)
def test_discovery_finds_landmarks_events_and_directions_among_noise(observe, expected):
    rng, aims = np.random.default_rng(0), np.zeros((16, 5), int)
    before, moves, after = walk(rng, observe)
    before, after = (np.hstack([each, rng.random((4000, 300), "f")]) for each in (before, after))
    discover(aims, before, moves, after)
    found = [each for each in descriptions(aims) if each != "none yet"]
    assert found[: 1 + len(expected)] == ["raise [4]", *expected]
    assert [each[:5] for each in found[1 + len(expected) :]] == ["raise"] * 2 + ["lower"] * 2


def test_novelty_pays_for_rare_events_alone_in_any_units():
    before, _, after = walk(np.random.default_rng(0), lambda at, a, b: [a - at, b - at])
    changes = (after - before)[None]
    bonuses = [Novelty(1, 6)(changes * np.float32(unit), np.array([4000]))[0] for unit in (1, 1e-4)]
    np.testing.assert_allclose(*bonuses, atol=1e-3)
    events = changes[0, :, 4] > 0
    assert not bonuses[0][~events].any()
    assert bonuses[0][events] == pytest.approx(min(np.log(1 / events.mean() / 16), 3), abs=0.05)


def test_a_pointer_adds_weighted_features_to_its_scores():
    """The scores are (1, 2), and the one feature's weight is 3 + 0.5."""
    network, weights = Pointer(Dense((1, 3)), 1, 2, (0.5,)), np.float32([[0, 0, 0, 1, 2, 3]])
    inputs = np.float32([[9, 2, -2]])
    assert cross(network, weights, inputs).ravel().tolist() == [8, -5]
    assert network([lambda _: weights[:, 3:]], inputs, None, np)[0].tolist() == [[8, -5]]


def test_ppo_sums_the_rewards_of_a_held_choice_and_leaves_out_practice(monkeypatch):
    keys = ["method.selector={hold: 3, envs: 40, steps: 7, novelty: 0}"]
    parts, result = generation(on("toys:Constant", actions="discrete"), *keys)
    ppo, seen = parts["ppo"], []
    monkeypatch.setattr(ppo, "scaled", lambda streams: streams["rewards"])
    monkeypatch.setattr(ppo, "learn", lambda view, rewards, _: seen.extend([view.streams, rewards]))
    ppo.tell(result)
    streams, rewards = seen
    assert (rewards[0].T == [3, 2, 2]).all()  # the episode ends at 5, and the segment at 7
    assert (streams["truncated"][0].T == [False, True, False]).all()
    practising = result.transitions["practising"].reshape(40, 7)[:, [0, 3, 5]]
    assert 0.4 < practising.mean() < 0.8
    assert ((practising == 0) == streams["acted"][0].T).all()


@pytest.mark.parametrize("unison", [0, 1])
def test_agents_in_unison_choose_alike(unison):
    keys = f"method.selector={{id: ppo, unison: {unison}, roles: 0, compares: false}}"
    options = generation("rover_2uav", keys, "domain.radius=0")[1].transitions["option"]
    assert (options[:, 0] == options[:, 1]).mean() == pytest.approx(unison or 0.1, abs=0.06)


def test_a_team_with_roles_plays_with_more_agents_and_says_what_it_discovered():
    keys = ["method.selector={compares: true, roles: 2}", "method.skills.discovered=4"]
    run = mahrl.train(
        SMALL, [*keys, "budget.generations=2", "method.population_per=type"], quiet=True
    )
    assert mahrl.evaluate(run.path, ["domain.agents.uav.count=5"])["return"] > 0
    mahrl.render(run.path, out="team.svg", without=["go_to_A", "go_away_from_A", "main_task"])
    team = mahrl.load(run.path, at="last")
    labels = team.method.policy(team.spec).option_labels(team.parameters)
    assert labels[4].startswith("discovered_0: ")
    assert "none yet" not in labels[4]


def test_a_world_that_draws_itself_gets_the_skills_written_under_it():
    heights = []
    for keys in (["method.id=random", "workers=0"], TINY):
        run = mahrl.train(on("foraging"), ["budget.generations=1", *keys], quiet=True)
        mahrl.render(run.path, out="team.png")
        heights.append(Image.open("team.png").height)
    assert heights[1] > heights[0]
