"""`mahrl render`: one recorded episode, as a file or in a window."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import numpy as np
from PIL import Image

from mahrl.core.arrays import Array
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.errors import InputError, missing_package, with_traceback
from mahrl.jobs import Table
from mahrl.rendering import thumbnails
from mahrl.rendering.opengl import offscreen
from mahrl.rendering.plot import Plot
from mahrl.rendering.strokes import Strokes
from mahrl.rendering.style import styled
from mahrl.system import files

SUFFIXES = (".gif", ".png", ".svg", ".pdf")
MOST_FRAMES = 200  # a longer episode is thinned to this many
FRAME_MS, LAST_FRAME_MS = 100, 1500


def draw(
    world: DomainSettings,
    spec: Spec,
    seed: int,
    steps: Table,
    options: list[str],
    file: Path | None,
) -> None:
    """`steps` are the transitions of the episode with that `seed`. With no file, open a window."""
    stride = stride_of(steps)
    if not world.SKETCHES:
        frames = _own_frames(world, seed, steps, stride)
        if (steps.get("option", np.zeros(0)) >= 0).any():
            frames = thumbnails.captioned(frames, spec, Strokes.of(spec, steps, options), stride)
        return show(frames, file)
    sketch, strokes = world.sketch(steps), Strokes.of(spec, steps, options)
    with styled([*spec.kinds, *strokes.labels, *(site.kind for site in sketch.sites)]):
        plot = Plot(spec, sketch, strokes)
        if file is None or file.suffix.lower() == ".gif":
            return show(plot.frames(stride), file)
        with files.replacing(file) as partial:
            return plot.figure.savefig(
                partial, format=file.suffix[1:].lower(), dpi=200, bbox_inches="tight"
            )


def stride_of(steps: Table) -> int:
    return -(-len(steps["acted"]) // MOST_FRAMES)


def show(
    frames: Iterator[Array],
    file: Path | None,
    still: Callable[[list[Array]], Array] = itemgetter(-1),
) -> None:
    if file is None:
        return _play(frames)
    if file.suffix.lower() not in (".gif", ".png"):
        raise InputError(f"{file}: this picture is made of pixels; write a .gif or a .png")
    with files.replacing(file) as partial:
        if file.suffix.lower() == ".png":
            return Image.fromarray(still(list(frames))).save(partial, "png")
        first, *rest = map(Image.fromarray, frames)
        times = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
        return first.save(partial, "gif", save_all=True, append_images=rest, duration=times, loop=0)


def _own_frames(world: DomainSettings, seed: int, steps: Table, stride: int) -> Iterator[Array]:
    """An env repeats itself from its seed, so the actions are played again with rendering on."""
    try:
        with closing(world.drawing().build()) as domain:
            picture = offscreen()(domain.picture)
            domain.reset(np.array([seed], np.uint64), np.zeros(1, bool))
            for step, actions in enumerate(steps["actions"]):
                if step % stride == 0:
                    yield picture(0)
                domain.step(actions[None])
            yield picture(0)
    except InputError:
        raise
    except Exception as error:
        reason = f"could not be drawn with render_mode=rgb_array: {with_traceback(error)}"
        raise InputError(f"domain {world.id} {missing_package(error) or reason}") from None


def _play(frames: Iterator[Array]) -> None:
    from mahrl.rendering.window import Window

    with closing(Window("mahrl")) as window:
        for frame in frames:
            window.show(frame)
            window.wait(FRAME_MS / 1000)
            if not window.is_open:
                return
        window.wait(math.inf)
