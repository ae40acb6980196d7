"""mmnmt tune"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from mmnmt.cli.nbest_options import add_nbest_options, check_orientation, read_list
from mmnmt.cli.parsing import Parser, add_columns, add_pair_files
from mmnmt.cli.system_cli import SystemCLI
from mmnmt.decoding import Decoder, Hypothesis, Source
from mmnmt.errors import UserError
from mmnmt.files import compression
from mmnmt.log import log
from mmnmt.system_file import format_system, relative_to
from mmnmt.text.pairs import corpus_files, read_corpora
from mmnmt.training.predicting import Windows
from mmnmt.translator import WINDOW
from mmnmt.tuning.tuner import Goal


class Command(SystemCLI):
    checks_models = False  # a system file whose models have changed is mended by tuning it again

    def add_command_arguments(self, parser: Parser) -> None:
        add_pair_files(parser, "--dev", "Held-out pairs")
        add_columns(parser)
        parser.add_argument("--out", type=Path, help="The system file to write. By default standard output.")
        parser.add_class_arguments(Goal, instantiate=False, as_group=False)
        add_nbest_options(parser, "Tune `rerank` on this n-best list of the dev source, with --maximize.")

    def given_decoder(self, languages: Sequence[str]) -> Decoder | None:
        options = self.config
        self.pairs = self.read_once(
            lambda: list(
                read_corpora(options.dev, options.encoding, languages=languages, columns=options.columns)
            )
        )
        lines = [source for source, _ in self.pairs]
        if options.nbest is None:
            if options.feature_weights or options.given or options.first_id is not None:
                raise UserError("--feature_weights, --given and --first_id go with --nbest: give that too")
            self.sources = [Source(text, line) for line, text in enumerate(lines)]
            return None
        if not options.maximize:
            raise UserError("an n-best list is tuned for a score: add --maximize bleu, or chrf")
        self.sources, decoder = self.read_once(lambda: read_list(options, lines))
        if not all(source.candidates for source in self.sources):
            raise UserError(f"{options.nbest} must hold every dev line, to give a corpus score")
        return decoder

    def run(self) -> None:
        options, translator = self.config, self.translator
        goal = Goal(options.length_ratio, options.maximize, options.length_unit)
        if options.out and compression(options.out):
            raise UserError(f"--config reads plain YAML: name --out without {options.out.suffix}")
        if options.nbest:
            check_orientation(translator.system, self.sources)
        dev = [(source, reference) for source, (_, reference) in zip(self.sources, self.pairs, strict=True)]
        with self.writing(options.out, [*corpus_files(options.dev), *filter(None, [options.nbest])]) as file:
            tuned = translator.tune_on(dev, goal, self._decode)
            log.info(f"chose {tuned.describe(goal)}")
            file.write(format_system(translator, tuned, options.out, self._settings()).encode())

    def _decode(self, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        self.model.n_best = n_best
        windows: Any = self.trainer.predict(
            self.model, Windows(lambda: sources, WINDOW), return_predictions=True
        )
        return list(chain(*windows))

    def _settings(self) -> dict[str, Any]:
        """Whatever else changes the search, since the penalty holds for this search only."""
        options = self.config
        left_out = "word_penalty", "length_normalization", "compile"  # the last is a matter of the machine
        names = [name for name in self.load_options if name not in left_out]
        settings = {name: options[name] for name in names if options[name] != self.parser.get_default(name)}
        if options.language_model and Path(options.language_model).is_dir():
            (folder,) = relative_to([Path(options.language_model)], options.out)
            settings["language_model"] = (
                folder if Path(folder).is_absolute() else f"./{folder}"
            )  # no hub's name
        if self.plugins:
            settings["plugins"] = relative_to(self.plugins, options.out)
        if options.nbest:
            weights = self.translator.decoder.weights(self.translator.system)
            settings |= {"given": options.given, "feature_weights": weights}
        return settings
