"""What `mahrl list` shows."""

from importlib import metadata

from mahrl import registry
from mahrl.config.sources import shipped


def catalogue() -> dict[str, dict[str, str]]:
    """Names and one-line descriptions: a class's docstring, or a config's opening comment."""
    select = metadata.entry_points().select  # reads every package once, not once for each kind
    groups = {
        f"{kind}s": {name: str(registry.find(kind, name).__doc__).splitlines()[0] for name in names}
        | {
            name: f"Installed: {point.value}"
            for name, point in registry.installed(kind, select).items()
        }
        for kind, names in registry.CATALOGUE.items()
    }
    groups["domains"] |= {
        "gymnasium:NAME": "Any Gymnasium environment.",
        "vmas:NAME": "Any VMAS scenario.",
        "pettingzoo:NAME": "Any PettingZoo environment.",
        "my_file.py:factory": "Your own; also my.module:factory.",
    }
    for group, files in {"configs": shipped(), "studies": shipped("studies")}.items():
        groups[group] = {
            name: file.read_text("utf-8").splitlines()[0].removeprefix("# ")
            for name, file in files.items()
        }
    return groups
