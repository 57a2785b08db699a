"""The docs' examples run as they are written, but with tiny budgets."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from support import ROOT, configure
from typer.testing import CliRunner

import mahrl
from mahrl import cli
from mahrl.config import yaml_text
from mahrl.studies import ablation
from mahrl.studies.design import read_design

pytestmark = pytest.mark.usefixtures("_workers_in_process")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY = ["workers=0", "budget.generations=2", "validation.episodes=2", "test.episodes=2"]
TINY += ["test.interval_episodes=1"]
# Placeholders, a window, and what other tests install or start.
NOT_RUN = re.compile(r"my_file|HEAD:|in a window|courier|pong")
# What a page takes an earlier run to be.
EARLIER = {"trained": "rover_2uav"}


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text())


@pytest.fixture
def _tiny(monkeypatch):
    def train(config, overrides=(), out=None, real=mahrl.train, **more):
        is_slow = config == "spread_mappo" and "method.id=random" not in overrides
        return real(config, [*overrides, *TINY, *["method.envs=8"] * is_slow], out, **more)

    def ablate(study, out, overrides=(), real=mahrl.ablate, **more):
        return real(study, out, [*overrides, *TINY], **more | {"shard": "0/13"})

    monkeypatch.setattr(mahrl, "train", train)
    monkeypatch.setattr(mahrl, "ablate", ablate)
    monkeypatch.setattr(
        mahrl,
        "record",
        partial(lambda real, *a, **k: real(*a, **k | {"by": "script"}), mahrl.record),
    )
    monkeypatch.setattr(
        ablation, "in_parallel", lambda orders, *_: (o for o in orders if not ablation.carry_out(o))
    )


@pytest.mark.usefixtures("_tiny")
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page):
    shutil.copytree(ROOT / "examples", "examples")
    for folder in ("examples", "examples/tutorial"):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
    for folder in ("runs/a", "runs/b") if page.stem in EARLIER else ():
        mahrl.train(EARLIER[page.stem], out=folder, quiet=True)
    for language, text in blocks(page):
        if language == "yaml":
            check_yaml(text)
        elif language == "python" and not is_from_an_example(text):
            exec(text, {"mahrl": mahrl})
        for line in re.split(r"\n| && ", text) if language == "sh" else ():
            if line.startswith("mahrl ") and not NOT_RUN.search(line):
                result = CliRunner().invoke(cli.app, shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, f"{line}\n{result.output}{result.exception!r}"


def check_yaml(text):
    keys = yaml_text.parse(text, "docs")
    if "base" in keys:
        assert read_design(keys, ()).cells
    else:
        domain = {"extends": "rover_own_keys"} if "agents" in keys.get("method", {}) else {}
        base = domain or ({} if "extends" in keys else {"extends": "key_door_a3c"})
        assert configure(base | keys)


def is_from_an_example(text):
    """A block that starts with a file's name must be part of that file."""
    if name := re.match(r"# (\w+\.py)\n", text):
        assert text.removeprefix(name[0]) in Path("examples", name[1]).read_text()
    return name


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{page.name}: {path}#{anchor}"
