"""Raw parallel text to a prepared corpus, streamed so that memory does not grow with the text."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from mmnmt.data.corpus import FORMAT_VERSION, SIDES, Sentences, is_corpus
from mmnmt.data.shortlist import Shortlist
from mmnmt.errors import MAX_LINE_CHARACTERS, MAX_LINE_SUBWORDS, UserError, require_range
from mmnmt.files import draft_path
from mmnmt.text.languages import announce_if_unknown
from mmnmt.text.lines import chunks, read_pairs
from mmnmt.text.pipeline import Side, TextPipeline, WordRules
from mmnmt.text.subwords import WORD_BREAK, Subwords
from mmnmt.text.truecase import Truecaser
from mmnmt.text.words import moses

_CHUNK = 10_000


@dataclass
class Summary:
    pairs_kept: int = 0
    pairs_dropped: dict[str, int] = field(default_factory=lambda: {"blank side": 0, "too long": 0})
    dev_pairs: int = 0
    dev_pairs_blank: int = 0
    dev_sources_in_training: int = 0
    dev_pairs_in_training: int = 0
    source_types: int = 0
    target_types: int = 0


def prepare(
    source_lang: str,
    target_lang: str,
    train: list[Path],
    dev: list[Path],
    out: Path,
    vocab_size: int = 20_000,
    joint_vocab: bool = False,
    max_length: int = 50,
    pretokenized: bool = False,
    normalize_target: bool = False,
    encoding: str = "utf-8",
    overwrite: bool = False,
    text: TextPipeline | None = None,
) -> Summary:
    """Learn the text pipeline from parallel text, and store the text as ids.

    Args:
        source_lang: Language code of the source, such as ja.
        target_lang: Language code of the target, such as en.
        train: A source and a target file, or one TSV file. Either may be gzipped.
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
    """
    require_range("vocab_size", vocab_size, 10, 1_000_000)
    require_range("max_length", max_length, 1, MAX_LINE_SUBWORDS)
    rules = [
        WordRules.for_source(source_lang, pretokenized),
        WordRules.for_target(target_lang, pretokenized, nfkc=normalize_target),
    ]
    for language in source_lang, target_lang:
        announce_if_unknown(language)
    if text:
        if text.languages != (rules[0].language, rules[1].language):
            raise UserError(
                f"the given text pipeline is for {text.language_pair}, not {source_lang}-{target_lang}"
            )
        rules = [text.source.rules, text.target.rules]
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        if not is_corpus(out):
            raise UserError(f"{out} exists and is no prepared corpus: name a new folder with --out")
        if not overwrite:
            raise UserError(f"{out} already holds a corpus: name a new folder, or pass --overwrite true")

    summary = Summary()
    given_dev = list(read_pairs(dev, encoding))
    dev_pairs = [pair for pair in given_dev if all(map(WordRules.normalize, rules, pair))]
    summary.dev_pairs, summary.dev_pairs_blank = len(dev_pairs), len(given_dev) - len(dev_pairs)
    if not dev_pairs:
        raise UserError(f"{dev[0]} holds no sentence pair: --dev needs at least one")
    train_pairs = read_pairs(train, encoding, keep_long=True)

    draft = draft_path(out.resolve())
    try:
        (scratch := draft / "scratch").mkdir(parents=True)
        _write_normalized(train_pairs, rules, scratch, summary)
        if text:
            for side_rules, side in zip(rules, SIDES, strict=True):
                _write_words(side_rules, scratch / side)
        else:
            text = _learn_pipeline(rules, scratch, vocab_size, joint_vocab)
        summary.source_types, summary.target_types = len(text.source), len(text.target)
        dev_ids = _store_dev(dev_pairs, text, draft)
        _store_train(scratch, text, max_length, dev_ids, draft, summary)
        if not summary.pairs_kept:
            raise UserError(f"no training pair is left in {train[0]}; dropped: {summary.pairs_dropped}")
        shutil.rmtree(scratch)
        _describe(draft, text, summary)
        _store_shortlist(draft, text)
        _publish(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return summary


def _scratch_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as stream:
        yield from (line[:-1] for line in stream)


def _write_normalized(
    pairs: Iterable[tuple[str, str]], rules: Sequence[WordRules], scratch: Path, summary: Summary
) -> None:
    with ExitStack() as stack:
        streams = [
            stack.enter_context((scratch / side).open("w", encoding="utf-8", newline="\n")) for side in SIDES
        ]
        for pair in pairs:
            if max(map(len, pair)) > MAX_LINE_CHARACTERS:
                summary.pairs_dropped["too long"] += 1
            elif all(normalized := list(map(WordRules.normalize, rules, pair))):
                for stream, line in zip(streams, normalized, strict=True):
                    stream.write(line + "\n")
            else:
                summary.pairs_dropped["blank side"] += 1


def _learn_pipeline(rules: Sequence[WordRules], scratch: Path, vocab_size: int, joint: bool) -> TextPipeline:
    rules = [_with_truecaser(own, scratch / side) for own, side in zip(rules, SIDES, strict=True)]
    words = [_write_words(own, scratch / side) for own, side in zip(rules, SIDES, strict=True)]

    def learn(*paths: Path) -> Subwords:
        return Subwords.learn(lambda: chain(*map(_scratch_lines, paths)), vocab_size)

    return TextPipeline(*map(Side, rules, [learn(*words)] * 2 if joint else map(learn, words)))


def _with_truecaser(rules: WordRules, normalized: Path) -> WordRules:
    if rules.pretokenized or not rules.spaced:
        return rules
    abbreviations = [entry for entry in moses(rules.language).NONBREAKING_PREFIXES if " " not in entry]
    return replace(
        rules, truecaser=Truecaser.learn(_scratch_lines(normalized), abbreviations, rules.language)
    )


def _write_words(rules: WordRules, normalized: Path) -> Path:
    words = normalized.with_suffix(".words")
    with words.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(WORD_BREAK.join(rules.split(line)) + "\n" for line in _scratch_lines(normalized))
    return words


def _store_dev(pairs: Sequence[tuple[str, str]], text: TextPipeline, folder: Path) -> list[list[list[int]]]:
    ids = []
    for name, side, lines in zip(SIDES, (text.source, text.target), zip(*pairs, strict=True), strict=True):
        ids.append(side.encode(lines))
        if max(map(len, ids[-1])) > MAX_LINE_SUBWORDS:
            raise UserError(
                f"a dev {name} line is over the limit of {MAX_LINE_SUBWORDS:,} subwords: split it"
            )
        Sentences.append(folder / f"dev.{name}", ids[-1])
        (folder / f"dev.{name}.txt").write_bytes("".join(line + "\n" for line in lines).encode())
    return ids


def _store_train(
    scratch: Path,
    text: TextPipeline,
    max_length: int,
    dev_ids: list[list[list[int]]],
    folder: Path,
    summary: Summary,
) -> None:
    unseen_sources = Counter(map(tuple, dev_ids[0]))
    unseen_pairs = Counter((tuple(source), tuple(target)) for source, target in zip(*dev_ids, strict=True))
    dev_sources = set(unseen_sources)
    source_words, target_words = (chunks(_scratch_lines(scratch / f"{side}.words"), _CHUNK) for side in SIDES)
    for sources, targets in zip(source_words, target_words, strict=True):
        encoded = zip(text.source.subwords.encode(sources), text.target.subwords.encode(targets), strict=True)
        kept = [pair for pair in encoded if max(map(len, pair)) <= max_length]
        summary.pairs_kept += len(kept)
        summary.pairs_dropped["too long"] += len(sources) - len(kept)
        for index, side in enumerate(SIDES):
            Sentences.append(folder / f"train.{side}", [pair[index] for pair in kept])
        for source, target in kept:
            if (key := tuple(source)) in dev_sources:
                summary.dev_sources_in_training += unseen_sources.pop(key, 0)
                summary.dev_pairs_in_training += unseen_pairs.pop((key, tuple(target)), 0)


def _store_shortlist(folder: Path, text: TextPipeline) -> None:
    source, target = (Sentences(folder / f"train.{side}") for side in SIDES)
    types = len(text.source), len(text.target)
    shortlist = Shortlist.learn((source.ids, target.ids), (source.lengths, target.lengths), types)
    np.savez(folder / "shortlist.npz", common=shortlist.common, translations=shortlist.translations)


def _describe(folder: Path, text: TextPipeline, summary: Summary) -> None:
    (folder / "text.json").write_bytes(json.dumps(text.to_plain(), ensure_ascii=False).encode())
    checksum = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as stream:
            checksum.update(hashlib.file_digest(stream, "sha256").digest())
    description = {
        "format_version": FORMAT_VERSION,
        "checksum": checksum.hexdigest(),
        "summary": asdict(summary),
    }
    (folder / "corpus.json").write_text(json.dumps(description, indent=2) + "\n")


def _publish(draft: Path, out: Path) -> None:
    """Move the files in one by one, so that anything else in `out` stays. The description goes last."""
    out.mkdir(exist_ok=True)
    (out / "corpus.json").unlink(missing_ok=True)
    for path in sorted(draft.iterdir(), key=lambda path: path.name == "corpus.json"):
        path.replace(out / path.name)
