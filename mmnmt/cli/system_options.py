"""The options that name a system: models, decoder and how to run them. Four commands share them."""

import sys
from argparse import SUPPRESS
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from importlib import util
from itertools import pairwise
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from jsonargparse.typing import Path_fr

from mmnmt import system_file
from mmnmt.cli.parsing import Parser, add_encoding, command_parser, instantiate, normalized
from mmnmt.decoding.decoder import DECODERS, Decoder, find_decoder
from mmnmt.errors import UserError
from mmnmt.files import check_format, read_yaml
from mmnmt.translator import Translator


@dataclass
class Loaded:
    translator: Translator
    options: Namespace
    trainer: dict[str, Any]  # --trainer.* options
    files: list[Path]  # what was read, and so must not be written


class SystemParser:
    """A decoder's options are known only once its name is, so `--decoder.*` is checked last."""

    def __init__(self, command: str, has_decoder: bool = True) -> None:
        self.command = command
        self.parser = parser = command_parser(command)
        parser.add_argument(
            "--models", type=Path_fr, nargs="+", metavar="CHECKPOINT", help="The models, in any order."
        )
        parser.add_argument("--ckpt_path", type=Path_fr, metavar="CHECKPOINT", help="One model.")
        parser.add_argument(
            "--weights", type=float, nargs="+", metavar="W", help="One for each model. Equal by default."
        )
        parser.add_argument(
            "--decoder",
            type=str | dict[str, Any] | None,
            metavar="NAME",
            help=f"{', '.join(DECODERS)}, or a plug-in's. By default the one that suits the models. "
            "Give its options as --decoder.beam_size 5; `--decoder.help NAME` lists them."
            if has_decoder
            else SUPPRESS,
        )
        parser.add_argument(
            "--plugins", type=Path_fr, nargs="+", metavar="FILE", help="Python files that register decoders."
        )
        own = {"models", "decoder", "weights", "seed", "device"}
        self.load_options = parser.add_method_arguments(Translator, "load", skip=own, as_group=False)
        parser.add_argument(
            "--seed_everything", type=int | None, help="Seed for sampling. Drawn at random by default."
        )
        parser.add_argument(
            "--trainer",
            type=dict[str, Any],
            default={},
            help="Lightning's options, given as --trainer.devices 2.",
        )
        parser.add_argument(
            "--format_version", type=int, default=system_file.FORMAT_VERSION, help="Of a system file."
        )
        parser.add_argument(
            "--checksums", type=list[str], default=[], help=SUPPRESS
        )  # of a system file's models
        add_encoding(parser)

    def load(
        self, arguments: Sequence[str], given: Callable[[Namespace], Decoder | None] | None = None
    ) -> Loaded:
        """`given` may make the decoder from the options, and may change them."""
        rest, typed = _set_aside_decoder(arguments)
        _check_config_versions(rest)
        options = self.parser.parse_args(rest)
        for plugin in options.plugins or []:
            _import_plugin(Path(plugin.absolute))
        if "help" in typed:
            _print_decoder_help(str(typed["help"]), self.parser.prog)

        if "--ckpt_path" in rest and "--models" in rest:
            raise UserError("--ckpt_path and --models are alternatives: give only one")
        typed_models = "--ckpt_path" in rest or "--models" in rest
        one = options.ckpt_path and "--models" not in rest
        models = [
            Path(path.absolute if not typed_models else path.relative)
            for path in ([options.ckpt_path] if one else options.models or [])
        ]
        if not models:
            raise UserError(
                "no model was given: name checkpoints with --models, or a system file with --config"
            )
        decoder = given(options) if given else None
        if decoder and (typed or options.decoder):
            raise UserError("an n-best list is reranked as it is: leave --decoder out")
        translator = Translator.load(
            models,
            decoder or (lambda system: self._decoder(options.decoder, typed, system)),
            options.weights,
            seed=options.seed_everything,
            **{name: options[name] for name in self.load_options},
        )
        if not typed_models and self.command != "tune":
            system_file.require_unchanged(translator.system.models, options.checksums)
        configs = [Path(path.absolute) for path in options.config or [] if path]
        return Loaded(translator, options, options.trainer, [*models, *configs])

    def _decoder(self, configured: str | dict[str, Any] | None, typed: dict[str, Any], system: Any) -> Any:
        settings = dict(configured) if isinstance(configured, dict) else {"name": configured}
        kind = find_decoder(typed.get("name", settings.get("name")), system)
        known = {field.name for field in fields(kind)}
        if "name" in typed:  # the command line wins, and takes from the file only what its decoder has
            settings = {name: value for name, value in settings.items() if name in known}
        settings = {name: value for name, value in (settings | typed).items() if name != "name"}
        if unknown := settings.keys() - known:
            raise UserError(
                f"the {kind.name} decoder has no option {min(unknown)}: it has {', '.join(sorted(known))}"
            )
        return instantiate(kind, settings, "decoder", self.parser.prog)


def _set_aside_decoder(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    rest, typed = [], {}
    words = iter(normalized(arguments))
    for word in words:
        if word.partition(".")[0] != "--decoder":
            rest.append(word)
        elif (value := next(words, None)) is None:
            raise UserError(f"{word} needs a value")
        else:
            typed[word.partition(".")[2] or "name"] = value
    return rest, typed


def _check_config_versions(words: Sequence[str]) -> None:
    """Before parsing, since a newer file may hold options that this release would call unknown."""
    for before, word in pairwise(words):
        if before == "--config" and Path(word).is_file():
            content = read_yaml(word)
            if isinstance(content, dict) and "format_version" in content:
                check_format(word, content["format_version"], system_file.FORMAT_VERSION)


def _import_plugin(path: Path) -> None:
    specification = util.spec_from_file_location(f"mmnmt_plugin_{path.stem}", path)
    if specification is None or specification.loader is None:
        raise UserError(f"{path} is not a Python file: a plug-in's name ends in .py")
    sys.modules[specification.name] = module = util.module_from_spec(specification)
    specification.loader.exec_module(module)


def _print_decoder_help(name: str, program: str) -> None:
    if name not in DECODERS:
        raise UserError(f"unknown decoder {name!r}: choose from {', '.join(DECODERS)}")
    parser = Parser(prog=f"{program} --decoder {name}", usage="%(prog)s [options]", add_help=False)
    parser.add_class_arguments(DECODERS[name], "decoder")
    parser.print_help()
    raise SystemExit(0)
