"""Users' own selectors, networks, variation, formation, credit and methods."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, SMALL, command, configure, outcome, train_small

import mahrl
from mahrl.system import files

OWN, MEMORY = ROOT / "examples/own_parts.py", ROOT / "examples/memory_selector.py"
BROKEN = """
import numpy as np
from mahrl.methods.selectors import Both, Evolved, Selector
from mahrl.networks.dense import Dense
from mahrl.networks.settings import Architecture
from mahrl.populations.credit import Credit
from mahrl.populations.formation import Formation
from mahrl.populations.variation import Variation

class Unfinished(Formation): pass
class Forgetful(Formation):
    def form(self, roster, rng): return np.zeros((roster.members, roster.populations), int)
class Stray(Formation):
    def form(self, roster, rng): return np.full((roster.members, roster.populations), 99)
class Flat(Credit):
    def assign(self, result): return result.returns
class Poison(Variation):
    def vary(self, genomes, network, context): genomes[:] = np.nan
class Narrow(Evolved):
    def scores(self, view): return view.network(view.inputs[..., :1])
class Headless(Architecture):
    def build(self, inputs, hidden, outputs): return Dense((inputs, *hidden))
class Absent(Architecture):
    def build(self, inputs, hidden, outputs): pass
class Misspelt(Credit):
    def asign(self, result): pass
class Returning(Variation):
    def vary(self, genomes, network, context): return genomes + 1
class Recalling(Both):
    def memory_size(self, inputs, options): return 1
class Silent(Selector):
    def scores(self, view): pass
class Twice(Evolved):
    def scores(self, view):
        first = view.network(view.inputs)
        view.network(0 * view.inputs)
        return first
class Short(Selector):
    def scores(self, view): return np.zeros(3)
"""


@pytest.mark.parametrize(
    "overrides",
    [
        [
            f"method.selector={{id: '{MEMORY}:Remembering', decay: 0.5}}",
            "method.selection.anchors=1",
        ],
        [
            *(f"method.network={OWN}:Residual", f"method.variation={OWN}:Gaussian"),
            *(f"method.formation={OWN}:Neighbours", f"method.credit.id={OWN}:Blend"),
        ],
        [f"method.id={ROOT}/examples/hill_climbing.py:HillClimbing", "method.tries=5"],
        ["method.id=mappo", f"method.network={OWN}:Residual", "method.steps=8"],
    ],
    ids=["selector", "four", "method", "network"],
)
def test_plugins_give_one_result_across_workers_and_resumes(overrides):
    broken = train_small(*overrides, "workers=2", "budget.generations=3")
    mahrl.resume(broken.path, ["budget.generations=8", "workers=0"], quiet=True)
    assert outcome(broken) == outcome(train_small(*overrides))
    assert mahrl.evaluate(broken.path) == broken.summary["test"]
    assert str(ROOT) not in broken.config_file.read_text()


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        (ROOT / "examples/own_parts.yaml", []),
        (ROOT / "examples/memory_selector.yaml", []),
        (
            "rover_loose_ccea",
            [f"method.id={ROOT}/examples/hill_climbing.py:HillClimbing", "method.hidden=[]"],
        ),
        ("rover_loose_matd3", [f"method.network={OWN}:Residual"]),
        (
            "rover_2uav",
            [f"method.selector={OWN}:Ranked", "method.selector.order=[go_to_A, go_to_B]"],
        ),
    ],
    ids=["four", "memory", "method", "network", "rule"],
)
def test_the_examples_learn(config, overrides):
    run = mahrl.train(config, ["workers=0", "budget.score=0.9", *overrides], quiet=True)
    assert run.summary["test"]["return"] > 0.85


def test_a_selectors_memory_follows_the_episode_and_clears_at_a_reset():
    run = train_small(f"method.selector={MEMORY}:Remembering", "budget.generations=1")
    team, seen = mahrl.load(run.path), {"uav_0": np.full(8, 0.5, np.float32)}
    for _ in range(2):
        team.reset()
        team.act(seen), team.act(seen)
        assert team._policy.memory[0, 0, 0] == pytest.approx(0.2 * 0.5 * (1 + 0.8))


def test_a_moved_run_loads_its_own_copy_and_only_on_trust_for_another_user(monkeypatch):
    shutil.copy(MEMORY, "mine.py")
    train_small("method.selector=mine.py:Remembering", "budget.generations=1", out="a")
    Path("mine.py").unlink()
    Path("a").rename("b")
    assert mahrl.load("b").method.selector.decay == 0.8

    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("someone_else").absolute()))
    for use in (mahrl.load, mahrl.evaluate, mahrl.resume):
        with pytest.raises(mahrl.InputError, match=r"mine.py.*--trust"):
            use("b")
    assert mahrl.load("b", trust=True).frames > 0
    assert len(mahrl.Run("b").populations["uav_0"]) == 12


def test_a_second_call_of_the_network_spoils_no_earlier_result(small_run):
    Path("broken.py").write_text(BROKEN)
    assert outcome(train_small("method.selector=broken.py:Twice")) == outcome(small_run)


def test_a_teams_file_cannot_name_code_even_in_a_run_of_ones_own():
    run = train_small(f"method.variation={OWN}:Gaussian", "budget.generations=1")
    Path("planted.py").write_text("raise SystemExit")
    state = files.read_state(run.kept_team_file, "team")
    state["method"] |= {"variation": "ssne", "selector": "planted.py:Selector"}
    files.write_state(run.kept_team_file, "team", state)
    assert mahrl.load(run.path).method.selector.id == "evolved"


def test_a_part_may_be_an_entry_point(monkeypatch):
    Path("kit-1.0.dist-info").mkdir()
    Path("kit-1.0.dist-info/METADATA").write_text("Name: kit\nVersion: 1.0\n")
    Path("kit-1.0.dist-info/entry_points.txt").write_text("[mahrl.credits]\nblend = kit:Blend\n")
    shutil.copy(OWN, "kit.py")
    monkeypatch.syspath_prepend(Path.cwd())
    run = train_small("method.credit={id: blend, own: 0.1}", "budget.generations=1")
    assert mahrl.load(run.path).method.credit.own == 0.1
    assert "Installed: kit:Blend" in command("list")[1]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"credit={{id: '{OWN}:Blend', onw: 1}}", "credit.onw: unknown key; did you mean"),
        (f"credit={{id: '{OWN}:Blend', own: 2}}", "credit.own: should be less than or equal to 1"),
        (f"credit={OWN}:Gaussian", "should be a subclass of mahrl.populations.credit.Credit"),
        (f"id={OWN}:Blend", "should be a subclass of mahrl.methods.base.Method"),
        (f"selector={OWN}:Ranked", "selector.order: is required"),
        ("formation=broken.py:Unfinished", "must define form"),
        ("credit=broken.py:Misspelt", "must define assign"),
        ("network=broken.py:Headless", "method.network: its last part has 8 outputs"),
        ("network=broken.py:Absent", "method.network: build gave a NoneType"),
        ("selector=broken.py:Recalling", "DQN learns from view.inputs alone"),
        ("network=absent.py:Net", "network.id: there is no file"),
    ],
)
def test_a_plugins_keys_and_class_are_checked(override, message):
    Path("broken.py").write_text(BROKEN)
    with pytest.raises(mahrl.InputError, match=message):
        configure(SMALL, f"method.{override}")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("formation=broken.py:Forgetful", "Forgetful gave no team to member 1 of population uav"),
        ("formation=broken.py:Stray", "Stray gave a number outside 0 to"),
        ("credit=broken.py:Flat", r"Flat should give finite numbers of shape \(\d+, 3\)"),
        ("variation=broken.py:Poison", "Poison gave a non-finite weight"),
        ("selector=broken.py:Narrow", r"takes inputs of shape \(\d+, 3, 3\), not \(\d+, 3, 1\)"),
        ("variation=broken.py:Returning", "Returning should change its genomes in place"),
        ("selector=broken.py:Silent", "selector gave a NoneType"),
        ("selector=broken.py:Short", r"selector gave a ndarray of shape \(3,\)"),
    ],
)
def test_a_plugin_that_breaks_its_contract_is_named(override, message):
    Path("broken.py").write_text(BROKEN)
    with pytest.raises(mahrl.RunError, match=message):
        mahrl.train(
            "rover_loose_ccea", ["workers=0", "method.id=hierarchical", f"method.{override}"]
        )
