import codecs
from pathlib import Path

import pytest
from support import configure

import mahrl
from mahrl.config import yaml_text
from mahrl.config.merge import Merged
from mahrl.config.resolve import test_world as world_for_tests
from mahrl.config.sources import override_layer, read_layers, shipped

CLEAN = """\
domain:
  id: rover
  reward: fraction
method:
  id: hierarchical
  favour_spent: true
  skills:
    actor_rate: 0.0001
budget:
  frames: 1000000
"""


def write(text, name="config.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_config_survives_being_written_and_read(name):
    config = configure(name)
    assert configure(write(yaml_text.dump(config.as_tree()))).as_tree() == config.as_tree()


@pytest.mark.parametrize(
    "text",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.0001", "1e-4").replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000").replace("0.0001", "'0.0001'"),
        CLEAN.upper(),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("budget:\n  frames", "budget.frames"),
        "---\n# a note\n" + CLEAN + "test:\n\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    assert configure(write(text, "messy.yaml")) == configure(write(CLEAN))


def test_layers_apply_in_order_and_extends_is_relative_to_its_file():
    write("extends: rover_2uav\nseed: 2\nmethod: {hidden: [5, 5], episodes: 3}", "lab/base.yaml")
    write("extends: base.yaml\nseed: 3\nmethod: {hidden: [7]}", "lab/top.yaml")
    config = configure("lab/top.yaml", "seed=4", "seed=5")
    assert (config.seed, config.method.hidden, config.method.episodes) == (5, (7,), 3)
    assert config.budget.frames == 10**6


def test_types_given_whole_replace_but_a_dotted_key_changes_one_value():
    agents = configure(write(CLEAN), "domain.agents.truck.count=4").domain.agents
    assert (agents["uav"].count, agents["truck"].count, agents["truck"].poi_range) == (2, 4, 3)
    whole = "domain.agents={truck: {count: 1}, uav: {count: 3}}"
    config = configure("rover_2uav", whole, "domain.agents.UAV.speed=2")
    assert config.spec.agents == ("truck_0", "uav_0", "uav_1", "uav_2")
    assert (config.domain.agents["truck"].poi_range, config.domain.agents["uav"].speed) == (None, 2)
    pois = {"C": {"count": 1, "coupling": {"uav": 1}}}
    assert list(configure({"extends": "rover_2uav", "domain": {"pois": pois}}).domain.pois) == ["C"]


def test_a_changed_id_drops_inherited_keys_and_says_which(caplog):
    config = configure(write(CLEAN + "method.population: 7"), "method.evals=2", "method.id=ccea")
    assert (config.method.population, config.method.evals) == (7, 2)
    assert caplog.messages == [
        "method.id is now ccea, which drops method.favour_spent, method.skills"
    ]
    assert configure("rover_2uav", "method.episodes=3", "method.id=random").method.episodes == 3
    assert configure(write(CLEAN + "method.episodes: 3"), "method.id=random").method.episodes == 100


ROVERS = """
from mahrl.domains.rover.settings import RoverSettings
from mahrl.schema import changed, key

class Windy(RoverSettings):
    wind: float = 0

class Wide(RoverSettings):
    size: float = changed(RoverSettings, "size", 99)
    action_noise: float = key(0, "The chance that an action is lost.")
"""


def test_a_subclass_keeps_its_parents_world_and_so_do_the_parent_and_a_sibling(caplog):
    write(ROVERS, "rovers.py")
    noisy = {"extends": "rover_chain4", "test.domain.sensor.noise": 0.1}
    windy = configure(noisy, "domain.id=rovers.py:Windy", "domain.wind=2")
    assert (list(windy.domain.pois), windy.domain.steps) == (["A", "B", "C", "D"], 70)
    assert world_for_tests(windy).sensor.noise == 0.1
    assert world_for_tests(configure(noisy, "test.domain.id=rovers.py:Windy")).steps == 70
    assert not caplog.messages

    stored = windy.as_tree()
    assert configure(stored, "domain.id=rover").domain == configure(noisy).domain
    stored["domain"]["action_noise"], stored["test"]["domain"]["wind"] = 0.5, 3
    wide = configure(stored, "domain.id=rovers.py:Wide")
    assert (wide.domain.steps, wide.domain.size, wide.domain.action_noise) == (70, 99, 0)
    assert wide.test.domain == {"sensor.noise": 0.1}
    assert "domain.action_noise, domain.wind, test.domain.wind" in caplog.messages[-1]


def test_a_method_or_a_part_keeps_its_keys_only_within_its_family():
    keys = {"id": "ppo", "rate": 0.002, "network": {"id": "gru", "units": 5}}
    base = {"extends": "rover_2uav", "method": keys}
    lstm = {"id": "lstm", "units": 5}
    kept = configure(base, "method.id=mappo", "method.network=lstm").method
    assert kept == configure(base | {"method": keys | {"id": "mappo", "network": lstm}}).method
    assert configure(base, "method.id=acktr") == configure("rover_2uav", "method.id=acktr")


ENVS = """
import gymnasium

class Maze(gymnasium.Env, gymnasium.utils.EzPickle):
    def __init__(self, size=1, walls=1): ...

class Dark(Maze):
    def __init__(self, lamps=1, **others): ...

class Open(Maze):
    def __init__(self, size=1, lamps=1): ...

class Chess(gymnasium.Env, gymnasium.utils.EzPickle):
    def __init__(self, size=8): ...
"""


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        ("mazes.py:Maze", {"size", "walls", "max_episode_steps"}),
        ("mazes.py:Open", {"size", "max_episode_steps"}),
        ("mazes.py:Chess", set()),
        ("more.py:Darker", {"size", "walls", "lamps", "max_episode_steps"}),
    ],
)
def test_an_outside_env_keeps_the_keys_of_the_constructor_that_it_shares(new, kept):
    write(ENVS, "mazes.py")
    write("from mazes import Dark\nclass Darker(Dark): ...", "more.py")
    keys = {"id": "mazes.py:Dark", "size": 5, "walls": 2, "lamps": 3, "max_episode_steps": 9}
    layers = [
        *read_layers({"domain": keys, "method.id": "ppo"}),
        override_layer(f"domain.id={new}"),
    ]
    assert Merged(layers).tree["domain"].keys() - {"id"} == kept


def test_the_test_world_is_laid_over_the_final_training_world():
    file = write(CLEAN + "test: {domain: {sensor: {noise: 0.1}}}")
    changes = ["test.domain.agents.uav.speed=2", "test.domain={sensor: {falloff: 2}}"]
    config = configure(file, *changes, "domain.agents.uav.count=3")
    world = world_for_tests(config)
    assert (world.agents["uav"].count, world.agents["uav"].speed) == (3, 2)
    assert (world.sensor.noise, world.sensor.falloff, config.domain.sensor.noise) == (0.1, 2, 0)


def test_null_removes_a_budget():
    budget = configure("rover_2uav", "budget.frames=null", "budget.seconds=5").budget
    assert (budget.frames, budget.seconds) == (None, 5)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("method.populaton=3", "method.populaton: unknown key; did you mean 'method.population'"),
        ("population=3", "population: unknown key; did you mean 'method.population'"),
        ("total_timesteps=3", "total_timesteps: unknown key; mahrl calls it 'budget.frames'"),
        ("method.Batch_Size=3", "mahrl calls it 'method.skills.batch'"),
        ("method={id: ppo, lr: 3}", "method.lr: unknown key; mahrl calls it 'method.rate'"),
        ("method={id: ppo, n_steps: 3}", "mahrl calls it 'method.steps'"),
        ("method={id: sac, ent_coef: 3}", "mahrl calls it 'method.temperature'"),
        ("method={id: td3, learning_rate: 3}", "it 'method.actor_rate' or 'method.critic_rate'"),
        ("domain.sensor.sector=3", "did you mean 'domain.sensor.sectors'"),
        ("domain.agents.uav.cuont=3", "did you mean 'domain.agents.uav.count'"),
        ("domain.agents.uva.count=3", "did you mean 'uav'"),
        ("method.id=hierarchial", "method.id: unknown method .* did you mean 'hierarchical'"),
        ("method=ccea", "did you mean method.id=ccea"),
        ("domain.reward=fractoin", "domain.reward: .* did you mean 'fraction'"),
        ("method.population=many", "method.population: should be a whole number, not 'many'"),
        ("method.population=2.5", "method.population: should be a whole number"),
        ("method.population=true", "method.population: should be a number"),
        ("method.hidden=64", "method.hidden: should be a list"),
        ("method.hidden=[64,0]", "method.hidden.1: should be greater than or equal to 1"),
        ("method.skills.tau=.nan", "method.skills.tau: should be"),
        ("method.selection.elites=1", "leave no offspring"),
        ("seed.value=1", "seed has no keys"),
        ("seed", "should be key=value"),
        ("seed=[1", "override seed: line 1"),
        ("workers=-1", "workers: should be auto or a whole number"),
        ("domain.size=[1,2,3]", r"domain.size: should be a positive number or \[width, height\]"),
        ("domain.agents.uav.count=1", "needs 2 agents of type 'uav', but the team has 1"),
        ("domain.agents.uav.count=1e9", "domain.agents.uav.count: .* limit"),
        ("test.domain.stepz=1", "test.domain.stepz: unknown key; did you mean 'domain.steps'"),
        ("test.domain.sensor.sectors=8", "test.domain: the team could not act"),
        ("budget.frames=1000", "budget.frames: 1,000 is below one round"),
        ("budget.frames=null", "budget: set one of"),
        ("method.population=1e9", "method.population.* GiB"),
        ("method.hidden=[1e6,1e6]", "method.hidden.* GiB"),
        ("method.skills.buffer=1e13", "method.skills.buffer.* GiB"),
        ("method.episodes=1e13", "method.episodes.* GiB"),
        ("domain.steps=1e13", "domain.steps.* GiB"),
        ("test.episodes=1e14", "test.episodes.* GiB"),
        ("workers=1e6", "workers.* GiB"),
        ("init_from=nowhere", "init_from: .*nowhere is not a run's folder"),
    ],
)
def test_a_bad_override_is_refused_before_any_folder_is_made(override, message):
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.train("rover_2uav", [override])
    assert not list(Path().iterdir())


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "seed: 1\nseed: 2", 'line 12: duplicate key "seed"'),
        (CLEAN + "seed: 1\nSeed: 2", "seed: duplicate key"),
        (CLEAN + "budget.frames: 5", "budget.frames: duplicate key"),
        (CLEAN + "sede: 1", "sede: unknown key; did you mean 'seed'"),
        (CLEAN.replace("domain:", "domian:"), "domian: unknown key; did you mean 'domain'"),
        (CLEAN.replace("  id: rover\n", ""), "domain.id: is required; choose from rover"),
        ("domain: {id: rover}", "method.id: is required"),
        (CLEAN.replace("  id: rover", "\tid: rover"), "line 2: has a tab"),
        (CLEAN.encode() + b"# caf\xe9\n", "UTF-8"),
        ("", "should be a mapping"),
        ("extends: config.yaml", "extends: makes a cycle"),
        ("extends: rover2uav", "did you mean 'rover_2uav'"),
        ("seed: !!python/object/apply:os.getcwd []", "line 1"),
        ("a: " + "[" * 500, "nests deeper"),
        ("a: &a [*a]", "nests deeper"),
        (BOMB, "more than 200,000 values"),
        (BOMB.replace("[*", "{<<: [*").replace("]\n", "]}\n").replace("[x", "{x: [x"), "200,000"),
        ("a: [" + "1," * 200_001 + "]", "more than 200,000 values"),
        (f"a: &a {'x' * 9999}\nb: [{'*a,' * 999}]", "bytes of text"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_by_name(text, message):
    with pytest.raises(mahrl.InputError, match=rf"config\.yaml: .*{message}"):
        configure(write(text))


def test_an_error_names_the_file_that_set_the_key():
    write(CLEAN.replace("fraction", "half"), "base.yaml")
    with pytest.raises(mahrl.InputError, match=r"^base\.yaml: domain\.reward"):
        configure(write("extends: base.yaml\ndomain: {steps: 5}"))
