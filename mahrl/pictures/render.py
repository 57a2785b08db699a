"""`mahrl render`: one recorded episode, as a file or in a window."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image

from mahrl.arrays import Array
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import InputError, with_traceback
from mahrl.jobs import Table
from mahrl.pictures.plot import Plot
from mahrl.pictures.strokes import Strokes
from mahrl.pictures.style import STYLE
from mahrl.runs import files
from mahrl.spec import Spec

SUFFIXES = (".gif", ".png", ".svg", ".pdf")
MOST_FRAMES = 200  # a longer episode is thinned to this many
FRAME_MS, LAST_FRAME_MS = 100, 1500


@matplotlib.rc_context(STYLE)
def draw(world: DomainSettings, spec: Spec, seed: int, steps: Table, file: Path | None) -> None:
    """`steps` are the transitions of the episode with that `seed`. With no file, open a window."""
    suffix, stride = file.suffix.lower() if file else ".gif", -(-len(steps["acted"]) // MOST_FRAMES)
    if world.SKETCHES:
        plot = Plot(spec, world.sketch(steps), Strokes.of(spec, steps))
        frames = plot.frames(stride)
    elif suffix in (".gif", ".png"):
        frames = _own_frames(world, spec, seed, steps, stride)
    else:
        raise InputError(f"{file}: {world.id} draws itself in pixels; write a .gif or a .png")
    if file is None:
        return _play(frames)
    with files.replacing(file) as partial:
        if world.SKETCHES and suffix != ".gif":
            return plot.figure.savefig(partial, format=suffix[1:], dpi=200, bbox_inches="tight")
        first, *rest = map(Image.fromarray, frames)
        if suffix == ".png":
            return rest[-1].save(partial, "png")
        times = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
        return first.save(partial, "gif", save_all=True, append_images=rest, duration=times, loop=0)


def _own_frames(
    world: DomainSettings, spec: Spec, seed: int, steps: Table, stride: int
) -> Iterator[Array]:
    """An env repeats itself from its seed, so the actions are played again with rendering on."""
    keys = world.as_tree() | {"render_mode": "rgb_array"}
    try:
        with closing(ExternalSettings.model_validate(keys).open()) as env:
            env.reset(seed=seed)
            for step, (rows, acted) in enumerate(
                zip(steps["actions"], steps["acted"], strict=True)
            ):
                if step % stride == 0:
                    yield _image(env.render())
                each = zip(env.possible_agents, spec.action_spaces, rows, acted, strict=True)
                env.step({a: s.action(row, row[spec.continuous :]) for a, s, row, on in each if on})
            yield _image(env.render())
    except Exception as error:
        reason = f"could not be drawn with render_mode=rgb_array: {with_traceback(error)}"
        raise InputError(f"domain {world.id} {reason}") from None


def _image(frame: object) -> Array:
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3):
        raise TypeError(f"render() gave a {type(frame).__name__}, not an image")
    return frame.astype(np.uint8)


def _play(frames: Iterator[Array]) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(num="mahrl", layout="constrained")
    if figure.canvas.required_interactive_framework is None:
        pyplot.close(figure)
        raise InputError("no window can be opened here; write a file with -o episode.gif")
    image = axes.imshow(next(frames))
    axes.set_axis_off()
    for frame in frames:
        pyplot.pause(FRAME_MS / 1000)
        if not pyplot.fignum_exists("mahrl"):
            return
        image.set_data(frame)
    pyplot.show()
