"""Source text as people type it: odd characters, capitals, several sentences a line, language codes."""

import itertools
import re
import sys
import unicodedata

import pytest
from conftest import write_lines
from hypothesis import given
from hypothesis import strategies as st
from test_formats import V1
from test_text import learn
from toys import pipeline, random_lstm

from mmnmt import Translator, UserError
from mmnmt.checkpoint import load_model
from mmnmt.data.corpus import Corpus
from mmnmt.data.prepare import prepare
from mmnmt.decoding import Beam, StochasticBeam
from mmnmt.evaluation.scores import bleu_metric
from mmnmt.text.characters import fold
from mmnmt.text.languages import language_code, refuse_swapped
from mmnmt.text.sentences import split_sentences
from mmnmt.text.word_rules import WordRules

FEVER, COUGH = "私は熱があります。", "母は咳があります。"
ENGLISH = learn(
    "en",
    [
        "The man in a red shirt is at the bench with a bill.",
        "Now I don't see Tom at NASA, and he is a brown dog.",
        "He met Mr. Brown in New York with his new dog.",
    ],
    WordRules.for_source,
)


@pytest.mark.parametrize("text", ["1½錠", "10⁶個", "10⁻³", "2ⁿ", "x²", "①3錠", "①②", "101₂", "5㎡3室", "1.½"])
def test_folding_changes_no_value(text):
    assert fold(text) == text


@pytest.mark.parametrize(
    ("text", "folded"),
    [("２５０ｍｇ", "250mg"), ("ｶﾞｰｾﾞ", "ガーゼ"), ("ﬁne™", "fineTM"), ("① ½ H₂O 5㎡", "1 1⁄2 H2O 5m2")],
)
def test_harmless_forms_are_folded(text, folded):
    assert fold(text) == folded


def test_no_character_at_all_folds_into_a_neighbouring_number():
    for character in map(chr, range(sys.maxunicode)):
        if unicodedata.decomposition(character) and not character.isdecimal():
            assert re.findall(r"\d+", fold(f"7{character}"))[0] == "7", character
            assert re.findall(r"\d+", fold(f"{character}7"))[-1] == "7", character


@given(
    places=st.lists(st.tuples(st.integers(0, 20), st.sampled_from("\u00ad\u200b\u200c\u200e\u2060\ufeff")))
)
def test_invisible_characters_change_nothing(places):
    clean = text = "The man isn't at NASA."
    for place, character in places:
        text = text[:place] + character + text[place:]
    assert ENGLISH.encode([text]) == ENGLISH.encode([clean])


@pytest.mark.parametrize("text", ["می\u200cخواهم", "ර්\u200dය", "👩\u200d⚕️"])
def test_joiners_that_a_script_needs_are_kept(text):
    assert fold(text) == text


def test_a_line_with_nothing_to_see_is_blank(run):
    assert Translator.load(run.l2r).translate(["\u200b", " \u00ad\u200d\ufe0f"]) == ["", ""]


@pytest.mark.parametrize(
    "ordinary", ["The man in a red shirt is at the bench.", "Now I don't see Tom at NASA."]
)
def test_capitals_and_title_case_read_as_ordinary_case(ordinary):
    titled = " ".join(
        word[0].upper() + word[1:] if word not in ("a", "in") else word for word in ordinary.split()
    )
    assert ENGLISH.encode([ordinary.upper(), titled]) == ENGLISH.encode([ordinary] * 2)


@pytest.mark.parametrize(
    "text", ["He met Mr. Brown.", "I see Bill Brown in the US.", "Tom is at NASA.", "York"]
)
def test_names_and_acronyms_in_ordinary_sentences_are_untouched(text):
    assert ENGLISH.encode([text]) == ENGLISH.subwords.encode(["\t".join(ENGLISH.rules.split(text))])


def test_a_title_may_have_lower_case_after_a_hyphen():
    assert ENGLISH.encode(["He Is A Dog-loving Man."]) == ENGLISH.encode(["He is a dog-loving man."])


def test_short_titles_and_acronyms_in_capitals():
    assert ENGLISH.encode(["He Is a Man.", "I Don't See", "THE NASA DOG"]) == ENGLISH.encode(
        ["He is a man.", "I don't see", "The NASA dog"]
    )


@pytest.mark.parametrize(("trained", "typed"), ["'’", "’'", "'´"])
def test_an_apostrophe_reads_as_the_one_in_training(trained, typed):
    side = learn("en", [f"I don{trained}t know."], WordRules.for_source)
    assert side.encode([f"I don{typed}t know."]) == side.encode([f"I don{trained}t know."])
    assert trained in side.decode(side.encode([f"I don{typed}t know."])[0])


def test_each_sentence_of_a_quotation_is_quoted_and_a_lists_numbers_are_kept(run):
    assert split_sentences('"Go now. Come back." She left.', "en") == [
        '"Go now."',
        '"Come back."',
        "She left.",
    ]
    translation = Translator.load(run.l2r).translate([f"1. {FEVER}2. {COUGH}"])
    assert translation == ["1. I have a fever. 2. My mother has a cough."]


def test_file_names_and_scripts_show_a_wrong_side(run, tmp_path, caplog):
    german, english = (write_lines(tmp_path / f"text.{code}", ["Ja, so"]) for code in ("de", "en"))
    for files in [german, english], [english, english]:
        with pytest.raises(UserError, match="its name says"):
            prepare("en", "de", files, files, tmp_path / "corpus")
    prepare("ja", "en", [german, english], [german, english], tmp_path / "corpus")
    assert "is not in the script of ja" in caplog.text


def test_a_model_of_lower_cased_text_gets_lower_case():
    side = learn("en", ["the man runs ."], WordRules.for_source, pretokenized=True)
    assert side.encode(["The MAN runs ."]) == side.encode(["the man runs ."])


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("ja", "頭が痛いです。|熱があります。|3日前からです。"),
        ("ja", "「大丈夫?」と彼は言った。|とても疲れた。"),
        ("ja", "4.|油を熱する。|「はい。」|「3つです。」"),
        ("en", '"Why?" he asked. |Mr. Brown takes 2.5 mg. |See a.example/x?Y=1 now. ...'),
        ("en", "A 6\" man runs. |'Tis a dog. |The boys' pizza is 12\". |A man runs.|A dog barks."),
        ("en", "1. |Open it. |2. |Close it."),
        ("fr", "Puis M. Adams part. |Ça va ? |Oui."),
        ("hi", "मैं ठीक हूँ। |आप कैसे हैं?"),
    ],
)
def test_a_line_is_cut_between_sentences_only(language, line):
    assert split_sentences(line.replace("|", ""), language) == [part.strip() for part in line.split("|")]


@pytest.mark.parametrize("language", ["ja", "en", "xx"])
@given(line=st.lists(st.sampled_from([*'。.?! 「」"3と頭Aa…']) | st.text(max_size=2)).map("".join))
def test_cutting_loses_no_text(language, line):
    line = WordRules.for_source(language).normalize(line)
    sentences = split_sentences(line, language)
    assert re.sub('[\\s"「」]', "", "".join(sentences)) == re.sub('[\\s"「」]', "", line) and (
        all(sentences) or not line
    )


def test_each_sentence_of_a_line_is_translated(run, mmnmt, tmp_path):
    command = [
        "predict",
        "--models",
        run.l2r,
        run.r2l,
        "--input",
        write_lines(tmp_path / "in", [FEVER + COUGH, COUGH]),
    ]
    assert mmnmt(*command).lines == ["I have a fever. My mother has a cough.", "My mother has a cough."]
    assert mmnmt(*command, "--split_sentences", "false").lines[0].count(".") == 1


def test_an_n_best_list_holds_the_best_joins(run):
    translator, sentences = Translator.load(run.l2r, Beam(beam_size=6)), [FEVER, COUGH, FEVER]
    joins = sorted(
        itertools.product(*translator.n_best(sentences, 6)),
        key=lambda parts: -sum(part.total for part in parts),
    )
    found = translator.n_best(["".join(sentences)], 6)[0]
    assert [entry.total for entry in found] == pytest.approx(
        [sum(p.total for p in parts) for parts in joins[:6]]
    )
    assert found[0].text == " ".join(part.text for part in joins[0])
    assert found[0].length == sum(part.length for part in joins[0])


def test_tokens_samples_and_scores_stay_whole(run):
    (sample,) = Translator.load(run.l2r, StochasticBeam(), seed=0).n_best([FEVER + COUGH], 1)[0]
    (score,) = Translator.load(run.l2r).score([FEVER + COUGH], [sample.text])
    assert sample.length == len(sample.tokens) + 1 and score == pytest.approx(
        sample.log_probability, abs=1e-4
    )
    (best,) = Translator.load([random_lstm(pipeline("abc"), 0)]).n_best(["One . Two ."], 1)[0]
    assert best.length == len(best.tokens) + 1


@pytest.mark.parametrize(
    ("languages", "pretokenized", "usual", "unusual"),
    [
        (("ja", "en"), True, "私 は 熱 が あ り ま す 。", FEVER),
        (("ja", "en"), False, FEVER, "私 は 熱 が あ り ま す 。"),
        (("ja", "en"), False, FEVER, "I have a fever."),
        (("en", "de"), True, "i have a fever .", "i have a fever."),
    ],
)
def test_input_unlike_the_training_text_is_announced_once(caplog, languages, pretokenized, usual, unusual):
    text = pipeline("abc", [" ", ".", " .", "熱" if "ja" in languages else "x"], languages, pretokenized)
    text.source.subwords.merges.append((" ", "."))
    translator = Translator.load([random_lstm(text, 0)])
    translator.translate([usual] * 2)
    assert "does not look like" not in caplog.text
    for _ in range(2):
        translator.translate([unusual] * 2)
    assert caplog.text.count("does not look like the model's training text") == 1


def test_language_codes_resolve_to_their_rules(tmp_path, caplog):
    assert list(map(language_code, ["rus", "ces", "por", "jpn_Jpan", "cmn", "JP"])) == [
        "ru",
        "cs",
        "pt",
        "ja",
        "zh",
        "ja",
    ]
    assert [bleu_metric(code, False).tokenizer_signature for code in ("wuu", "dz", "no")] == [
        "zh",
        "char",
        "13a",
    ]
    pairs = write_lines(tmp_path / "pairs.tsv", ["Er kam bzw. ging.\tJá a např. ty."])
    prepare("ger", "ces", [pairs], [pairs], tmp_path / "known")
    assert "např" in Corpus(tmp_path / "known").text.target.rules.truecaser.abbreviations and not caplog.text
    prepare("de", "xq", [pairs], [pairs], tmp_path / "unknown")
    assert "xq is not a known language code" in caplog.text


def test_norwegian_is_not_read_as_false(mmnmt, tmp_path):
    text, config = write_lines(tmp_path / "no", ["Jeg har vondt i hodet."]), tmp_path / "config.yaml"
    config.write_text("target_lang: no")
    for options in ["--config", config], ["--target_lang", "no"]:
        assert "100.00" in mmnmt("evaluate", "--reference", text, *options, text).out


@pytest.mark.parametrize("swapped", [["dev"], ["train"], ["train", "dev"]])
def test_files_given_the_wrong_way_round_are_refused(run, tmp_path, swapped):
    files = {"train": [run.train_ja, run.train_en], "dev": [run.dev_ja, run.dev_en]}
    files |= {name: files[name][::-1] for name in swapped}
    with pytest.raises(UserError, match="Give the ja side first"):
        prepare("ja", "en", files["train"], files["dev"], tmp_path / "corpus")


def test_tune_and_score_refuse_swapped_files(run, mmnmt):
    mmnmt("tune", "--models", run.l2r, "--dev", run.dev_en, run.dev_ja).refused("Give the ja side first")
    mmnmt("score", "--models", run.l2r, "--source", run.dev_en, "--target", run.dev_ja).refused(
        "ja side first"
    )


def test_pairs_that_the_scripts_do_not_settle_pass():
    for pair, languages in [
        (("Guten Tag", "Good day"), ("en", "de")),
        (("Dobar dan", "Good day"), ("sr", "en")),
        (("Windows 10をinstallする", "Install Windows 10"), ("ja", "en")),
        (("Салом", "Zdravo"), ("uz-Cyrl", "sr-Latn")),
    ]:
        assert refuse_swapped([pair], *languages, "dev") is None


def test_a_version_1_model_gets_the_source_fixes_and_keeps_its_spelling():
    text = load_model(V1 / "lstm.ckpt").text
    assert text.source.decode(text.source.encode(["1½錠\u00ad１"])[0]) == "1½錠1"
    assert text.target.decode(text.target.encode(["A ﬁne\u00a0day"])[0]) == "A fine day"
