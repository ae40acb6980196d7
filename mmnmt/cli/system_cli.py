"""The commands that decode with a system: its options, and streaming lines through `Trainer.predict`."""

import io
import re
import sys
from argparse import SUPPRESS
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

from jsonargparse.typing import Path_fr
from lightning.pytorch.accelerators import AcceleratorRegistry
from lightning.pytorch.cli import LightningArgumentParser
from tqdm import tqdm

from mmnmt import system_file
from mmnmt.cli.group import group
from mmnmt.cli.launcher import is_first_process
from mmnmt.cli.lightning_cli import CommandCLI, has_progress_bar
from mmnmt.cli.parsing import CommandParser, Parser, add_encoding, instantiate
from mmnmt.cli.plugins import named_plugins
from mmnmt.decoding import Decoder, Source, System
from mmnmt.decoding.decoder import DECODERS, find_decoder
from mmnmt.decoding.system import languages_of
from mmnmt.errors import UserError
from mmnmt.files import can_reread, refuse_to_overwrite, remove_drafts, write_output
from mmnmt.runtime.processes import Result, from_first_process
from mmnmt.text.lines import chunks
from mmnmt.training.module import TranslationModule
from mmnmt.training.predicting import Format, LineWriter, Windows
from mmnmt.translator import WINDOW, Translator, load_models


class _Parser(CommandParser, LightningArgumentParser):
    def dump(self, options: Any, *more: Any, **settings: Any) -> str:
        """For --print_config. A config's paths start from its own folder, so these must be absolute."""
        is_whole = "models" in options  # parsers of this class also dump the callbacks and loggers
        return super().dump(_with_models(options.clone(), self) if is_whole else options, *more, **settings)


def _with_models(options: Any, parser: Any) -> Any:
    """Models on the command line replace a system file's."""
    if "ckpt_path" in parser.uses and "models" in parser.uses:
        raise UserError("--ckpt_path and --models are alternatives: give only one")
    paths = [options.ckpt_path] if options.ckpt_path and "models" not in parser.uses else options.models
    options.models, options.ckpt_path = paths and [Path_fr(path.absolute) for path in paths], None
    options.plugins = named_plugins(parser.args) or None
    if {"models", "ckpt_path"} & parser.uses.keys():
        options.checksums, options.weights = [], options.weights if "weights" in parser.uses else None
    return options


class SystemCLI(CommandCLI):
    own_parser_class = _Parser
    checks_models = True  # against the checksums in a system file

    def add_command_arguments(self, parser: Parser) -> None:
        raise NotImplementedError

    def given_decoder(self, languages: Sequence[str]) -> Decoder | None:
        """A command whose input decides the decoder reads it here, and may fill in options."""
        return None

    def read_once(self, read: Callable[[], Result]) -> Result:
        """The first process reads for all, since an input may be a pipe. A list decides two options too."""
        options = self.config
        result, options.given, options.word_penalty = from_first_process(
            lambda: (read(), options.given, options.word_penalty)
        )
        return result

    def add_core_arguments_to_parser(self, parser: Any) -> None:
        parser.adapt_config = system_file.upgraded
        self.add_command_arguments(parser)
        parser.add_argument(
            "--models", type=Path_fr, nargs="+", metavar="CHECKPOINT", help="The models, in any order."
        )
        parser.add_argument("--ckpt_path", type=Path_fr, metavar="CHECKPOINT", help="One model.")
        parser.add_argument("--checksums", type=list[str], default=[], help=SUPPRESS)
        parser.add_argument(
            "--weights", type=float, nargs="+", metavar="W", help="One for each model. Equal by default."
        )
        parser.add_argument(
            "--decoder",
            type=dict[str, Any] | None,
            metavar="NAME",
            help=f"{', '.join(DECODERS)}, or a plug-in's. By default the one that suits the models. "
            "Give its options as --decoder.beam_size 5; `--decoder.help NAME` lists them.",
        )
        parser.add_argument(
            "--device", type=str, help="cpu, cuda, cuda:1 or mps. By default a GPU if there is one."
        )
        own = {"models", "decoder", "weights", "seed", "device"}
        self.load_options = parser.add_method_arguments(Translator, "load", skip=own, as_group=False)
        add_encoding(parser)
        self.add_trainer_arguments(parser)

    def _set_seed(self) -> None:
        """Sampling has its own noise, which the translator seeds."""

    def instantiate_classes(self) -> None:
        options: Any = _with_models(self.config, self.parser)
        if options.decoder and "help" in options.decoder:
            _print_decoder_help(str(options.decoder["help"]), self.parser.prog)
        if not options.models:
            raise UserError(
                "no model was given: name checkpoints with --models, or a system file with --config"
            )
        for name in "limit_predict_batches", "fast_dev_run":
            if options.trainer[name] != self.parser.get_default(f"trainer.{name}"):
                raise UserError(f"--trainer.{name} would drop lines: shorten the input instead")
        if options.trainer.precision:
            raise UserError("--trainer.precision is for training: use --precision")
        if options.device:
            _set_device(options.trainer, options.device)
        self.config_init = self.parser.instantiate(options)
        # The writer's bar counts lines, where Lightning's would count windows.
        self.trainer = self.instantiate_trainer(
            enable_progress_bar=has_progress_bar(self.config_init.trainer.callbacks)
        )

        models = load_models([Path(path.absolute) for path in options.models])
        if self.checks_models:
            system_file.require_unchanged(models, options.checksums)
        decoder = self.given_decoder(languages_of(models, options.source_lang)) or self._named_decoder
        seed = None if isinstance(options.seed_everything, bool) else options.seed_everything
        settings = {name: options[name] for name in self.load_options}
        device = str(self.trainer.strategy.root_device)
        self.translator = Translator.load(
            models, decoder, options.weights, seed=seed, device=device, **settings
        )
        self.model = TranslationModule.from_translator(self.translator)
        self.model.shares_batches = self.trainer.world_size > 1

    def _named_decoder(self, system: System) -> Decoder:
        """Its options are known only once its name is, which may follow from the models."""
        settings = dict(self.config.decoder or {})
        kind = find_decoder(settings.pop("name", None), system)
        known = {field.name for field in fields(kind)}
        typed = {
            word.partition("=")[0].split(".")[1] for word in self.parser.args if word.startswith("--decoder.")
        }
        if "name" in typed:  # then it takes from a file only the options that it has
            settings = {name: value for name, value in settings.items() if name in known | typed}
        if unknown := settings.keys() - known:
            raise UserError(
                f"the {kind.name} decoder has no option {min(unknown)}: it has {', '.join(sorted(known))}"
            )
        return instantiate(kind, settings, "decoder", self.parser.prog)

    def stream(
        self,
        inputs: Sequence[Path | None],
        read: Callable[[], Iterable[Source]],
        format: Format,
        n_best: int | None = None,
        window: int = WINDOW,
    ) -> None:
        """Decode what `read` gives, into --output."""
        translator, self.model.n_best = self.model.translator, 1 if n_best is None else n_best
        translator.decoder.check(translator.system, self.model.n_best)
        with self.writing(self.config.output, inputs) as file:
            total = None
            if is_first_process() and all(map(can_reread, inputs)):  # so a bad line is found before the work
                total = sum(len(translator.checked(lines)) for lines in chunks(read(), WINDOW))
            is_hidden = (
                self.config.trainer.enable_progress_bar is False or window == 1 or not is_first_process()
            )
            with tqdm(total=total, unit=" lines", disable=is_hidden or None) as bar:
                self.trainer.callbacks.append(LineWriter(file, format, bar))  # type: ignore[attr-defined]
                self.trainer.predict(self.model, Windows(read, window), return_predictions=False)

    @contextmanager
    def writing(self, output: Path | None, inputs: Sequence[Path | None]) -> Iterator[BinaryIO]:
        """`None` is standard output, or input. Only the first process writes."""
        if not is_first_process():
            yield io.BytesIO()
            return
        used = [*self.config.models, *filter(None, self.config.config or [])]
        refuse_to_overwrite(output, [*inputs, *self.plugins, *(Path(path.absolute) for path in used)])
        if output and group.is_formed:
            group.cleanups.append(lambda: remove_drafts(output.resolve()))
        with self.logging(), write_output(output) if output else nullcontext(self.stdout.buffer) as file:
            yield file


def _set_device(trainer: Any, device: str) -> None:
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
        raise UserError(f"--device must be cpu, cuda, cuda:N or mps, got {device!r}")
    kind, _, index = device.partition(":")
    if trainer.accelerator not in ("auto", kind, "cpu" if kind == "cpu" else "gpu"):
        raise UserError(
            f"--device {device} contradicts --trainer.accelerator {trainer.accelerator}: give one"
        )
    if index and trainer.devices not in (1, [int(index)]):
        raise UserError(f"--device {device} contradicts --trainer.devices {trainer.devices}: give one")
    accelerator = AcceleratorRegistry.get(kind)
    if not accelerator.is_available() or int(index or 0) >= accelerator.auto_device_count():
        raise UserError(f"--device {device} is not available here: try --device cpu")
    trainer.accelerator, trainer.devices = kind, [int(index)] if index else trainer.devices


def _print_decoder_help(name: str, program: str) -> None:
    if name not in DECODERS:
        raise UserError(f"unknown decoder {name!r}: choose from {', '.join(DECODERS)}")
    parser = Parser(prog=f"{program} --decoder {name}", usage="%(prog)s [options]", add_help=False)
    parser.add_class_arguments(DECODERS[name], "decoder")
    parser.print_help()
    sys.exit()
