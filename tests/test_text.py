"""The text pipeline and n-best lines."""

import re
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from mmnmt.text import subwords
from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.characters import tidy
from mmnmt.text.nbest import NbestEntry
from mmnmt.text.pipeline import tokenizer_from_json
from mmnmt.text.subwords import EOS, RESERVED, WORD_BREAK, Subwords
from mmnmt.text.truecase import Truecaser
from mmnmt.text.word_rules import WordRules
from mmnmt.text.words import segmenter

MARKUP = "was <s> 9 </s> now <pad> <unk> ||| ▁ ok <0x0A>"
ENGLISH = [
    "The cat saw the dog. He ran, and he hid.",
    "Mr. Brown has a brown hat.",
    "Don't say I don't.",
    MARKUP,
]


def learn(language, lines, make=WordRules.for_target, **options):
    rules = make(language, **options)
    if rules.spaced and not rules.pretokenized:
        rules = replace(rules, truecaser=Truecaser.learn(lines, ["Mr"], rules.language))
    words = [WORD_BREAK.join(rules.split(line)) for line in lines * 3]
    return tokenizer_from_json(BpeTokenizer(rules, Subwords.learn(lambda: words, 500)).to_json())


SIDES = {
    "en": learn("en", ENGLISH),
    "fr": learn("fr", ["L'homme voit l'eau."]),
    "ja": learn("ja", ["頭が痛いです。", "東京へ行く。"]),
    "zh": learn("zh", ["我头疼。"]),
    "tr": learn("tr", ["İki gün ve iki gece.", "Ilık su ve ılık süt."]),
    "nl": learn("nl", ["IJs is ijs.", "Het is het."]),
    "bn": learn("bn", ["আমার মাথা ব্যথা করছে।"]),
    "th": learn("th", ["ฉันกำลังปวดหัว"]),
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
        ("en", "Take 1½ tablets: 10⁶ germs in 5\u00a0m², ﬁne ™."),
        ("fr", "«\u00a0Où avez-vous mal\u202f?\u00a0»"),
        ("bn", "বি\u09dfে ব\u09dc"),
        ("th", "น้ำ\u200bทำ"),
        ("tr", "İki gün. Iki. iki. Ilık. İlık. ılık"),
        ("fr", "L'homme dit : « Qu'est-ce ? »"),
    ],
)
def test_text_comes_back_unchanged(side, text):
    assert round_trip(side, text) == text


def test_tabs_and_runs_of_spaces_are_one_space():
    assert SIDES["en"].encode([" The\tcat   saw "]) == SIDES["en"].encode(["The cat saw"])


ODD = [*" .!?\"'(-\u3000\u00a0\u202f\u00ad\u200b\u200d\ufeff\u0307½⁶", "...", "頭", "DOTMULTI"]
WORDS = ["The", "the", "he", "Mr.", "İki", "Iki", "iki", "Ilık", "ılık", "IJs", "Ijs", "ijs"]
NO_CONTROLS = st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"])


def texts(pieces):
    return st.lists(st.sampled_from(pieces) | st.text(NO_CONTROLS, max_size=3), max_size=12).map("".join)


@pytest.mark.parametrize("side", SIDES)
@settings(max_examples=200)
@given(text=texts(ODD + WORDS))
def test_any_target_comes_back_as_written(side, text):
    assert round_trip(side, text) == re.sub(" +", " ", text).strip(" ")


@pytest.mark.parametrize("side", ["en", "ja"])
@given(text=texts([*"\t\x08\x0f\x85\u2028\r", *WORDS]))
def test_a_control_character_is_a_space(side, text):
    assert round_trip(side, text) == round_trip(side, re.sub("[\t\x08\x0f\x85\u2028\r]", " ", text))


@given(ids=st.lists(st.integers(0, len(SIDES["en"]) - 1), max_size=12))
def test_any_ids_decode_to_one_line_of_valid_text(ids):
    text = SIDES["en"].decode(ids)
    assert len(text.splitlines()) <= 1 and "\ufffd" not in text


def test_stray_bytes_print_nothing_and_whole_characters_stay():
    ids = [RESERVED.index(f"<0x{byte:02X}>") for byte in b"\xe9\xa0" + "頭".encode() + b"\x80"]
    assert SIDES["ja"].decode(ids) == "頭"


@pytest.mark.parametrize(
    ("side", "written", "expected"),
    [("tr", " iki gün sonra gel.", "İki gün sonra gel."), ("tr", " ılık", "Ilık"), ("nl", " ijs", "IJs")],
)
def test_a_sentence_gets_its_languages_own_capital(side, written, expected):
    rules = SIDES[side].rules
    assert rules.join(written) == expected and rules.split(expected)[0] == " " + written.split()[0]


def test_truecasing_lowers_only_sentence_starts_that_are_usually_lower():
    tokenized = SIDES["en"].rules.tokenized
    assert tokenized("The dog saw Mr. Brown. He hid The Cat.") == "the dog saw Mr. Brown . he hid The Cat ."
    assert tokenized("I ran. Don't!") == "I ran . don 't !"


def test_a_lower_cased_corpus_gets_no_truecaser():
    assert Truecaser.learn(["the cat .", "a dog ."], [], "en") is None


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
    words = [word for parts in segmenter(language, False, True)(runs) for word in parts]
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


@given(st.lists(st.text(st.sampled_from("the cat\t頭😀")), max_size=4))
@example([f"{number}\t\t😀" for number in range(200)])  # enough new words for a batch
def test_remembered_words_have_the_ids_that_whole_lines_get(lines):
    vocabulary = SIDES["en"].subwords
    assert vocabulary.encode(lines) == [own.ids for own in vocabulary._encoder.encode_batch(lines)]


def test_only_so_many_words_are_remembered(monkeypatch):
    monkeypatch.setattr(subwords, "_REMEMBERED_CHARACTERS", 50)
    side = learn("en", ENGLISH)
    for number in range(100):
        assert side.decode(*side.encode([f"The cat {number}."])) == f"The cat {number}."
        assert len("".join(side.subwords._word_ids)) <= 50
