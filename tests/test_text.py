"""The text pipeline and n-best lines."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from mmnmt.text.nbest import NbestEntry
from mmnmt.text.pipeline import Side, WordRules, tidy
from mmnmt.text.subwords import EOS, WORD_BREAK, Subwords
from mmnmt.text.truecase import Truecaser
from mmnmt.text.words import segmenter

MARKUP = "was <s> 9 </s> now <pad> <unk> ||| ▁ ok <0x0A>"
ENGLISH = [
    "The cat saw the dog. He ran, and he hid.",
    "Mr. Brown has a brown hat.",
    "Don't say I don't.",
    MARKUP,
]


def learn(language, lines, **options):
    spaced = language != "ja" and not options.get("pretokenized")
    rules = WordRules(language, truecaser=Truecaser.learn(lines, ["Mr"]) if spaced else None, **options)
    words = [WORD_BREAK.join(rules.split(line)) for line in lines * 3]
    return Side.from_json(Side(rules, Subwords.learn(lambda: words, 500)).json)


SIDES = {
    "en": learn("en", ENGLISH),
    "fr": learn("fr", ["L'homme voit l'eau."]),
    "ja": learn("ja", ["頭が痛いです。", "東京へ行く。"], nfkc=False),
    "zh": learn("zh", ["我头疼。"], nfkc=False),
    "given": learn("en", [MARKUP, "<s> </s> <s>x <0x0A>x"], pretokenized=True),
}


def round_trip(side, text):
    (ids,) = SIDES[side].encode([text])
    assert all(token > EOS for token in ids)
    return SIDES[side].decode(ids)


@pytest.mark.parametrize(
    ("side", "text"),
    [
        *((side, MARKUP) for side in SIDES),
        ("ja", "New York へ行く。3.14です。"),
        ("ja", "𠮷野家？　はい！👩‍⚕️😀"),
        ("en", "Don't take 2.5 mg (see https://a.example/x?y=1) & rest."),
        ("en", '"Why?" he asked. It’s the 1990s... iPhone users (e.g. the Joneses\') pay $5,300.'),
        ("en", "iPhone. ßig. İstanbul. THE END. the end"),
        ("fr", "L'homme dit : « Qu'est-ce ? »"),
    ],
)
def test_text_comes_back_unchanged(side, text):
    assert round_trip(side, text) == text


def test_tabs_and_runs_of_spaces_are_one_space():
    assert SIDES["en"].encode([" The\tcat   saw "]) == SIDES["en"].encode(["The cat saw"])


PIECES = st.sampled_from([*" .!?\"'(-\t\x08\x0f\u3000", "The", "the", "he", "Mr.", "...", "頭", "DOTMULTI"])
ANY_TEXT = st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join)


@pytest.mark.parametrize("side", SIDES)
@given(text=ANY_TEXT)
def test_any_unicode_survives_but_for_normalisation(side, text):
    expected = tidy(unicodedata.normalize("NFKC", text) if SIDES[side].rules.nfkc else text)
    assert round_trip(side, text) == expected
    assert [c for c in expected if c.isalnum()] == [
        c for c in SIDES[side].rules.normalize(expected) if c.isalnum()
    ]


@given(ids=st.lists(st.integers(0, len(SIDES["en"]) - 1), max_size=12))
def test_no_ids_decode_to_a_line_break(ids):
    assert len(SIDES["en"].decode(ids).splitlines()) <= 1


def test_truecasing_lowers_only_sentence_starts_that_are_usually_lower():
    tokenized = SIDES["en"].rules.tokenized
    assert tokenized("The dog saw Mr. Brown. He hid The Cat.") == "the dog saw Mr. Brown . he hid The Cat ."
    assert tokenized("I ran. Don't!") == "I ran . don 't !"


def test_a_lower_cased_corpus_gets_no_truecaser():
    assert Truecaser.learn(["the cat .", "a dog ."], []) is None


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@given(
    runs=st.lists(
        st.sampled_from(
            ["Mr.", "No.", "5", "end.", "he", "He", "don't", "l'eau", "1,000,", "(a)", "U.S.", "a-b", '"Go!"']
        ),
        max_size=8,
    )
)
def test_words_equal_those_of_moses_on_the_whole_line(language, runs):
    words = [word for parts in segmenter(language, False)(runs) for word in parts]
    assert words == MOSES[language].tokenize(" ".join(runs), escape=False)


MOSES = {language: MosesTokenizer(language) for language in ("en", "fr", "de")}


def test_japanese_is_cut_by_mecab():
    assert SIDES["ja"].rules.tokenized("頭が痛いです。") == "頭 が 痛い です 。"


@given(
    text=st.lists(st.sampled_from(["|", "|||", "\\", " ", MARKUP]) | st.text(max_size=2))
    .map("".join)
    .map(tidy),
    score=st.floats(-1e4, 0, width=16),
)
def test_an_n_best_line_reads_back(text, score):
    line = NbestEntry(7, text, {"l2r": score, "length": 3}, score).format()
    entry = NbestEntry.parse(line)
    assert line.count("|||") == 3
    assert (entry.line, entry.text, entry.total) == (7, text, pytest.approx(score))
    assert entry.features == pytest.approx({"l2r": score, "length": 3})
