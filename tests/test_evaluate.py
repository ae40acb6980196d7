import json
import subprocess
import sys
import unicodedata

import pytest
import sacrebleu
from conftest import write_lines

REFERENCES = {
    "ja": ["頭がとても痛いので休みます。", "薬を毎日飲んでください。"],
    "en": ["I have a fever, Mr. Tanaka.", "My mother has some pain."],
}
OUTPUTS = {
    "ja": ["頭がとても痛いから休みます。", "薬を毎日飲んで。"],
    "en": ["I have a fever, Tanaka.", "Today my mother has some pain."],
}


@pytest.fixture
def files(tmp_path):
    return lambda code: (
        write_lines(tmp_path / "ref", REFERENCES[code]),
        write_lines(tmp_path / "out", OUTPUTS[code]),
    )


@pytest.mark.parametrize(("language", "tokenizer"), [("ja", "ja-mecab"), ("en", "13a")])
def test_scores_equal_the_sacrebleu_commands(mmnmt, files, language, tokenizer):
    reference, output = files(language)
    command = [sys.executable, "-m", "sacrebleu", reference, "-i", output, "-l", f"xx-{language}", "-w", "2"]
    bleu, chrf = json.loads(
        subprocess.run([*command, "-m", "bleu", "chrf"], capture_output=True, check=True).stdout
    )
    table = mmnmt("evaluate", "--reference", reference, "--target_lang", language, output, reference)
    first, second = (line.split() for line in table.lines[1:3])
    assert [float(first[0]), float(first[1])] == [bleu["score"], chrf["score"]] and bleu["score"] > 20
    assert f"ratio = {first[2]}" in bleu["verbose_score"] and second[0] == "100.00"
    assert bleu["signature"] in table.out and f"tok:{tokenizer}" in table.out


def test_the_papers_bleu_is_on_truecased_words(mmnmt, files, run):
    reference, output = files("en")
    result = mmnmt(
        "evaluate", "--reference", reference, "--target_lang", "en", "--paper_bleu", run.l2r, "--json", output
    )
    outputs = ["I have a fever , Tanaka .", "today my mother has some pain ."]
    references = ["I have a fever , Mr. Tanaka .", "My mother has some pain ."]
    expected = sacrebleu.corpus_bleu(outputs, [references], tokenize="none", force=True).score
    assert json.loads(result.out)[str(output)]["paper_bleu"] == pytest.approx(expected)


def test_unequal_line_counts_are_refused(mmnmt, files):
    reference, output = files("en")
    write_lines(output, ["one"])
    mmnmt("evaluate", "--reference", reference, "--target_lang", "en", output).refused(
        output, "1 lines", reference, 2
    )


def test_significance_equals_the_sacrebleu_commands(mmnmt, run, tmp_path):
    lines = run.dev_en.read_text().splitlines()
    outputs = [
        write_lines(tmp_path / old, [line.replace(old, "the") for line in lines]) for old in ("has", "some")
    ]
    command = [sys.executable, "-m", "sacrebleu", run.dev_en, "-i", *outputs, "--paired-bs", "-f", "json"]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[1]["BLEU"]
    result = mmnmt(
        "evaluate", "--reference", run.dev_en, "--target_lang", "en", "--significance", "--json", *outputs
    )
    found = json.loads(result.out)[str(outputs[1])]
    assert [found["bleu_p_value"], found["bleu_interval"]] == pytest.approx(
        [expected["p_value"], expected["ci"]]
    )


def test_every_reference_counts_as_in_sacrebleu(mmnmt, files, tmp_path):
    reference, output = files("en")
    second = ["I have a fever, Tanaka!", "Today my mother has pain."]
    references = ["--reference", reference, "--reference", write_lines(tmp_path / "second", second)]
    found = json.loads(mmnmt("evaluate", *references, output, "--target_lang", "en", "--json").out)[
        str(output)
    ]
    for name, score in ("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf):
        assert found[name] == pytest.approx(score(OUTPUTS["en"], [REFERENCES["en"], second]).score)


def test_the_references_encoding_is_not_applied_to_mmnmts_output(mmnmt, tmp_path):
    text = "Die Größe der Tür ändert sich."
    (reference := tmp_path / "reference").write_text(text, "cp1252")
    command = ["evaluate", "--reference", reference, "--target_lang", "de", "--encoding", "cp1252"]
    assert mmnmt(*command, write_lines(tmp_path / "output", [text])).lines[1].split()[0] == "100.00"
    mmnmt(*command, reference).refused("--translation_encoding")
    assert "100.00" in mmnmt(*command, reference, "--translation_encoding", "cp1252").out


def test_blank_lines_at_the_end_are_ignored_and_decomposed_accents_named(mmnmt, tmp_path):
    text = ["Zwei Männer stehen am Herd.", "Ein Mädchen läuft über die Wiese."]
    command = ["evaluate", "--target_lang", "de", write_lines(tmp_path / "out", text), "--reference"]
    padded = mmnmt(*command, write_lines(tmp_path / "padded", [*text, "", " "]))
    assert padded.lines[1].split()[0] == "100.00" and not padded.err
    decomposed = write_lines(tmp_path / "nfd", [unicodedata.normalize("NFD", line) for line in text])
    assert "nfd is not in Unicode's form NFC" in mmnmt(*command, decomposed).err
