"""Generate the demo corpus. The text is synthetic and model-written, and not for medical use."""

import random
import re
from collections import Counter
from importlib import resources
from pathlib import Path

import yaml

SPLIT_SIZES = {"train": 4000, "dev": 200, "test": 200}
README_EXAMPLE = ("頭が痛いです。", "I have a headache.")
NOTICE = (
    "Japanese-English hospital sentences for the mmnmt demo.\n"
    "The text is synthetic: it is generated from model-written phrases and patterns.\n"
    "It is not for medical use, and scores on it say nothing about real text.\n"
)

_SLOT = re.compile(r"<(([a-z_]+)\d?)(?:\.([a-z_]+))?>")
_WORDINGS = re.compile(r"\(([^()]*)\)")
_SENTENCE_START = re.compile(r"(?:^|[.?] )[a-z]")


class _Grammar:
    """Draws from phrases.yaml, whose header explains the notation."""

    def __init__(self, rng: random.Random) -> None:
        text = resources.files("mmnmt.demo").joinpath("phrases.yaml").read_text(encoding="utf-8")
        phrases = yaml.safe_load(text)
        self.rng = rng
        self.rows: dict[str, list[dict[str, str]]] = {}
        self.weights: dict[str, list[float]] = {}
        for group, table in phrases["groups"].items():
            columns = phrases["columns"].get(group, ["ja", "en"])
            lines = table.splitlines()
            self.rows[group] = [dict(zip(columns, line.split(" | "), strict=True)) for line in lines]
            # Zipf's law leaves some fillers rare, so that a model has something to get wrong.
            self.weights[group] = [1 if group == "sentence" else n**-1.5 for n in range(1, len(lines) + 1)]

    def draw(self, group: str) -> dict[str, str]:
        (row,) = self.rng.choices(self.rows[group], self.weights[group])
        fillers: dict[str, dict[str, str]] = {}
        for slot, slot_group, _ in _SLOT.findall(" ".join(row.values())):
            while slot not in fillers:
                filler = self.draw(slot_group)
                if all(filler["en"] != other["en"] for other in fillers.values()):  # no "a cough and a cough"
                    fillers[slot] = filler
        return {column: self._fill(text, column, fillers) for column, text in row.items()}

    def _fill(self, text: str, column: str, fillers: dict[str, dict[str, str]]) -> str:
        text = _WORDINGS.sub(lambda match: self.rng.choice(match[1].split("/")), text)
        return _SLOT.sub(lambda match: fillers[match[1]][match[3] or column], text)


def generate(seed: int = 0) -> dict[str, list[tuple[str, str]]]:
    """Return the train, dev and test splits as (ja, en) pairs. No Japanese sentence occurs twice."""
    rng = random.Random(seed)
    grammar = _Grammar(rng)
    translations = dict([README_EXAMPLE])
    while len(translations) < sum(SPLIT_SIZES.values()):
        sentence = grammar.draw("sentence")
        english = _SENTENCE_START.sub(lambda match: match[0].upper(), sentence["en"])
        translations.setdefault(sentence["ja"], english)
    example, *pairs = translations.items()
    rng.shuffle(pairs)  # small patterns run out early, so the order of drawing would skew the splits
    # Pairs with unique English go last, so that no dev or test reference can be memorised from train.
    occurrences = Counter(translations.values())
    pairs = [example, *sorted(pairs, key=lambda pair: occurrences[pair[1]] == 1)]
    splits = {}
    for split, size in SPLIT_SIZES.items():
        splits[split], pairs = pairs[:size], pairs[size:]
    return splits


def write_corpus(folder: Path) -> None:
    """Write {train,dev,test}.{ja,en}, one sentence pair per line, and a README.txt."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, pairs in generate().items():
        for side, language in enumerate(("ja", "en")):
            text = "".join(f"{pair[side]}\n" for pair in pairs)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8", newline="\n")
    (folder / "README.txt").write_text(NOTICE, encoding="utf-8", newline="\n")
