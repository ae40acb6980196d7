"""What all commands' parsers share."""

import argparse
import re
from argparse import Action
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, get_args

import yaml
from jsonargparse import ArgumentParser, Namespace, get_loader
from jsonargparse.typing import Path_fr

from mmnmt.cli.main import COMMANDS
from mmnmt.configs_folder import find_config
from mmnmt.errors import UserError

_TRUTH_VALUES = {"true", "false", "yes", "no", "null"}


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
    if missing := re.search(
        r'key "(?:models|ckpt_path)".*File does not exist: (.+?)(\. Got value|$)', summary
    ):
        raise UserError(
            f"no checkpoint {missing[1]}: check the path. A pretrained model needs `mmnmt import` first"
        )
    raise UserError(f"{summary[:400].rstrip('.')}. See `{program} --help`")


class Parser(ArgumentParser):
    """A mistake is one line, `--fast` means `--fast true`, and `--config quick` finds a shipped config."""

    # May change what a config file holds. It is given the file's name too.
    adapt_config: Callable[[dict[str, Any], str], dict[str, Any]] | None = None

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        refuse(self.prog, message)

    def parse_args(self, args: Sequence[str], **options: Any) -> Namespace:  # type: ignore[override]
        words = []
        for word, following in zip(args, [*args[1:], "--"], strict=False):
            words.append(re.sub(r"^--decoder(?=$|=)", "--decoder.name", word))
            kind = getattr(self._option_string_actions.get(word), "_typehint", None)
            is_flag = kind in (bool, bool | None) or (word.startswith("--decoder.") and following[:2] == "--")
            if is_flag and "=" not in word and following.lower() not in _TRUTH_VALUES:
                words.append("true")
        return super().parse_args(words, **options)

    def parse_string(self, content: str, path: Any = "", *more: Any, **options: Any) -> Namespace:
        # YAML would read Norwegian's code as false.
        content = re.sub(r"(\b(source|target)_lang: *)no\b", r"\1'no'", content)
        if isinstance(settings := _load_yaml(content), dict):
            settings = self.adapt_config(settings, str(path)) if self.adapt_config else settings
            for action in self._actions:  # one name stands for a list of one
                if action.nargs in ("+", 1) and isinstance(settings.get(action.dest), str):
                    settings[action.dest] = [settings[action.dest]]
            content = yaml.safe_dump(settings, sort_keys=False)
        return super().parse_string(content, path, *more, **options)

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        """argparse calls this at each use of an option. An Action would displace the type checks."""
        value = super()._get_values(action, arg_strings)
        return str(find_config(value)) if action.dest == "config" and not value.startswith("{") else value


class CommandParser(Parser):
    """Ignores no file on the command line, where argparse would keep only an option's last use.

    A repeated list option adds up, and an option for one file refuses a second. All win over --config.
    """

    def parse_args(self, args: Sequence[str], **options: Any) -> Namespace:  # type: ignore[override]
        self.uses: dict[str, list[Any]] = {}
        configs = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        configs.add_argument("--config", "-c", nargs="?", const="", action="append", default=[])
        given, others = configs.parse_known_args(args)
        return super().parse_args([*(f"--config={config}" for config in given.config), *others], **options)

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        value = super()._get_values(action, arg_strings)
        if not action.option_strings:
            return value
        option, kind = action.option_strings[0], getattr(action, "_typehint", None)
        uses = self.uses.setdefault(action.dest, [])
        uses.append(value)
        if action.nargs in ("+", 1):
            keeps_uses_apart = action.type is _file_or_files and len(uses) > 1
            return list(map(list, uses)) if keeps_uses_apart else [word for use in uses for word in use]
        if {Path, Path_fr} & {kind, *get_args(kind)} and Path(uses[0]).resolve() != Path(value).resolve():
            self.error(f"the option {option} takes one file, but was given {uses[0]} and {value}: choose one")
        # A class's arguments, such as --trainer.logger.save_dir, come here as uses of its option.
        is_repeated = sum(word.partition("=")[0] == option for word in self.args) > 1 and value != uses[0]
        if is_repeated and f"{option}+" in action.option_strings and f"{option}+" not in self.args:
            self.error(
                f"the option {option} was given twice: give one list, or add to the first with {option}+"
            )
        return value


def _load_yaml(content: str) -> Any:
    with suppress(yaml.YAMLError):  # the parser says what is wrong with it
        return get_loader("yaml")(content)


def parser_settings(command: str) -> dict[str, Any]:
    return {"prog": f"mmnmt {command}", "description": COMMANDS[command] + ".", "usage": "%(prog)s [options]"}


def command_parser(command: str) -> CommandParser:
    parser = CommandParser(**parser_settings(command))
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


def instantiate(kind: type, options: dict[str, Any], key: str, program: str) -> Any:
    """Build `kind` from options that are checked against its constructor."""
    parser = Parser(prog=program)
    parser.add_class_arguments(kind, key)
    return parser.instantiate(parser.parse_object({key: options}))[key]
