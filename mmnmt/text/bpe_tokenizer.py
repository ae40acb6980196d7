"""mmnmt's own tokenizer: normalise, cut into words, truecase, split into subwords."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from mmnmt.text.characters import fold, is_blank
from mmnmt.text.languages import language_code
from mmnmt.text.recase import recase
from mmnmt.text.subwords import BOS, EOS, PAD, PARTIAL_CHARACTERS, WORD_BREAK, Subwords
from mmnmt.text.tokenizer import SpecialIds
from mmnmt.text.truecase import SPECIAL_CAPITALS, Truecaser
from mmnmt.text.word_rules import WordRules

_ALIKE_MARKS = {"'": "’‘ʼ", '"': "“”„", "-": "‐‑−"}


@dataclass(frozen=True, eq=False)
class BpeTokenizer:
    rules: WordRules
    subwords: Subwords
    special = SpecialIds(PAD, (BOS,), EOS, (PAD, BOS))

    def __len__(self) -> int:
        return len(self.subwords)

    @property
    def language(self) -> str:
        return language_code(self.rules.language)

    @property
    def pretokenized(self) -> bool:
        return self.rules.pretokenized

    @property
    def pieces(self) -> Sequence[str]:
        return self.subwords.pieces

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        lines = (
            lines
            if self.rules.reversible
            else (self._in_usual_case(line.translate(self._usual_marks)) for line in lines)
        )
        return self.subwords.encode([WORD_BREAK.join(self.rules.split(line)) for line in lines])

    def decode(self, ids: Iterable[int]) -> str:
        return self.rules.join(self.subwords.decode(ids))

    @cached_property
    def blank_ids(self) -> list[int]:
        """Pieces that print nothing."""
        pieces = (piece for piece in range(EOS + 1, len(self)) if piece not in PARTIAL_CHARACTERS)
        return [piece for piece in pieces if is_blank(self.subwords.decode([piece]))]

    def _in_usual_case(self, line: str) -> str:
        if self._is_lower_cased:
            return line.lower()
        if self.rules.truecaser is None:
            return line
        return recase(
            fold(line), self.rules.truecaser, lambda word: len(self.subwords.encode([f" {word}"])[0])
        )

    @cached_property
    def _usual_marks(self) -> dict[int, str]:
        """Each mark as the training text mostly typed it. To a model of `don't`, `don’t` is no negation."""
        uses = Counter("".join(self.pieces[PARTIAL_CHARACTERS.stop :]))
        marks: dict[int, str] = {}
        for usual, others in _ALIKE_MARKS.items():
            marks |= {ord(other): usual for other in others if uses[other] < uses[usual]}
        return marks | ({ord("'"): "’"} if uses["’"] > uses["'"] else {})

    @cached_property
    def _is_lower_cased(self) -> bool:
        """Whether the training text had small letters and no capitals."""
        return self.rules.spaced and "".join(self.subwords.pieces[PARTIAL_CHARACTERS.stop :]).islower()

    def to_json(self) -> str:
        stored = {**asdict(self.rules), "pieces": self.subwords.pieces, "merges": self.subwords.merges}
        return json.dumps(stored, default=sorted, ensure_ascii=False)

    @staticmethod
    def from_plain(stored: dict[str, Any]) -> "BpeTokenizer":
        subwords = Subwords(stored.pop("pieces"), stored.pop("merges"))
        if "spaced" not in stored:
            _upgrade_version_1(stored)
        if casing := stored["truecaser"]:
            stored["truecaser"] = Truecaser(
                frozenset(casing["usually_lower"]), frozenset(casing["abbreviations"]), casing["language"]
            )
        return BpeTokenizer(WordRules(**stored), subwords)


def _upgrade_version_1(rules: dict[str, Any]) -> None:
    """Spell out what version 1 implied, so that words are cut and spelt as the model learnt them."""
    rules["spaced"] = rules["language"] not in ("ja", "zh", "yue", "th", "lo", "km", "my", "bo")
    rules["plain_spaces"] = rules["reversible"]
    rules["nfkc"] &= rules["reversible"]
    if casing := rules["truecaser"]:
        casing["language"] = language_code(rules["language"])
        never_lowered = tuple(SPECIAL_CAPITALS.get(casing["language"], ()))
        casing["usually_lower"] = [w for w in casing["usually_lower"] if not w.startswith(never_lowered)]
