"""What a new run takes from earlier ones."""

from mahrl.core.arrays import State
from mahrl.errors import InputError
from mahrl.loop import Loop
from mahrl.networks.map_settings import FractalSettings
from mahrl.runs.archive import FileArchive
from mahrl.runs.folder import RunFolder
from mahrl.runs.team import trained_as
from mahrl.schema import flattened

# Keys that change what weights mean, though not their shapes.
_MEANINGS = (
    *("bounds.observations", "bounds.actions", "normalise_observations"),
    *("connected.goal", "connected.reach", "network.layer_norm", "network.levels", "network.share"),
)


def inherit(loop: Loop) -> None:
    if loop.config.init_from is not None:
        try:
            _start_from(loop, loop.config.init_from)
        except InputError as error:
            raise InputError(f"init_from: {error}") from None
    for optimizer in loop.optimizers.values():
        optimizer.load_sources(FileArchive(loop.config))
    loop.validation.keep_unseen(loop.champion())


def _start_from(loop: Loop, folder: str) -> None:
    learned, ours = FileArchive(loop.config).loop_state(folder)["learned"], loop.learned()
    (keys, spec), config = trained_as(RunFolder(folder)), loop.config
    # A plugin's path differs between its original and a run's copy.
    if keys["id"].rpartition(":")[2] != config.method.id.rpartition(":")[2]:
        raise InputError(f"that run's method is {keys['id']}, not {config.method.id}")
    if reason := config.method.misfit(config.spec, spec):
        raise InputError(f"that run's team could not act in this world: {reason}")
    _refuse_other_meanings(keys, config.method.as_tree())
    if isinstance(network := getattr(config.method, "network", None), FractalSettings):
        for part in ours.keys() & learned.keys():
            for name in ours[part].keys() & learned[part].keys():
                arrays = learned[part][name], ours[part][name]
                learned[part][name] = network.grown(keys["network"], config.spec, *arrays)
    here, there = (
        {f"{part}/{name}": array.shape for part in each for name, array in each[part].items()}
        for each in (ours, learned)
    )
    for name in sorted(here.keys() | there.keys()):
        if here.get(name) != there.get(name):
            found, wanted = (
                f"has shape {each[name]}" if name in each else "is absent" for each in (there, here)
            )
            raise InputError(
                f"{name} {found} in that run and {wanted} in this one; give both the same "
                "parts, sizes, sharing and normalisation"
            )
    loop.set_learned(learned)


def _refuse_other_meanings(theirs: State, ours: State) -> None:
    there, here = (dict(flattened(each, "method.")) for each in (theirs, ours))
    levels, share = "method.network.levels", "method.network.share"
    if levels in there and here.get(levels) == there[levels] + 1:  # it grows
        if there[levels] == 1:  # which had nothing to share
            there[share] = here[share]
        there[levels] += 1
    for name in sorted(here.keys() | there.keys()):
        if name.endswith(_MEANINGS) and (found := there.get(name)) != here.get(name):
            raise InputError(f"{name} is {found} in that run and {here.get(name)} in this one")
