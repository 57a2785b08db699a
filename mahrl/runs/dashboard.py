"""What TensorBoard gets besides the scalars: a layout, hyperparameters, histograms, pictures."""

import functools
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image
from tensorboardX import summary
from tensorboardX.proto.summary_pb2 import HistogramProto, Summary

from mahrl.core.arrays import Array, Parameters
from mahrl.core.seeds import episode_seeds
from mahrl.jobs import Job, Result
from mahrl.loop import Loop
from mahrl.rendering import thumbnails
from mahrl.rendering.strokes import Strokes
from mahrl.runs.code import portable
from mahrl.runs.metrics import FIRST_GROUP
from mahrl.schema import flattened
from mahrl.system.files import as_text

BINS, MOST_VALUES = 30, 4096  # of a histogram; more values are sampled evenly
MOST_CHARTS = 12  # of one kind

# Each group's charts, with the patterns of their tags. One that matches no tag is left out.
_CHARTS = {
    "Scores": {
        "held-out return": "test/return$",
        "held-out success": "test/success$",
        "training and validation return": "(train|validation)/return$",
    },
    "Fitness": {"best": "fitness_max/"},
    "Populations": {
        "diversity": "diversity/",
        "mean lineage score": "lineage_score/",
        "lines alive": "lines_alive/",
        "credit": "credit/",
        "share descended from migrants": "migrant_share/",
        "share that the new migrant beat": "migrant_rank/",
    },
    "Skill use": {},
    "Learners": {
        "skills' returns": "skill_return/",
        "values": "(skill_q|selector_q|q|value)/",
        "losses": "(skill_|selector_|fitness_critic_)?loss/",
    },
}


def opening(loop: Loop, tags: Iterable[str]) -> list[Summary]:
    """The layout for a first generation's tags, and the run's keys as hyperparameters."""
    tags, groups = list(tags), dict[str, dict[str, Any]]()
    always = ("Scores", "Learners")  # some of their tags come only later
    for group, charts in _CHARTS.items():
        groups[group] = {
            title: ["Multiline", [f"^{pattern}"]]
            for title, pattern in charts.items()
            if group in always or any(re.match(pattern.replace("rank", "share"), t) for t in tags)
        }
    if sides := "|".join(map(re.escape, dict.fromkeys(loop.config.spec.sides))):
        for title in ("held-out return", "training and validation return"):
            pattern = _CHARTS["Scores"][title].removesuffix("$")
            groups["Scores"][title] = ["Multiline", [f"^{pattern}/({sides})$"]]
    names = [tag.partition("/")[2] for tag in tags if tag.startswith("fitness_mean/")]
    for name in names[:MOST_CHARTS]:
        band = [f"fitness_{each}/{name}" for each in ("mean", "q1", "q3")]
        groups["Fitness"][f"{name}: mean and quartiles"] = ["Margin", band]
    if any(tag.startswith("skill_use/") for tag in tags):
        agents = loop.config.spec.agents[:MOST_CHARTS]
        groups["Skill use"] = {a: ["Multiline", [f"^skill_use/{re.escape(a)}/"]] for a in agents}
    layout = summary.custom_scalars({name: charts for name, charts in groups.items() if charts})
    # Only the run's own record: TensorBoard then gathers the keys of all runs itself.
    given = flattened(portable(loop.config.as_tree())[0])
    _, keys, _ = summary.hparams(
        {k: v if isinstance(v, int | float) else as_text(v) for k, v in given}, {}
    )
    return [layout, keys]


def episode_job(loop: Loop, parameters: Parameters) -> Job:
    """The first held-out episode, recorded."""
    seeds = episode_seeds(loop.config.seed, "test", 0, 1)
    return loop.config.worlds["test"].watched(Job.greedy(parameters, seeds, "test", record=True))


def at_a_test(loop: Loop, kept_is_new: bool) -> Summary:
    @functools.cache
    def champions_episode() -> Result:
        return loop.play(episode_job(loop, loop.champion()))

    values, pictures = [], _kept_team(loop) if kept_is_new else {}
    for name, optimizer in loop.optimizers.items():
        pictures |= optimizer.pictures(champions_episode)
        weights = {
            f"weights/{name}/{k}": v for k, v in optimizer.learned().items() if "target" not in k
        }
        values += [_histogram(*each) for each in (weights | optimizer.histograms()).items()]
    return Summary(value=values + [_image(*each) for each in pictures.items()])


def _kept_team(loop: Loop) -> dict[str, Array]:
    world, spec, pictures = loop.config.worlds["test"], loop.config.spec, {}
    if not (world.SKETCHES or "skills" in loop.kept):
        return {}
    steps = loop.play(episode_job(loop, loop.kept)).transitions
    strokes = Strokes.of(spec, steps, loop.config.method.policy(spec).option_labels(loop.kept))
    if world.SKETCHES:
        pictures[f"{FIRST_GROUP}/which_paths"] = thumbnails.paths(world.sketch(steps), strokes)
    if "option" in steps:
        pictures[f"{FIRST_GROUP}/which_skills"] = thumbnails.timeline(spec, strokes)
    return pictures


def _histogram(tag: str, array: Array) -> Any:
    values = array.ravel()[:: max(array.size // MOST_VALUES, 1)].astype(float)
    values = values[np.isfinite(values)]
    counts, edges = np.histogram(values, BINS)
    sums = {"num": len(values), "sum": values.sum(), "sum_squares": values @ values}
    bins = {"bucket_limit": edges[1:].tolist(), "bucket": counts.tolist()}
    return Summary.Value(tag=tag, histo=HistogramProto(min=edges[0], max=edges[-1], **sums, **bins))


def _image(tag: str, picture: Array) -> Any:
    """From bytes [height, width, 3], or from [height, width] in [0, 1]."""
    image = Image.fromarray(picture if picture.ndim == 3 else np.uint8(255 * picture))
    image.save(data := io.BytesIO(), "png", compress_level=1)
    sizes = {"height": image.height, "width": image.width, "colorspace": len(image.getbands())}
    return Summary.Value(
        tag=tag, image=Summary.Image(encoded_image_string=data.getvalue(), **sizes)
    )
