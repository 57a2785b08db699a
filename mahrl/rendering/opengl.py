"""MuJoCo and pyglet draw with OpenGL, and by default through a window, which needs a display."""

import functools
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mahrl.errors import InputError
from mahrl.system.machine import start_module

BACKENDS = ("glfw", "egl", "osmesa")  # the values of MUJOCO_GL, in order of preference
TRIAL_SECONDS = 60


@contextmanager
def offscreen() -> Iterator[None]:
    """Call an env's `render` under it. Gymnasium reads MUJOCO_GL as it makes its viewer."""
    if sys.platform == "linux" and not _has_display():
        os.environ.setdefault("PYGLET_HEADLESS", "1")  # pyglet reads it as it is imported
    if "mujoco" not in sys.modules or sys.platform != "linux":
        yield
        return
    given = os.environ.get("MUJOCO_GL")
    if given in BACKENDS and not _works(given):
        raise InputError(f"MuJoCo cannot draw with MUJOCO_GL={given}. {_cure()}")
    if chosen := given is None and _working_backend():
        os.environ["MUJOCO_GL"] = chosen
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="glfw")
            yield
    except sys.modules["mujoco"].FatalError as error:
        raise InputError(f"MuJoCo cannot draw here ({str(error).strip()}). {_cure()}") from None
    finally:
        if chosen:
            del os.environ["MUJOCO_GL"]


def _cure() -> str:
    if backend := _working_backend():
        return f"Set MUJOCO_GL={backend} before you start"
    return "Install EGL or OSMesa (on Debian and Ubuntu: apt install libosmesa6)"


def _has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _working_backend() -> str | None:
    return next(filter(_works, BACKENDS if _has_display() else BACKENDS[1:]), None)


@functools.cache
def _works(backend: str) -> bool:
    """Each is tried in a process of its own, since one that fails spoils the next, or aborts."""
    quiet = subprocess.DEVNULL
    with start_module(__name__, backend, stdout=quiet, stderr=quiet) as trial:
        try:
            return trial.wait(TRIAL_SECONDS) == 0
        except subprocess.TimeoutExpired:
            trial.kill()
            return False


def _draw_nothing(backend: str) -> None:
    os.environ["MUJOCO_GL"] = backend
    import mujoco

    mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 1, 1).render()


if __name__ == "__main__":
    _draw_nothing(sys.argv[1])
