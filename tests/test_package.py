import importlib
import pkgutil
import shutil
import subprocess
import sys
import tomllib
import zipfile
import zlib
from pathlib import Path

from numba.core.dispatcher import Dispatcher
from packaging.requirements import Requirement
from support import ROOT

import mahrl
from mahrl.config.reference import reference
from mahrl.networks.cpu import kernels

MAPPED = ("configs", "domains", "populations")


def sources():
    """Each shipped file, by its place in the installed package."""
    return {
        str(("mahrl" if folder in MAPPED else "") / file.relative_to(ROOT)): file
        for folder in ("mahrl", *MAPPED)
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".typed")
    }


def test_the_wheel_holds_every_source_file_under_one_package():
    for folder in ("mahrl", *MAPPED):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, file)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], check=True, capture_output=True)
    names = zipfile.ZipFile(next(Path("dist").glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info" not in name} == set(sources())


def test_the_accepted_versions_hold_the_tested_ones_and_none_known_to_fail():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    tested = dict(
        line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines()[1:]
    )
    failing = {
        "ale-py": "0.11.2",
        "filelock": "3.13.4",
        "numba": "0.61.2",
        "safetensors": "0.4.3",
        "tensorboard": "2.20.0",
    }
    for each in map(Requirement, project["dependencies"] + extras):
        assert each.name not in tested or tested[each.name] in each.specifier
        assert each.name not in failing or failing[each.name] not in each.specifier


def test_a_kernel_calls_only_kernels_of_its_own_file():
    checked = 0
    for path in sources():
        if not path.endswith(".py") or "__" in path:
            continue
        module = importlib.import_module(path.removesuffix(".py").replace("/", "."))
        for kernel in vars(module).values():
            if isinstance(kernel, Dispatcher) and kernel.__module__ == module.__name__:
                checked += 1
                for name in kernel.py_func.__code__.co_names:
                    used = vars(module).get(name)
                    assert not isinstance(used, Dispatcher) or used.__module__ == module.__name__
                    assert not getattr(used, "__name__", "").startswith("mahrl")
    assert checked > 20


def test_what_workers_import_leaves_torch_out():
    light = (
        "mahrl/domains",
        "mahrl/populations",
        "mahrl/policies",
        "mahrl/rollout",
        "mahrl/methods",
    )
    names = [path[:-3].replace("/", ".") for path in sources() if path.startswith(light)]
    code = f"import sys, {', '.join(names)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_public_names_exist():
    assert all(pkgutil.resolve_name(f"mahrl:{name}") for name in mahrl.__all__)


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config-reference.md").read_text() == reference(), "run `make docs`"


def test_an_edit_to_the_intrinsics_renews_the_kernels_cache():
    checksum = zlib.crc32((ROOT / "mahrl/networks/cpu/intrinsics.py").read_bytes())
    assert f"{checksum:08x}" == kernels.INTRINSICS, "write this checksum into kernels.py"
