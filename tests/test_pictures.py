"""Pictures on machines that lack a font or a display."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image
from support import train_small
from test_methods import train
from test_reports import made_up

import mahrl
from mahrl.rendering import fonts, opengl


@pytest.fixture
def installed(monkeypatch):
    """The machine's font files, of which there are none at first."""
    files = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    fonts._covering.cache_clear()
    yield files
    fonts._covering.cache_clear()


def font_with(character):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((450, 900))
    pen.lineTo((900, 0))
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "peak": pen.glyph()}
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(character): "peak"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, optimizer=-100)
    builder.setupNameTable({"familyName": "Peaks", "styleName": "Regular", "psName": "Peaks"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(file := str(Path("peaks.ttf").absolute()))
    return file


def test_a_name_is_drawn_in_a_font_that_has_it_or_else_gets_one_line(installed, caplog):
    run = train_small("domain.pois={山: {count: 1, coupling: {uav: 1}}}", "budget.generations=1")
    made_up({"山": [{"return": 1}]})
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        mahrl.render(run.path, out="e.svg")
        mahrl.report("s")
    [line] = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    assert line.startswith("No installed font has 山")

    Path("broken.ttf").write_text("no font")
    installed += ["broken.ttf", font_with("山")]
    fonts._covering.cache_clear()
    caplog.clear()
    mahrl.render(run.path, out="e.svg")
    mahrl.report("s")
    assert all("#Peaks-" in Path(f).read_text() for f in ("e.svg", "s/report_final_scores.svg"))
    assert "font" not in caplog.text


MUJOCO = """
import os, types

class FatalError(Exception): ...

MjModel = types.SimpleNamespace(from_xml_string=str)

class Renderer:
    def __init__(self, model, height, width):
        if os.environ.get("MUJOCO_GL") != os.environ["WORKING_GL"]:
            raise FatalError("gladLoadGL error")

    def render(self): ...
"""
ROBOT = """
import mujoco, numpy as np, toys

class Robot(toys.Constant):
    def __init__(self, render_mode=None):
        super().__init__()

    def render(self):
        mujoco.Renderer(None, 2, 2).render()
        return np.full((2, 2, 3), 7, np.uint8)
"""


def test_mujoco_draws_with_no_display_or_names_what_to_install(monkeypatch, request):
    Path("mujoco.py").write_text(MUJOCO)
    Path("robot.py").write_text(ROBOT)
    monkeypatch.syspath_prepend(Path.cwd())
    request.addfinalizer(lambda: sys.modules.pop("mujoco"))
    request.addfinalizer(opengl._works.cache_clear)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    run = train("Constant", "random", 100)

    monkeypatch.setenv("WORKING_GL", "osmesa")
    mahrl.render(run.path, ["domain.id=robot.py:Robot"], "e.png")
    with Image.open("e.png") as image:
        assert np.all(np.array(image) == 7)

    with monkeypatch.context() as patch:
        patch.setenv("MUJOCO_GL", "egl")
        with pytest.raises(mahrl.InputError, match=r"MUJOCO_GL=egl\. Set MUJOCO_GL=osmesa"):
            mahrl.render(run.path, ["domain.id=robot.py:Robot"], "e.png")

    monkeypatch.setenv("WORKING_GL", "none")
    opengl._works.cache_clear()
    with pytest.raises(mahrl.InputError, match=r"^MuJoCo cannot draw here.*libosmesa6\)$"):
        mahrl.render(run.path, ["domain.id=robot.py:Robot"], "e.png")
