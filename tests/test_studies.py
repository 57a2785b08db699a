"""`mahrl ablate`."""

import codecs
import csv
import json
import signal
from pathlib import Path

import psutil
import pytest
from support import (
    ROOT,
    command,
    configure,
    outcome,
    start_command,
    train_small,
    wait_for,
    write_small,
)

import mahrl
from mahrl.config.sources import shipped
from mahrl.studies.ablation import survey
from mahrl.studies.design import read_design
from mahrl.system import machine

STUDY = {
    "base": "small.yaml",
    "seeds": 2,
    "variants": {"full": None, "flat": {"method.id": "ccea"}},
    "grid": {"domain.radius": [1, 2]},
    "worlds": {"blind": {"radius": 0}},
}


@pytest.fixture(autouse=True)
def _base(_work_in_a_scratch_folder):
    write_small()


def rows(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob("summary.json")}


def test_cells_are_ordinary_runs_and_a_study_grows_but_never_passes_off_a_changed_cell(small_run):
    study = mahrl.ablate(STUDY, "s", quiet=True)
    assert outcome(mahrl.Run("s/runs/full/domain.radius=2/seed_1")) == outcome(small_run)
    table = rows("s")
    header = "variant domain.radius seed status frames seconds return success length pois_completed"
    assert list(table[0])[:10] == header.split()
    assert [(row["variant"], row["domain.radius"], row["seed"]) for row in table[1:5]] == [
        *(("full", "2", "1"), ("flat", "1", "1"), ("flat", "2", "1"), ("full", "1", "2"))
    ]
    assert float(table[1]["return"]) == small_run.summary["test"]["return"] > 0
    assert {row["blind/return"] for row in study.results} == {0}

    before, grown = (
        stamps("s"),
        STUDY | {"seeds": [2, 7], "worlds": {"blind": {"radius": 9, "agents.uav.count": 3}}},
    )
    mahrl.ablate(grown, "s", ["workers=auto"], quiet=True)
    assert (len(stamps("s")), before.items() <= stamps("s").items()) == (12, True)
    assert {(row["seed"], row["blind/return"]) for row in rows("s")} == {("2", "1.0"), ("7", "1.0")}

    changed = STUDY | {"seeds": 1, "variants": {"full": {"method.gamma": 0.5}}}
    with pytest.raises(mahrl.InputError, match=r"seed_1 was run with another method.gamma"):
        mahrl.ablate(changed, "s")
    assert "changed: budget.generations" in next(survey(STUDY, "s", ["budget.generations=9"]))
    mahrl.ablate(changed, "s", redo_changed=True, quiet=True)
    assert outcome(mahrl.Run("s/superseded/1/runs/full/domain.radius=2/seed_1")) == outcome(
        small_run
    )
    assert mahrl.load("s/runs/full/domain.radius=2/seed_1").method.gamma == 0.5


def test_a_study_killed_and_interrupted_gives_the_unbroken_results():
    keys = {"budget.generations": 60, "checkpoint.generations": 10}
    Path("study.yaml").write_text(json.dumps({"base": "small.yaml", "set": keys, "seeds": 3}))
    for seed, stop in ((1, signal.SIGKILL), (3, signal.SIGINT)):
        process = start_command("ablate", "study.yaml", "--out", "s", "--jobs", "2")
        wait_for(Path(f"s/runs/base/seed_{seed}/checkpoint.previous.safetensors").exists)
        children = psutil.Process(process.pid).children()
        process.send_signal(stop)
        process.communicate(timeout=60)
        assert process.returncode == (130 if stop == signal.SIGINT else -9)
        wait_for(lambda gone=children: not any(map(_is_alive, gone)))
        assert mahrl.Study("s").results[seed - 1]["status"] == "interrupted"
    assert command("ablate", "study.yaml", "--out", "s")[0] == 0
    for seed in (1, 3):
        unbroken = train_small(f"seed={seed}", "budget.generations=60")
        assert outcome(mahrl.Run(f"s/runs/base/seed_{seed}")) == outcome(unbroken)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_failed_cells_stop_no_others_and_plugins_lie_beside_the_study():
    Path("lab").mkdir()
    Path("lab/env.py").write_bytes((ROOT / "tests/toys.py").read_bytes())
    base = {
        "workers": 0,
        "domain.id": "env.py:Pair",
        "method.id": "random",
        "budget.generations": 1,
    }
    Path("lab/base.yaml").write_text(json.dumps(base))
    grid = {"domain.fault": ["raise", "die", None]}
    Path("lab/study.yaml").write_text(json.dumps({"base": "base.yaml", "seeds": 1, "grid": grid}))
    status, out, err = command("ablate", "lab/study.yaml", "--out", "s")
    assert (status, [row["status"] for row in rows("s")]) == (1, ["failed", "failed", "finished"])
    assert "no such wheel" in out
    assert "2 of the cells failed" in err
    assert rows("s")[0]["return"] == ""

    Path("mended").touch()
    assert {row["status"] for row in mahrl.ablate("lab/study.yaml", "s").results} == {"finished"}
    with Path("lab/env.py").open("a") as file:
        file.write("# edited\n")
    with pytest.raises(mahrl.InputError, match=r"another .*env.py.*--accept-changes"):
        mahrl.ablate("lab/study.yaml", "s")


def test_shards_share_one_folder_and_may_count_from_one():
    Path("study.yaml").write_text(json.dumps({"base": "small.yaml", "seeds": 3}))
    shards = [
        start_command("ablate", "study.yaml", "--out", "s", "--shard", f"{i}/2") for i in (1, 2)
    ]
    assert [each.communicate(timeout=200)[0][:6] for each in shards] == ["1 of 3", "2 of 3"]
    assert [row["status"] for row in rows("s")] == ["finished"] * 3


def test_a_dry_run_lists_the_cells_and_writes_nothing():
    status, out, _ = command("ablate", "ablation_coupling", "--out", "s", "--dry-run")
    assert (status, len(out.splitlines()), Path("s").exists()) == (0, 30, False)
    assert out.startswith("full, domain.pois.A.coupling.uav=2, seed 1: pending")


@pytest.mark.parametrize("name", shipped("studies"))
def test_a_shipped_study_is_sound(name):
    assert {cell.seed for cell, _ in read_design(name, ()).cells} >= {1, 2, 3, 4, 5}


def test_the_foraging_study_has_the_shipped_configs_keys():
    cells = {cell.variant: config for cell, config in read_design("benchmark_foraging", ()).cells}
    for name, config in cells.items():
        assert config.method.as_tree() == configure(f"foraging_{name}").method.as_tree()


def test_a_study_as_people_save_it_gives_the_clean_cells():
    clean = "base: small.yaml\nseeds: 2\ngrid:\n  method.gamma: [0.5]\nvariants:\n  a: {}\n"
    messy = clean.replace("seeds: 2", "Seeds: '2'\nset:").replace("0.5", "5e-1").replace(" {}", "")
    Path("clean.yaml").write_text(clean)
    Path("messy.yaml").write_bytes(codecs.BOM_UTF8 + messy.replace("\n", "\r\n").encode())
    assert read_design("messy.yaml", ()).cells == read_design("clean.yaml", ()).cells


def test_names_stay_inside_the_folder_and_apart():
    names = ["..", "../x", "a/b", "a_b", "", "x" * 500, "x" * 501, "-rf"]
    design = read_design({"base": "small.yaml", "seeds": 1, "variants": dict.fromkeys(names)}, ())
    folders = {Path(cell.folder).resolve().parent for cell, _ in design.cells}
    assert (len(folders), {each.parent for each in folders}) == (8, {Path("runs").resolve()})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"varients": {}}, "varients: unknown key in a study; did you mean 'variants'"),
        ({"base": "smal.yaml"}, "base: 'smal.yaml' is neither a file nor a shipped config"),
        ({"seeds": 0}, "seeds: should be a number of seeds"),
        ({"seeds": [1, 1]}, "lists full, domain.radius=1, seed 1 twice"),
        ({"seeds": 10**12}, "more than the limit of 10,000"),
        ({"set": {"seed": 3}}, "set: seed: a study's seeds are set by"),
        ({"grid": {"domain.radius": 1}}, "grid.domain.radius: should be"),
        (
            {"grid": {"domain.radius": [1, -1]}},
            r"grid: domain.radius: .*\(in full, domain.radius=-1",
        ),
        ({"variants": {"a": {}, "b": {"method.popul": 1}}}, "variants.b: method.popul: unknown"),
        ({"worlds": {"w": {"sensor.sectors": 8}}}, "worlds.w: the team could not act"),
    ],
)
def test_every_cell_is_checked_before_any_runs(keys, message):
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.ablate(STUDY | keys, "s")
    assert not Path("s").exists()


def test_a_folder_with_other_results_is_left_alone():
    Path("results.csv").write_text("mine")
    with pytest.raises(mahrl.InputError, match="holds other results"):
        mahrl.ablate(STUDY, ".")
    assert Path("results.csv").read_text() == "mine"


def test_a_slurm_allocation_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.cores() == 1


def test_an_override_may_not_belie_the_grids_labels():
    with pytest.raises(mahrl.InputError, match=r"override domain\.radius: the grid sets it"):
        read_design({"base": "rover_2uav", "grid": {"domain.radius": [1, 2]}}, ["domain.radius=3"])


RATES = {"slow": {"method.rate": 1e-4}, "fast": {"method": {"Rate": {"start": 1e-2}}}}


@pytest.mark.parametrize(
    ("keys", "override", "message"),
    [
        ({"variants": RATES}, "method.rate=5e-4", "method.rate: the variant slow sets it"),
        ({"variants": RATES}, "Method={RATE: 5e-4}", "the variant slow sets it"),
        ({"variants": RATES}, "method.rate.start=5e-4", "the variant slow sets method.rate"),
        ({"grid": {"method.rate": [1, 2]}}, "method={rate: 3}", "the grid sets it"),
        (
            {"variants": {"a": {}, "b": {"method.clip": 0.1}}},
            "method.id=dqn",
            "override method.id: makes 'a' and 'b' one config",
        ),
        ({"variants": RATES, "grid": {"method.rate": [1]}}, "workers=0", "grid method.rate: makes"),
    ],
)
def test_nothing_may_erase_what_tells_conditions_apart(keys, override, message):
    with pytest.raises(mahrl.InputError, match=message):
        read_design({"base": "cartpole_ppo"} | keys, [override])


def test_an_override_beside_the_variants_keys_reaches_every_cell():
    design = read_design({"base": "cartpole_ppo", "variants": RATES}, ["method.clip=0.1"])
    assert {config.method.clip for _, config in design.cells} == {0.1}


def test_a_cell_extended_by_hand_is_left_out_and_no_run_spoils_a_studys_folder(small_run):
    design = {"base": "small.yaml", "set": {"method.id": "random"}, "seeds": 2}
    study = mahrl.ablate(design, "s", jobs=1, quiet=True)
    before = study.results
    mahrl.resume("s/runs/base/seed_2", ["budget.generations=9"], quiet=True)
    assert [(row["status"], row["return"]) for row in study.results] == [
        *(("finished", before[0]["return"]), ("changed", None))
    ]
    with pytest.raises(mahrl.InputError, match=r"seed_2 was run with another budget\.generations"):
        mahrl.ablate(design, "s")
    mahrl.ablate(design, "s", redo_changed=True, quiet=True)
    assert study.results[1]["return"] == before[1]["return"]

    for out in ("s", "s/runs/base", "s/runs/base/seed_1/more", small_run.teams_folder / "more"):
        with pytest.raises(mahrl.InputError, match="choose another folder"):
            train_small(out=out)
    for out in (small_run.path, small_run.renders_folder, "s/runs/base"):
        with pytest.raises(mahrl.InputError, match="choose another folder"):
            mahrl.ablate(design, out)
