"""`eval` in changed worlds, `render` and `export`."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import ROOT, command, train_small
from test_methods import BOXES, MIXED, NORMALISED, train

import mahrl
from mahrl.core.observations import ObservationBatch
from mahrl.core.seeds import episode_seeds

pytestmark = pytest.mark.usefixtures("_workers_in_process")


def traced(run, *overrides, **changes):
    scores = mahrl.evaluate(run.path, overrides, episodes=3, trace="t.csv", **changes)
    with Path("t.csv").open(newline="") as file:
        return scores, list(csv.DictReader(file))


def column(rows, name, agent):
    return [row[name] for row in rows if row["agent"] == agent]


def test_a_trace_is_the_episode_that_a_user_would_play(small_run):
    scores, rows = traced(small_run)
    assert sum(float(row["reward"]) for row in rows) / 6 == pytest.approx(scores["return"])
    team = mahrl.load(small_run.path)
    env = mahrl.make("rover", size=8, steps=12, pois={"A": {"count": 2, "coupling": {"uav": 1}}})
    observations, _ = env.reset(seed=episode_seeds(1, "test", 0, 1).item())
    for row in [row for row in rows if (row["episode"], row["agent"]) == ("0", "uav_1")]:
        before, actions = env.state()[2:4], team.act(observations)
        observations = env.step(actions)[0]
        found = [float(row[k]) for k in ("x", "y", "next_x", "next_y", "action_0", "action_1")]
        assert found == [*before, *env.state()[2:4], *actions["uav_1"]]
    assert not env.agents


def test_knocked_out_skills_are_never_chosen_and_agents_never_move(small_run):
    used = {row["skill"] for row in traced(small_run)[1]}
    rows = traced(small_run, without=[*used, "uav_0"])[1]
    assert not used & {row["skill"] for row in rows}
    moves = [row for row in rows if (row["x"], row["y"]) != (row["next_x"], row["next_y"])]
    assert {row["agent"] for row in moves} == {"uav_1"}
    with pytest.raises(mahrl.InputError, match="without: unknown name 'go_to_a'; did you mean"):
        traced(small_run, without=["go_to_a"])


def first_action(rows, agent):
    return column(rows, "action_0", agent)[0], column(rows, "action_1", agent)[0]


def test_further_agents_take_after_trained_ones_in_turn():
    run = train_small("method.id=ccea", NORMALISED[0], "budget.generations=2")
    together = {"agents": {f"uav_{i}": [4, 4] for i in range(5)}}
    rows = traced(run, "domain.agents.uav.count=5", f"domain.layout={together}")[1]
    actions = [first_action(rows, f"uav_{i}") for i in range(5)]
    assert actions[0] == actions[2] == actions[4] != actions[1] == actions[3]


def test_teammates_may_come_from_a_run_of_another_method(small_run):
    other = train_small("method.id=mappo", "method.steps=4", "budget.generations=1")
    ours, theirs = traced(small_run)[1], traced(other)[1]
    mixed = traced(small_run, "workers=1", teammates={"uav_1": other.path})[1]
    assert first_action(mixed, "uav_0") == first_action(ours, "uav_0")
    assert (
        first_action(mixed, "uav_1") == first_action(theirs, "uav_1") != first_action(ours, "uav_1")
    )
    with pytest.raises(mahrl.InputError, match="could not act in this world: its agent types"):
        traced(small_run, teammates={"uav": train("Match", "random", 100).path})


def test_the_rover_is_drawn_with_a_frame_a_step_and_a_legend(small_run):
    rows = [row for row in traced(small_run)[1] if row["episode"] == "1"]
    assert command("render", str(small_run.path), "--episode", "1", "-o", "e.GIF")[0] == 0
    with Image.open("e.GIF") as gif:
        assert gif.n_frames == int(rows[-1]["step"]) + 1
    mahrl.render(small_run.path, out="e.svg", episode=1)
    labels = {"A", "uav", "start", *(row["skill"] for row in rows)}
    assert all(f"<!-- {label} -->" in Path("e.svg").read_text() for label in labels)


def test_another_domain_draws_itself():
    Path("lamp.py").write_text(
        "import numpy as np, toys\n"
        "class Lamp(toys.Constant):\n"
        "    def __init__(self, render_mode=None): super().__init__()\n"
        "    def render(self): return np.full((4, 6, 3), 40 * self.time, np.uint8)\n"
    )
    mahrl.render(train("Constant", "random", 100).path, ["domain.id=lamp.py:Lamp"], "e.png")
    with Image.open("e.png") as image:
        assert (image.size, image.getpixel((0, 0))) == ((6, 4), (200, 200, 200))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("e.mp4", "should be a file ending in .gif or"),
        ("no/e.gif", "there is no folder no"),
        ("e.svg", "is made of pixels"),
        ("e.gif", "could not be drawn with render_mode=rgb_array"),
    ],
)
def test_a_picture_that_cannot_be_made_is_refused(out, message):
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.render(train("Constant", "random", 100).path, out=out)
    assert not list(Path().glob("e.*"))


BY_PPO = ["method.selector={id: ppo, envs: 12, steps: 60}", "play=greedy"]


def assert_onnx_acts_alike(run, env):
    mahrl.export(run.path, "team.onnx", at="last")
    session, team = onnxruntime.InferenceSession("team.onnx"), mahrl.load(run.path, "last")
    agents, spec = json.loads(session.get_modelmeta().custom_metadata_map["agents"]), team.spec
    shapes = {each.name: (1, *each.shape[1:]) for each in session.get_inputs()}
    for seed in range(4):
        (observations, infos), observed = env.reset(seed=seed), ObservationBatch(spec)
        team.reset(), observed.allocate(1)
        memory, previous = np.zeros(shapes.get("memory", 0), "f"), np.full((1, len(agents)), -1)
        while env.agents:
            present = np.isin(agents, env.agents)
            for agent in env.agents:
                observed.show(0, agents.index(agent), observations[agent], infos[agent])
            known = {
                "observations": np.float32(observed.observations),
                "action_mask": observed.action_mask,
            }
            known |= {"skill_mask": observed.skill_mask >= 0, "step": observed.times}
            known |= {"memory": memory, "previous_options": previous}
            names = [each.name for each in session.get_outputs()]
            given = dict(zip(names, session.run(None, {k: known[k] for k in shapes}), strict=True))
            actions = team.act({agent: observations[agent] for agent in env.agents}, infos)
            for agent, action in actions.items():
                i = agents.index(agent)
                row = given["actions"][
                    0, i, 0 if spec.action_spaces[i].kind == "Box" else spec.continuous :
                ]
                np.testing.assert_allclose(row[: np.size(action)], np.ravel(action), atol=2e-5)
            if "next_memory" in given:
                memory = np.where(present[:, None], given["next_memory"], memory)
            previous = np.where(present, given.get("options", -1), -1)
            observations, _, _, _, infos = env.step(actions)
            observed.times += 1


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["method.selector={id: both, hold: 3, pooled: false}", "method.skills.focused=false"],
        [
            "method.network={id: lstm, units: 3}",
            "method.selector.hold=2",
            "method.skills.shared_by=type",
        ],
        ["method.selector={compares: true, roles: 2, hold: 2}"],
        ["method.skills.learner=dqn", "play=greedy"],
        ["method.id=ccea", "method.network.layer_norm=true", "method.time_feature=true"],
        ["method.id=ccea", f"method.network={ROOT}/examples/own_parts.py:Residual"],
    ],
    ids=str,
)
def test_an_exported_rover_team_gives_the_same_actions(overrides):
    trucks = {"uav": {"count": 2}, "truck": {"count": 1, "poi_range": 2, "agent_range": 1}}
    run = train_small(*overrides, f"domain.agents={trucks}", "budget.generations=2")
    pois = {"A": {"count": 2, "coupling": {"uav": 1}}}
    assert_onnx_acts_alike(run, mahrl.make("rover", size=8, steps=12, agents=trucks, pois=pois))


@pytest.mark.parametrize(
    ("method", "overrides", "keys"),
    [
        ("ppo", [*NORMALISED, "method.network={id: gru, units: 4}"], MIXED),
        ("a2c", [], {"actions": ["unbounded", "multi", "bits"]}),
        ("dqn", [], {}),
        ("sac", [], BOXES),
        (
            "a2c",
            ["method.network=gru", "method.agents.big.bounds.actions=[[3, -3], [4, -2]]"],
            MIXED,
        ),
        ("dqn", ["method.agents.scout_1.hidden=[]"], {}),
        ("td3", ["method.connected={hold: 3, pretraining: 2}", "method.agents.big.noise=0"], BOXES),
        ("hierarchical", [], BOXES | {"skills": True}),
        ("hierarchical", [*BY_PPO, "method.network=gru", "method.skills.discovered=3"], MIXED),
    ],
)
def test_an_exported_team_keeps_to_spaces_and_masks(method, overrides, keys):
    run = train("Crowd", method, 5000, "budget.generations=3", *overrides, **keys)
    assert_onnx_acts_alike(run, mahrl.make("toys:Crowd", **keys))


def test_a_team_that_acts_by_other_code_is_not_exported():
    selector = f"method.selector={ROOT}/examples/memory_selector.py:Remembering"
    with pytest.raises(mahrl.InputError, match="only networks can be exported"):
        mahrl.export(train_small(selector, "budget.generations=1").path, "team.onnx")
