"""What all commands' parsers share."""

import re
from argparse import Action
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NoReturn, get_args

from jsonargparse import ArgumentParser, Namespace
from jsonargparse.typing import Path_fr

from mmnmt.cli.main import COMMANDS
from mmnmt.configs_folder import find_config
from mmnmt.errors import UserError

_FLAGS = {
    "--fast",
    "--shortlist",
    "--overwrite",
    "--pretokenized",
    "--joint_vocab",
    "--json",
    "--significance",
    "--decoder.low_memory",
    "--decoder.pool",
}


def refuse(program: str, message: str) -> NoReturn:
    """jsonargparse lists every type that it tried, over many lines. Keep what a user can act on."""
    lines = [line.strip(" -") for line in message.splitlines() if line.strip()]
    noise = (
        "Does not validate against any",
        "Subtypes:",
        "Errors:",
        "Given value type",
        "Expected a <class 'NoneType'>",
    )
    kept = dict.fromkeys(line for line in lines if not line.startswith(noise))
    summary = re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", " ".join(kept))
    raise UserError(f"{summary[:400].rstrip('.')}. See `{program} --help`")


class Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        refuse(self.prog, message)


class CommandParser(Parser):
    """Ignores no file on the command line, where argparse would keep only an option's last use.

    A repeated list option adds up, and an option for one file refuses a second. Both win over --config.
    """

    def parse_args(self, *arguments: Any, **settings: Any) -> Namespace:  # type: ignore[override]
        self._uses: dict[str, list[Any]] = {}
        self._typed: dict[str, Any] = {}
        options = super().parse_args(*arguments, **settings)
        return self.parse_object(self._typed, namespace=options) if options.config else options

    def _check_value_key(self, action: Action, value: Any, *more: Any, **settings: Any) -> Any:
        """A config file may give one name in place of a list."""
        is_one_name = action.nargs in ("+", 1) and isinstance(value, str)
        return super()._check_value_key(action, [value] if is_one_name else value, *more, **settings)

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        """argparse calls this at each use of an option. An Action would displace the type checks."""
        value = super()._get_values(action, arg_strings)
        if not action.option_strings:
            return value
        option, kind = action.option_strings[0], getattr(action, "_typehint", None)
        uses = self._uses.setdefault(action.dest, [])
        uses.append(value)
        if action.nargs in ("+", 1):
            keeps_uses_apart = action.type is _file_or_files and len(uses) > 1
            self._typed[action.dest] = (
                list(uses) if keeps_uses_apart else [word for use in uses for word in use]
            )
            return deepcopy(self._typed[action.dest])  # jsonargparse converts it in place
        if {Path, Path_fr} & {kind, *get_args(kind)}:
            if Path(uses[0]).resolve() != Path(value).resolve():
                self.error(
                    f"the option {option} takes one file, but was given {uses[0]} and {value}: choose one"
                )
            self._typed[action.dest] = value
        elif f"{option}+" in action.option_strings and f"{option}+" not in self.args and value != uses[0]:
            self.error(
                f"the option {option} was given twice: give one list, or add to the first with {option}+"
            )
        return value


def command_parser(command: str) -> Parser:
    parser = CommandParser(
        prog=f"mmnmt {command}", description=COMMANDS[command] + ".", usage="%(prog)s [options]"
    )
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    return parser


def add_encoding(parser: Parser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="Encoding of the input. Output is always UTF-8.")


def add_translation_encoding(parser: Parser) -> None:
    """Apart from --encoding, since translations mostly come from a program and the rest from people."""
    parser.add_argument("--translation_encoding", default="utf-8", help="Encoding of the given translations.")


def add_pair_files(parser: Parser, name: str, purpose: str) -> None:
    """The option's value is what `read_corpora` takes."""
    description = (
        f"{purpose}: any number of corpora, each a source and a target file or one TSV file. "
        "The option can be repeated, and files can be compressed."
    )
    parser.add_argument(name, type=_file_or_files, nargs="+", required=True, metavar="FILE", help=description)


def _file_or_files(item: object) -> str | list[str]:
    """A config file, or a repeated option, may hold lists within the list."""
    return list(map(str, item)) if isinstance(item, list) else str(item)


def add_columns(parser: Parser) -> None:
    parser.add_argument(
        "--columns",
        type=int | str,
        nargs=2,
        metavar=("SOURCE", "TARGET"),
        help="The two columns to read from TSV files: numbers from 1, or names in the header.",
    )


def normalized(arguments: Sequence[str]) -> list[str]:
    """Every option as two words: `--name=value` is split, and `--fast` alone means `--fast true`."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    completed = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        is_bare = word in _FLAGS and following.lower() not in ("true", "false", "null")
        completed += [word, "true"] if is_bare else [word]
    return completed


def with_shipped_configs(arguments: Sequence[str]) -> list[str]:
    words = normalized(arguments)
    return [
        str(find_config(word)) if before in ("--config", "-c") and not word.startswith("{") else word
        for before, word in zip(["", *words], words, strict=False)
    ]


def instantiate(kind: type, options: dict[str, Any], key: str, program: str) -> Any:
    """Build `kind` from options that are checked against its constructor."""
    parser = Parser(prog=program)
    parser.add_class_arguments(kind, key)
    return parser.instantiate(parser.parse_object({key: options}))[key]
