"""Raw parallel text to a prepared corpus.

The training text is streamed through scratch files and never held whole. Memory still grows with it: BPE and
the truecaser count every distinct word, and the shortlist sorts the positions of all source subwords.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TextIO

from mmnmt.data.corpus import FILES, SIDES, Sentences, Summary, complete_corpus, is_corpus
from mmnmt.data.overlap import Overlap
from mmnmt.errors import MAX_LINE_CHARACTERS, MAX_LINE_SUBWORDS, UserError, require_range
from mmnmt.log import log
from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.characters import is_blank, tidy
from mmnmt.text.languages import announce_if_unknown
from mmnmt.text.lines import chunks
from mmnmt.text.pairs import Corpora, Pair, corpus_files, read_corpora
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.subwords import WORD_BREAK, Subwords
from mmnmt.text.tokenizer import unspellable
from mmnmt.text.truecase import Truecaser
from mmnmt.text.word_rules import WordRules
from mmnmt.text.words import moses

# Drops about one news sentence in 1,000 with a vocabulary of only 500, and fewer with any larger one.
DEFAULT_MAX_LENGTH = 200
_CHUNK = 10_000

_Encode = Callable[[list[str]], list[list[int]]]


def prepare(
    source_lang: str,
    target_lang: str,
    train: Corpora,
    dev: Corpora,
    out: Path,
    vocab_size: int = 20_000,
    joint_vocab: bool = False,
    max_length: int = DEFAULT_MAX_LENGTH,
    pretokenized: bool = False,
    normalize_target: bool = False,
    encoding: str = "utf-8",
    overwrite: bool = False,
    text: TextPipeline | None = None,
    columns: Sequence[int | str] | None = None,
) -> Summary:
    """Learn the text pipeline from parallel text, and store the text as ids.

    Args:
        source_lang: Language code of the source, such as ja.
        target_lang: Language code of the target, such as en.
        train: Corpora, each a source and a target file or one TSV file. Any may be compressed.
        dev: Held-out pairs in the same form, for validation and tuning.
        out: The folder to create.
        vocab_size: Most subword types to learn for each side, beside 256 bytes and 3 special tokens.
        joint_vocab: Learn one vocabulary of that size for both sides, so that they can share embeddings.
        max_length: Training pairs with more subwords than this on either side are dropped.
        pretokenized: The text is already words parted by spaces: skip MeCab, Moses and truecasing.
        normalize_target: Apply NFKC to the target, as the paper does. By default it keeps its characters.
        encoding: Encoding of the input files.
        overwrite: Replace a prepared corpus that is already in the folder.
        text: Use this pipeline and learn none, as fine-tuning needs.
        columns: The source's and the target's column in TSV files: numbers from 1, or names in the header.
    """
    require_range("vocab_size", vocab_size, 10, 1_000_000)
    require_range("max_length", max_length, 1, MAX_LINE_SUBWORDS)
    rules = [
        WordRules.for_source(source_lang, pretokenized),
        WordRules.for_target(target_lang, pretokenized, nfkc=normalize_target),
    ]
    for language in source_lang, target_lang:
        announce_if_unknown(language)
    if text and text.languages != (rules[0].language, rules[1].language):
        raise UserError(
            f"the given text pipeline is for {text.language_pair}, not {source_lang}-{target_lang}"
        )
    _check_out(out, overwrite, corpus_files(train) + corpus_files(dev))

    summary = Summary()
    languages = source_lang, target_lang
    given_dev = list(read_corpora(dev, encoding, languages=languages, columns=columns))
    dev_pairs = [pair for pair in given_dev if not any(map(is_blank, pair))]
    summary.dev_pairs, summary.dev_pairs_blank = len(dev_pairs), len(given_dev) - len(dev_pairs)
    if not dev_pairs:
        raise UserError(f"{corpus_files(dev)[0]} holds no sentence pair: --dev needs at least one")
    train_pairs = read_corpora(train, encoding, keep_long=True, languages=languages, columns=columns)

    (parent := out.resolve().parent).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f".{out.name}.", parent) as beside_out:
        draft = Path(beside_out)
        scratch = [draft / side for side in SIDES]
        # A given tokenizer gets the text as it is, to normalise in its own way.
        normalizers = [tidy, tidy] if text else [side.normalize for side in rules]
        _write_normalized(train_pairs, normalizers, scratch, summary, Overlap(dev_pairs))
        if text:
            encoders: list[_Encode] = [side.encode for side in text]
        else:
            learnt = _learn_tokenizers(rules, scratch, vocab_size, joint_vocab)
            text, encoders = TextPipeline(*learnt), [side.subwords.encode for side in learnt]
        _report_unknown(scratch, text)
        summary.source_types, summary.target_types = len(text.source), len(text.target)
        _store_dev(dev_pairs, text, draft)
        _store_train(scratch, encoders, max_length, draft, summary)
        if not summary.pairs_kept:
            raise UserError(
                f"no training pair is left in {corpus_files(train)[0]}; dropped: {summary.pairs_dropped}"
            )
        complete_corpus(draft, text, summary)
        # Renaming needs no space, and leaves whatever else is in `out`. Should it be cut short, the
        # description comes last, and its checksum keeps a mixture from passing for a corpus.
        out.mkdir(exist_ok=True)
        for name in FILES:
            (draft / name).replace(out / name)
    return summary


def _check_out(out: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not is_corpus(out):
        raise UserError(f"{out} exists and is no prepared corpus: name a new folder with --out")
    if not overwrite:
        raise UserError(f"{out} already holds a corpus: name a new folder, or pass --overwrite true")
    replaced = [out / name for name in FILES if (out / name).exists()]
    for path in inputs:
        if path.exists() and any(map(path.samefile, replaced)):
            raise UserError(f"{path} is also an input, and would be overwritten: copy it out of {out} first")


def _open_scratch(path: Path, mode: Literal["r", "w"]) -> TextIO:
    return path.open(mode, encoding="utf-8", newline="\n")


def _scratch_lines(*paths: Path) -> Iterator[str]:
    for path in paths:
        with _open_scratch(path, "r") as stream:
            yield from (line[:-1] for line in stream)


def _write_normalized(
    pairs: Iterable[Pair],
    normalizers: Sequence[Callable[[str], str]],
    scratch: Sequence[Path],
    summary: Summary,
    overlap: Overlap,
) -> None:
    with _open_scratch(scratch[0], "w") as sources, _open_scratch(scratch[1], "w") as targets:
        for pair in pairs:
            overlap.add_training_pair(pair)
            source, target = normalizers[0](pair[0]), normalizers[1](pair[1])
            if max(map(len, pair)) > MAX_LINE_CHARACTERS:
                summary.pairs_dropped["too long"] += 1
            elif is_blank(source) or is_blank(target):
                summary.pairs_dropped["blank side"] += 1
            else:
                sources.write(source + "\n")
                targets.write(target + "\n")
    summary.dev_sources_in_training, summary.dev_pairs_in_training = overlap.sources, overlap.pairs


def _learn_tokenizers(
    rules: Sequence[WordRules], scratch: Sequence[Path], vocab_size: int, joint: bool
) -> list[BpeTokenizer]:
    """Leaves the scratch files cut into words."""
    rules = list(map(_cut_into_words, rules, scratch))

    def learn(*paths: Path) -> Subwords:
        return Subwords.learn(lambda: _scratch_lines(*paths), vocab_size)

    return list(map(BpeTokenizer, rules, [learn(*scratch)] * 2 if joint else map(learn, scratch)))


def _cut_into_words(rules: WordRules, path: Path) -> WordRules:
    """Rewrite a scratch file. Gives the rules that cut it, with any truecaser that was learnt from it."""
    if rules.spaced and not rules.pretokenized:
        abbreviations = [entry for entry in moses(rules.language).NONBREAKING_PREFIXES if " " not in entry]
        rules = replace(rules, truecaser=Truecaser.learn(_scratch_lines(path), abbreviations, rules.language))
    with _open_scratch(words := path.with_suffix(".words"), "w") as stream:
        stream.writelines(WORD_BREAK.join(rules.split(line)) + "\n" for line in _scratch_lines(path))
    words.replace(path)
    return rules


def _report_unknown(scratch: Sequence[Path], text: TextPipeline) -> None:
    for side, path, tokenizer in zip(SIDES, scratch, text, strict=True):
        if tokenizer.special.unknown is not None:
            characters = {character for line in _scratch_lines(path) for character in line}
            if unknown := unspellable(sorted(characters), tokenizer):
                log.warning(
                    f"the tokenizer cannot spell {' '.join(unknown)} in the {side}, so no model learns that"
                )


def _store_dev(pairs: Sequence[Pair], text: TextPipeline, folder: Path) -> None:
    for name, side, lines in zip(SIDES, text, zip(*pairs, strict=True), strict=True):
        ids = side.encode(lines)
        if max(map(len, ids)) > MAX_LINE_SUBWORDS:
            raise UserError(
                f"a dev {name} line is over the limit of {MAX_LINE_SUBWORDS:,} subwords: split it"
            )
        Sentences.append(folder / f"dev.{name}", ids)
        (folder / f"dev.{name}.txt").write_bytes("".join(line + "\n" for line in lines).encode())


def _store_train(
    scratch: Sequence[Path], encoders: Sequence[_Encode], max_length: int, folder: Path, summary: Summary
) -> None:
    for sources, targets in zip(*(chunks(_scratch_lines(path), _CHUNK) for path in scratch), strict=True):
        encoded = zip(encoders[0](sources), encoders[1](targets), strict=True)
        kept = [pair for pair in encoded if max(map(len, pair)) <= max_length]
        summary.pairs_kept += len(kept)
        summary.pairs_dropped["too long"] += len(sources) - len(kept)
        for index, side in enumerate(SIDES):
            Sentences.append(folder / f"train.{side}", [pair[index] for pair in kept])
