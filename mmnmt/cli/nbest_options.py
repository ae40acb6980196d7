"""The options that name an n-best list to rerank. rerank and tune share them."""

from pathlib import Path

from jsonargparse import Namespace

from mmnmt.cli.parsing import Parser
from mmnmt.decoding import ListRerank
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.text.given_scores import GivenScore, recognize_given_score
from mmnmt.text.nbest import read_nbest


def add_nbest_options(parser: Parser, purpose: str) -> None:
    parser.add_argument("--nbest", type=Path, help=purpose)
    parser.add_argument(
        "--first_id",
        type=int,
        help="The id of the source's first line. Needed unless the ids are exactly 0, 1, 2 and so on.",
    )
    parser.add_argument(
        "--source_lang", type=str | None, help="The source's language. Needed with target-to-source models."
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


def list_decoder(options: Namespace, source_lines: int) -> ListRerank:
    """A list that `predict` wrote also sets the default word penalty, to the one it was made with."""
    if options.nbest is None and options.trainer:
        raise UserError("with --trainer options, name the list with --nbest: processes cannot share an input")
    lists = read_nbest(options.nbest, source_lines, options.first_id, options.encoding)
    if missing := sum(not entries for entries in lists):
        log.warning(f"the n-best list has nothing for {missing} of the source's {source_lines} lines")
    # A version 1 file's weights were tuned for the totals as they are.
    given = options.given or ("total" if options.format_version == 1 else recognize_given_score(lists))
    if given == "total_times_length" and not options.given:
        log.info("the list's totals are means over words, so they are multiplied by the length (--given)")
    decoder = ListRerank(
        lists=lists, given=given, source_lang=options.source_lang, feature_weights=options.feature_weights
    )
    if options.word_penalty is None and not options.length_normalization:
        options.word_penalty = decoder.own_word_penalty
    return decoder
