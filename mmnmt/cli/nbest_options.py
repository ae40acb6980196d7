"""The options that name an n-best list to rerank. rerank and tune share them."""

from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from mmnmt.cli.parsing import Parser, add_translation_encoding
from mmnmt.decoding import Hypothesis, ListRerank, Source, System
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.text.nbest import read_nbest
from mmnmt.text.nbest_features import GivenScore, ListFeatures


def add_nbest_options(parser: Parser, purpose: str) -> None:
    parser.add_argument("--nbest", type=Path, help=purpose)
    parser.add_argument(
        "--first_id",
        type=int,
        help="The id of the source's first line. Needed unless the ids are exactly 0, 1, 2 and so on.",
    )
    parser.add_argument(
        "--given",
        type=GivenScore | None,
        help="What counts as another toolkit's log-likelihood. By default it is recognised from the list.",
    )
    parser.add_argument(
        "--feature_weights",
        type=dict[str, float],
        default={},
        help="Weights by feature, given as --feature_weights.l2r 2.",
    )
    add_translation_encoding(parser)


def read_list(options: Namespace, lines: Sequence[str]) -> tuple[list[Source], ListRerank]:
    """The lines with their candidates, and their decoder. Fills in the options that the list decides."""
    if options.decoder:
        raise UserError("an n-best list is reranked as it is: leave --decoder out")
    lists = read_nbest(options.nbest, len(lines), options.first_id, options.translation_encoding)
    if missing := sum(not entries for entries in lists):
        log.warning(f"the n-best list has nothing for {missing} of the source's {len(lines)} lines")
    if any("@@ " in entry.text or "▁" in entry.text for entries in lists[:200] for entry in entries):
        log.warning("the n-best list seems to be in another toolkit's subwords: undo those first")
    features = ListFeatures(lists, options.given)
    options.given = features.given
    if options.word_penalty is None and not options.length_normalization:
        options.word_penalty = features.word_penalty
    sources = [
        Source(text, line, [Hypothesis(e.text, (), e.total, features.of(e), e.total, e) for e in entries])
        for line, (text, entries) in enumerate(zip(lines, lists, strict=True))
    ]
    named = {name: 0.0 for name in features.names if name in options.feature_weights}
    given_weights = named | dict.fromkeys(features.log_likelihoods, 1.0)
    return sources, ListRerank(
        given_weights=given_weights,
        feature_weights=options.feature_weights,
        by_sentence=options.split_sentences,
    )


def check_orientation(system: System, sources: Sequence[Source]) -> None:
    """Refuse models that spell the source better with their target's subwords, unless told."""
    sample = [source.text for source in sources[:200] if source.text.strip()]
    for model in system.models if system.source_lang is None else ():
        # A prompt or a tag is no part of the spelling.
        own, other = (
            sum(map(len, side.encode(sample))) - len(sample) * len(side.encode([""])[0])
            for side in model.text
        )
        if own > 1.25 * other:
            raise UserError(
                f"{model.name} translates {model.text.language_pair}, but the source does not look like "
                f"{model.text.source.language}: name its language with --source_lang"
            )
