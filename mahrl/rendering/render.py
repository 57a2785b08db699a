"""`mahrl render`: one recorded episode, as a file or in a window."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

from PIL import Image

from mahrl.core.arrays import Array
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.adapter import rendered
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import InputError, with_traceback
from mahrl.jobs import Table
from mahrl.rendering.opengl import offscreen
from mahrl.rendering.plot import Plot
from mahrl.rendering.strokes import Strokes
from mahrl.rendering.style import styled
from mahrl.system import files

SUFFIXES = (".gif", ".png", ".svg", ".pdf")
MOST_FRAMES = 200  # a longer episode is thinned to this many
FRAME_MS, LAST_FRAME_MS = 100, 1500


def draw(world: DomainSettings, spec: Spec, seed: int, steps: Table, file: Path | None) -> None:
    """`steps` are the transitions of the episode with that `seed`. With no file, open a window."""
    stride = stride_of(steps)
    if not world.SKETCHES:
        return show(_own_frames(world, spec, seed, steps, stride), file)
    sketch, strokes = world.sketch(steps), Strokes.of(spec, steps)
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


def _own_frames(
    world: DomainSettings, spec: Spec, seed: int, steps: Table, stride: int
) -> Iterator[Array]:
    """An env repeats itself from its seed, so the actions are played again with rendering on."""
    keys, picture = world.as_tree() | {"render_mode": "rgb_array"}, offscreen()(rendered)
    try:
        with closing(ExternalSettings.model_validate(keys).open()) as env:
            env.reset(seed=seed)
            for step, (rows, acted) in enumerate(
                zip(steps["actions"], steps["acted"], strict=True)
            ):
                if step % stride == 0:
                    yield picture(env)
                each = zip(env.possible_agents, spec.action_spaces, rows, acted, strict=True)
                env.step({a: s.action(row, row[spec.continuous :]) for a, s, row, on in each if on})
            yield picture(env)
    except InputError:
        raise
    except Exception as error:
        reason = f"could not be drawn with render_mode=rgb_array: {with_traceback(error)}"
        raise InputError(f"domain {world.id} {reason}") from None


def _play(frames: Iterator[Array]) -> None:
    from mahrl.rendering.window import Window

    with closing(Window("mahrl")) as window:
        for frame in frames:
            window.show(frame)
            window.wait(FRAME_MS / 1000)
            if not window.is_open:
                return
        window.wait(math.inf)
