"""report.html: one file that needs nothing else, with the figures also saved beside it."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from mmnmt.experiment.figures import FIGURES
from mmnmt.experiment.store import write_text
from mmnmt.files import write_whole


def write_report(results: dict[str, Any], out: Path) -> dict[str, Path]:
    """Gives the figures' files by name."""
    paths = {name: out / "figures" / f"{name}.png" for name in FIGURES}
    for name, draw in FIGURES.items():
        with write_whole(paths[name]) as stream:
            draw(results).savefig(stream, format="png", dpi=150)
    images = {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items()}
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))
    write_text(out / "report.html", template.render(**results, images=images))
    return paths
