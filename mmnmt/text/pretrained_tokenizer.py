"""A pretrained model's tokenizer, with its language tags or prompt. It needs no transformers."""

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import tokenizers
from sentencepiece import SentencePieceProcessor

from mmnmt.text.characters import tidy, with_safe_numbers, without_invisibles
from mmnmt.text.tokenizer import SpecialIds

_WORD_STARTS = "▁Ġ"
_SIGNS = {"−": "-", "±": "+/-", "^": "**", "×": "x", "÷": "/"}  # without them, 10^6 would be read as 106


@dataclass(frozen=True, eq=False)
class PretrainedTokenizer:
    language: str
    library: str  # tokenizers or sentencepiece
    model: str  # that library's JSON, or its file in base64
    pieces: list[str]
    special: SpecialIds
    prefix: list[int]  # these two go round a source
    suffix: list[int]
    pretokenized = False

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @cached_property
    def blank_ids(self) -> list[int]:
        blank = [index for index, piece in enumerate(self.pieces) if not piece.strip(_WORD_STARTS)]
        return blank if self.special.unknown is None else [*blank, self.special.unknown]

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        clean = with_safe_numbers if self._folds_numbers else without_invisibles
        lines = [tidy(clean(line)).translate(self._signs_in_ascii) for line in lines]
        return [self.prefix + ids + self.suffix for ids in self._encode(lines)]

    def decode(self, ids: Iterable[int]) -> str:
        """The unknown token prints nothing, as do bytes that add up to no character."""
        unknown = self.special.unknown
        known = [token for token in ids if token != unknown]
        if self.library == "tokenizers":
            return tidy(self._splitter.decode(known).replace("\ufffd", ""))
        return tidy("".join(map(self.pieces.__getitem__, known)).replace("▁", " "))

    def _encode(self, lines: list[str]) -> list[list[int]]:
        if self.library == "tokenizers":
            encoded = [own.ids for own in self._splitter.encode_batch_fast(lines, add_special_tokens=False)]
        else:
            ids, unknown = self._ids, self.special.unknown
            encoded = [
                [ids.get(piece, unknown) for piece in own]
                for own in self._splitter.encode(lines, out_type=str)
            ]
        # A typed `</s>` or language tag can be a piece of the vocabulary, and must not act as one.
        return [[self.special.unknown if own in self._reserved else own for own in ids] for ids in encoded]  # type: ignore[misc]

    @cached_property
    def _reserved(self) -> set[int]:
        return {self.special.end, *self.special.unwritten}

    @cached_property
    def _ids(self) -> dict[str, Any]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    @cached_property
    def _folds_numbers(self) -> bool:
        return self._encode(["1²"]) == self._encode(["12"])

    @cached_property
    def _signs_in_ascii(self) -> dict[int, str]:
        """For those that it cannot spell."""
        unknown = self.special.unknown
        return {
            ord(sign): plain
            for sign, plain in _SIGNS.items()
            if unknown in self._encode([sign])[0] and unknown not in self._encode([plain])[0]
        }

    @cached_property
    def _splitter(self) -> Any:
        if self.library == "sentencepiece":
            return SentencePieceProcessor(model_proto=base64.b64decode(self.model))
        splitter = tokenizers.Tokenizer.from_str(self.model)
        splitter.no_truncation()
        splitter.no_padding()
        splitter.encode_special_tokens = True
        return splitter

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> "PretrainedTokenizer":
        pad, start, end, unwritten, unknown = stored["special"]
        stored = stored | {"special": SpecialIds(pad, tuple(start), end, tuple(unwritten), unknown)}
        return cls(**stored)
