"""BPE with byte fallback: any text has ids, and no text has a special id."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

PAD, BOS, EOS = 0, 1, 2
_SPECIALS = ["<pad>", "<s>", "</s>"]
RESERVED = [*_SPECIALS, *(f"<0x{byte:02X}>" for byte in range(256))]
PARTIAL_CHARACTERS = range(len(_SPECIALS) + 128, len(RESERVED))  # bytes that mean nothing alone

# Normalised text holds no tab, so it can part words whose own spaces are ordinary characters.
WORD_BREAK = "\t"
_REMEMBERED_CHARACTERS = 1 << 18  # of the words whose ids are kept: some 30,000 words
_FEW_WORDS = 100  # fewer do not repay waking the threads that encode a batch


class Subwords:
    """A vocabulary. A piece that follows a space begins with that space."""

    def __init__(self, pieces: Sequence[str], merges: Sequence[Sequence[str]]) -> None:
        self.pieces = list(pieces)
        self.merges = [(left, right) for left, right in merges]
        self._word_ids: dict[str, list[int]] = {}
        self._remembered = 0

    @classmethod
    def learn(cls, read_lines: Callable[[], Iterable[str]], size: int) -> "Subwords":
        """Learn at most `size` pieces beside the reserved ones, from lines of words."""
        characters: Counter[str] = Counter()
        for line in read_lines():
            characters.update(line)
        del characters[WORD_BREAK]
        # Chosen here because the trainer breaks ties at random. The rest are spelt in bytes.
        alphabet = sorted(characters, key=lambda character: (-characters[character], character))
        alphabet = [character for character in alphabet[: size * 3 // 4] if characters[character] > 1]
        learner = _tokenizer(models.BPE())
        learner.train_from_iterator(
            read_lines(),
            trainers.BpeTrainer(
                vocab_size=size,
                min_frequency=2,
                initial_alphabet=alphabet,
                limit_alphabet=len(alphabet),
                show_progress=False,
            ),
        )
        learnt = json.loads(learner.to_str())["model"]
        # A typed `</s>` or `<0x0A>` must never merge into the reserved piece of that name.
        reserved = set(RESERVED)
        return cls(
            RESERVED
            + [piece for piece in sorted(learnt["vocab"], key=learnt["vocab"].get) if piece not in reserved],
            [pair for pair in learnt["merges"] if reserved.isdisjoint([*pair, "".join(pair)])],
        )

    def __len__(self) -> int:
        return len(self.pieces)

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Ids for lines of words that `WORD_BREAK` parts. Looking a word up is faster than encoding it."""
        known, by_line = self._word_ids, [line.split(WORD_BREAK) for line in lines]
        if new := list(set(chain.from_iterable(by_line)).difference(known)):
            known.update(zip(new, self._encode_words(new), strict=True))
            self._remembered += sum(map(len, new))
            if self._remembered > _REMEMBERED_CHARACTERS:
                self._word_ids, self._remembered = {}, 0
        return [[piece for word in words for piece in known[word]] for words in by_line]

    def decode(self, ids: Iterable[int]) -> str:
        """Byte tokens that add up to no character print nothing."""
        return b"".join(map(self._spellings.__getitem__, ids)).decode(errors="ignore")

    def _encode_words(self, words: list[str]) -> list[list[int]]:
        if len(words) < _FEW_WORDS:
            return [[token.id for token in self._encoder.model.tokenize(word)] for word in words]
        return [encoding.ids for encoding in self._encoder.encode_batch_fast(words)]

    @cached_property
    def _encoder(self) -> Tokenizer:
        ids = {piece: index for index, piece in enumerate(self.pieces)}
        return _tokenizer(models.BPE(ids, self.merges, byte_fallback=True))

    @cached_property
    def _spellings(self) -> list[bytes]:
        learnt = [piece.encode() for piece in self.pieces[len(RESERVED) :]]
        return [b""] * len(_SPECIALS) + [bytes([byte]) for byte in range(256)] + learnt


def _tokenizer(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(WORD_BREAK)
    return tokenizer
