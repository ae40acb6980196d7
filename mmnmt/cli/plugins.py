"""Python files, named with --plugins, that register networks and decoders."""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from importlib import util
from pathlib import Path

import yaml

from mmnmt.errors import UserError
from mmnmt.files import read_yaml


def add_plugins(parser: ArgumentParser) -> None:
    purpose = "Python files that register networks or decoders."
    parser.add_argument("--plugins", type=Path, nargs="+", metavar="FILE", help=purpose)


def import_plugins(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise UserError(f"the plug-in {path} is not a file: give its path with --plugins")
        # A run's config.yaml names a class by this module, so it must be an identifier.
        name = "mmnmt_plugin_" + re.sub(r"\W", "_", path.stem)
        specification = util.spec_from_file_location(name, path)
        if specification is None or specification.loader is None:
            raise UserError(f"{path} is not a Python file: a plug-in's name ends in .py")
        sys.modules[name] = module = util.module_from_spec(specification)
        specification.loader.exec_module(module)


def named_plugins(arguments: Sequence[str]) -> list[Path]:
    """Those on a command line and in its configs, found before parsing, which needs their classes.

    One on the command line stands in for a config's of the same file name, which may have moved.
    """
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-c", nargs="*", action="extend", default=[])
    parser.add_argument("--plugins", nargs="*", action="extend", default=[], type=Path)
    given, _ = parser.parse_known_args(arguments)
    typed_names = {path.name for path in given.plugins}
    configured = [path for config in given.config for path in _in_config(config)]
    paths = [path for path in configured if path.name not in typed_names] + given.plugins
    return list(dict.fromkeys(path.absolute() for path in paths))


def _in_config(config: str) -> list[Path]:
    """`config` is a file, in whose folder relative paths start, or the settings themselves."""
    try:
        if config.startswith("{"):
            folder, settings = Path(), yaml.safe_load(config)
        else:  # a pipe can be read only once, and is left to the parser
            folder, settings = Path(config).parent, read_yaml(config) if Path(config).is_file() else {}
        names = settings.get("plugins") or []
        return [folder / name for name in ([names] if isinstance(names, str) else names)]
    except (yaml.YAMLError, AttributeError, TypeError):
        return []  # the parser says what is wrong with it
