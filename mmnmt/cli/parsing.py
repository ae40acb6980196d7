"""What all commands' parsers share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ArgumentParser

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


def command_parser(command: str) -> Parser:
    parser = Parser(prog=f"mmnmt {command}", description=COMMANDS[command] + ".", usage="%(prog)s [options]")
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    return parser


def add_encoding(parser: Parser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="Encoding of the input. Output is always UTF-8.")


def add_pair_files(parser: Parser, name: str, purpose: str) -> None:
    description = f"{purpose}: a source and a target file, or one TSV file. Either may be gzipped."
    parser.add_argument(name, type=Path, nargs="+", required=True, metavar="FILE", help=description)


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
