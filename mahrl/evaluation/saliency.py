"""Grad-CAM (Selvaraju et al. 2017): where a convolutional policy finds reasons for its action."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps

from mahrl.core.arrays import Array, Floats
from mahrl.core.spaces import Picture
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.networks.autograd import bound_in_torch
from mahrl.networks.convolution import Convolutional
from mahrl.networks.cpu.graph_pieces import gradients
from mahrl.policies.actors import Actor
from mahrl.rendering.render import show, stride_of
from mahrl.replay.planes import unpack
from mahrl.runs.team import Team

LEAST_PIXELS = 250  # along a panel's longer side
DIMMED = 0.4  # the brightness of the view under the heat
MOST_AGENTS = 8


def convolutional(team: Team) -> tuple[Actor, Convolutional]:
    policy = team.method.policy(team.spec)
    if not (isinstance(policy, Actor) and isinstance(policy.network, Convolutional)):
        raise InputError("Grad-CAM needs a team that was trained with method.convolutions")
    return policy, policy.network


def grad_cam(team: Team, steps: Table) -> Floats:
    """[frames, agents, height, width] on the last convolution's maps, for one episode.

    What is explained is the score of the options taken, plus the outputs along continuous actions.
    """
    (policy, network), spec, heats = convolutional(team), team.spec, []
    weights = torch.tensor(team.parameters["members"][0, policy.groups.of_agent])
    parts, last = bound_in_torch(network, weights), len(network.convolutions) - 1
    scaler = team.parameters["scaler"][0] if "scaler" in team.parameters else None
    memory, convolve, maps = (
        torch.zeros(len(weights), 1, network.memory_size),
        parts[last],
        list[torch.Tensor](),
    )

    def tapped(inputs: torch.Tensor) -> torch.Tensor:
        maps[:] = [convolve(inputs).requires_grad_()]
        return maps[0]

    parts[last] = tapped
    for seen, time, actions in zip(
        *(steps[k] for k in ("observations", "next_times", "actions")), strict=True
    ):
        inputs = policy.inputs(unpack(seen), np.array([time - 1]), scaler)
        with torch.enable_grad():
            outputs, memory = network(parts, torch.tensor(inputs)[:, None], memory.detach(), torch)
        chosen = np.zeros((len(actions), network.outputs), np.float32)
        chosen[:, : spec.continuous] = actions[:, : spec.continuous]
        places = actions[:, spec.continuous :].astype(int) + [each.start for each in spec.choices]
        np.put_along_axis(chosen, places.astype(int) + spec.continuous, 1, axis=1)
        (on_maps,) = gradients(outputs, torch.from_numpy(chosen)[:, None], maps)
        planes, on_maps = (
            network.convolutions[-1].maps.planes(each[:, 0]) for each in (maps[0].detach(), on_maps)
        )
        heats.append((on_maps.mean(dim=(2, 3), keepdim=True) * planes).sum(dim=1).relu().numpy())
    return np.stack(heats)


def spread(heats: Floats, network: Convolutional) -> Floats:
    """[..., height, width] on the picture: each value goes to the middle of the field it saw."""
    first, step = 0.0, 1
    for layer in network.convolutions:
        first, step = first + step * (layer.side - 1) / 2, step * layer.stride
    picture = network.convolutions[0].picture

    def tents(pixels: int, cells: int) -> Array:
        places = ((np.arange(pixels)[:, None] - first) / step).clip(0, cells - 1)
        return np.asarray(1 - abs(places - np.arange(cells))).clip(min=0)

    down, across = tents(picture.height, heats.shape[-2]), tents(picture.width, heats.shape[-1])
    return (down @ heats @ across.T).astype(np.float32)


def overlays(team: Team, steps: Table, stride: int) -> Iterator[Array]:
    """Pictures [height, width, 3]: each agent's view, and beside it the same under its heat."""
    network, heats = convolutional(team)[1], grad_cam(team, steps)
    picture = network.convolutions[0].picture
    zoom = -(-LEAST_PIXELS // max(picture.height, picture.width))
    gap = np.full((picture.height, 1, 3), 128)
    for seen, heat in zip(steps["observations"][::stride], heats[::stride], strict=True):
        rows = []
        for view, own in zip(unpack(seen)[:MOST_AGENTS], spread(heat, network), strict=False):
            plain, own = _as_colours(view, picture), (own / (own.max() or 1))[..., None]
            glow = 255 * colormaps["autumn"](own[..., 0])[..., :3]
            grey = DIMMED * plain.max(axis=2, keepdims=True)  # colours would pass for heat
            rows.append(np.hstack([plain, gap, grey + own * (glow - grey)]))
        yield np.vstack(rows).astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)


def _as_colours(view: Array, picture: Picture) -> Array:
    """Three channels are colours. A stack of bytes shows its newest plane; any other, its peak."""
    planes: Array = picture.planes(view).astype(float)
    if view.dtype != np.uint8:
        planes = 255 * (planes - planes.min()) / (np.ptp(planes) or 1)
    if picture.channels != 3:
        planes = np.stack([planes[-1] if view.dtype == np.uint8 else planes.max(axis=0)] * 3)
    return np.moveaxis(planes, 0, 2)


def draw_saliency(team: Team, steps: Table, file: Path | None) -> None:
    """A still holds several frames, spread over the episode."""

    def sheet(frames: list[Array]) -> Array:
        chosen = np.linspace(0, len(frames) - 1, 6).round().astype(int).reshape(-1, 2)
        return np.vstack([np.hstack([_framed(frames[i]) for i in row]) for row in chosen])

    show(overlays(team, steps, stride_of(steps)), file, sheet)


def _framed(picture: Array) -> Array:
    return np.pad(picture, ((4, 4), (4, 4), (0, 0)), constant_values=255)
