"""The experiment from end to end, and what a rerun reuses."""

import gzip
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import yaml
from conftest import TINY_CONFIG, finish, start, write_lines
from hugging_face import save_random

from mmnmt import UserError, load_system
from mmnmt.cli import main
from mmnmt.configs_folder import SHIPPED
from mmnmt.data.corpus import Corpus
from mmnmt.experiment import gpus, training
from mmnmt.experiment.figures import FIGURES
from mmnmt.experiment.pretrained import is_pretrained
from mmnmt.experiment.report import write_report
from mmnmt.experiment.settings import CorpusSettings, Download
from mmnmt.experiment.systems import Combination
from mmnmt.experiment.text_files import Texts

FILES = {"train": ["train.ja", "train.en"], "dev": ["dev.ja", "dev.en"], "test": ["test.ja", "test.en"]}
SYSTEMS = "l2r-1", "r2l-1", "reranking 1 + 1", "reranking 1 + 1, tuned weights"
MARKUP = "<script>alert(1)</script>"


def set_up(run, folder):
    for name in "train.ja", "train.en", "dev.ja", "dev.en":
        shutil.copy(run.folder / name, folder)
    write_lines(folder / "test.ja", [*run.dev_ja.read_text().splitlines(), f"父は{MARKUP}", ""])
    write_lines(folder / "test.en", [*run.dev_en.read_text().splitlines(), f"My father has {MARKUP}", ""])
    shutil.copy(TINY_CONFIG, folder / "model.yaml")
    settings = {"model": "model.yaml", "models_per_direction": 1, "word_penalties": [0, 1], "parallel": 2}
    settings |= {
        "pool": False,
        "fit": {"trainer": {"max_epochs": 2}},
        "corpus": {"source_lang": "ja", "target_lang": "en", **FILES},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(settings))
    return ["experiment", "--config", str(folder / "study.yaml"), "--out", str(folder / "out")]


@pytest.fixture(scope="module")
def finished(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    assert main.run(set_up(run, folder)) == 0
    return folder


@pytest.fixture
def rerun(finished, mmnmt, tmp_path, monkeypatch):
    """Runs a copy of the finished experiment, with members in this process. Gives the work that was done."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    work = []

    def train(members, _):
        for member in (member for member in members if not member.is_finished):
            work.append(f"train {member.name}")
            assert main.run(member.command[3:]) == 0
            member.finished_mark.touch()

    def watch(name, method):
        monkeypatch.setattr(
            Combination,
            method.__name__,
            lambda *given: work.append(f"{name} {given[0].name}") or method(*given),
        )

    monkeypatch.setattr(training, "train", train)
    watch("tune", Combination._tune)
    watch("test", Combination._decode_test)

    def again(*options):
        work.clear()
        result = mmnmt("experiment", "--config", tmp_path / "study.yaml", "--out", tmp_path / "out", *options)
        assert result.status == 0, result.err
        return set(work)

    return again


def results(folder):
    return json.loads((folder / "out/results.json").read_text())


def test_the_results_are_those_of_the_command_that_the_report_gives(finished, mmnmt):
    found = results(finished)
    assert [system["name"] for system in found["systems"]] == list(SYSTEMS)
    best = max(found["systems"], key=lambda system: system["dev_bleu"])
    lines = mmnmt(*shlex.split(found["command"])[1:], "--input", finished / "test.ja").lines
    references = (finished / "test.en").read_text().splitlines()
    assert best["bleu"] == pytest.approx(sacrebleu.corpus_bleu(lines, [references]).score)
    assert best["oracle_bleu"] >= best["bleu"] > 10 and best["name"] == found["best_on_dev"]
    assert [point["epoch"] for point in found["training_curves"]["r2l-1"]] == [1, 2]


def test_the_report_stands_alone_and_escapes_corpus_text(finished, tmp_path):
    found = results(finished)
    entry = {"text": MARKUP, "l2r": -1, "r2l": -2}
    change = {"source": MARKUP, "reference": MARKUP, "gain": -3, "before": entry, "after": entry}
    found["systems"][-1]["changes"]["losses"], found["settings"]["title"] = [change], MARKUP
    figures = write_report(found, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;") >= 6
    assert (
        page.count('src="') == page.count('src="data:image/png') == len(figures) == 4 and "href" not in page
    )


def test_a_rerun_redoes_exactly_what_a_change_affects(rerun, tmp_path):
    assert rerun() == rerun("--title", "Another") == set()
    write_lines(tmp_path / "test.en", ["Changed.", *(tmp_path / "test.en").read_text().splitlines()[1:]])
    assert rerun() == {f"test {name}" for name in SYSTEMS}
    assert rerun("--beam_size", 3) == {f"{step} {name}" for name in SYSTEMS for step in ("tune", "test")}
    assert rerun("--pool", "true") == {f"{step} {name}" for name in SYSTEMS[2:] for step in ("tune", "test")}
    assert len(rerun("--maximize", "chrf")) == 6 and results(tmp_path)["systems"][-1]["feature_weights"]
    more = rerun("--models_per_direction", 2)
    assert {step for step in more if step.startswith("train")} == {"train l2r-2", "train r2l-2"}
    assert "tune reranking 2 + 2" in more and "tune reranking 1 + 1" not in more
    (tmp_path / "model.yaml").write_text(TINY_CONFIG.read_text().replace("0.06", "0.05"))
    assert rerun("--member", 1) == {"train r2l-1"}


@pytest.mark.parametrize("gain", [1, 0])
def test_weights_are_tuned_on_the_pooled_lists_only_if_pooling_gains_on_dev(
    rerun, tmp_path, monkeypatch, gain
):
    measure = Combination.measure
    monkeypatch.setattr(
        Combination, "measure", lambda own: measure(own) | {"dev_bleu": gain * (own.kind == "pooled")}
    )
    rerun("--pool", "null")
    pooled, tuned = results(tmp_path)["systems"][-2:]
    assert pooled["name"] == "reranking 1 + 1, pooled" and tuned["feature_weights"].keys() == {"l2r", "r2l"}
    stored = yaml.safe_load((tmp_path / "out" / tuned["system_file"]).read_text())
    assert ("pooled" in tuned["name"]) == stored["decoder"]["pool"] == bool(gain)


def test_pretrained_members_combine_with_others_and_teach(rerun, mmnmt, tmp_path):
    save_random("t5", tmp_path)
    pairs = write_lines(tmp_path / "pairs.tsv", ["The man runs.\tDer Mann läuft.", "Two dogs.\tZwei Hunde."])
    corpus = {"source_lang": "en", "target_lang": "de", "dev": [pairs.name], "test": [pairs.name]}
    short = {"length_ratio": {"target": None}, "data": {"batch_size": 2}, "trainer": {"max_epochs": 4}}
    settings = {
        "corpus": corpus | {"train": [pairs.name] * 30},
        "model": ["model", "model", "model.yaml"],
        "r2l_model": ["model", "model.yaml", "model.yaml"],
        "models_per_direction": 3,
        "ensemble_sizes": [3],
        "fit": short,
        "fit_for": {"model": {"model": {"optimizer": {"init_args": {"rate": 0.02}}}}},
        "beam_size": 2,
        "word_penalties": [0],
        "student": {"model": "model", "fit": short | {"model.optimizer.rate": 0.02}},
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    assert "train student" in rerun() and rerun() == set()
    systems = {
        system["name"]: system for system in results(tmp_path)["systems"] + results(tmp_path)["students"]
    }
    assert {name: system["configs"] for name, system in systems.items() if "ensemble" in name} == {
        "l2r ensemble of 2 from l2r-1": "model",
        "r2l ensemble of 2 from r2l-2": "model.yaml",
    }
    assert systems["reranking, pretrained alone"]["models"] == 3
    assert systems["reranking 3 + 3, tuned weights"]["feature_weights"].keys() == {
        "l2r",
        "l2r_2",
        "r2l",
        "r2l_2",
    }
    for name in "reranking 3 + 3, pooled", "student":
        translator = load_system(tmp_path / "out" / systems[name]["system_file"])
        assert translator.translate(["Two dogs."]) == ["Zwei Hunde."]
        assert translator.decoder.generators(translator.system).models[0].origin["licence"] == "mit"
        assert translator.decoder.generators(translator.system).direction == "l2r"
    options = "experiment", "--config", tmp_path / "study.yaml", "--out", tmp_path / "out"
    mmnmt(*options, "--corpus.pretokenized", "true").refused("reads raw text")


def test_a_mistyped_path_is_not_taken_for_a_name_on_the_hub(tmp_path):
    (tmp_path / "recipes").mkdir()
    for name in "quik", "configs/quik", "recipes/big", "recipe/big.yaml", "./t5", "../t5", "a/b/c", "/t5":
        assert not is_pretrained(name, tmp_path)
    assert is_pretrained("google-t5/t5-small", tmp_path) and is_pretrained("t5.ckpt", tmp_path)


def test_members_of_two_configs_and_a_student(rerun, tmp_path):
    transformer = yaml.safe_load(TINY_CONFIG.read_text())
    transformer["model"]["network"] = {
        "class_path": "Transformer",
        "init_args": {"width": 16, "feed_forward": 16, "source_layers": 1, "target_layers": 1},
    }
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(transformer))
    student = {
        "model": "model.yaml",
        "fit": {"trainer": {"max_epochs": 1}},
        "translations": 2,
        "references": True,
    }
    options = [
        "--model",
        "[model.yaml, other.yaml]",
        "--models_per_direction",
        2,
        "--student",
        json.dumps(student),
    ]
    assert {"train l2r-2", "train student", "test student, --fast"} <= rerun(*options)
    assert rerun(*options) == set()
    found = results(tmp_path)
    assert found["systems"][-1]["configs"] == "model.yaml and other.yaml" and len(found["students"]) == 2
    (distilled,) = (tmp_path / "out/distilled").iterdir()
    targets = (distilled / "train.target").read_text().splitlines()
    assert targets[2::3] == (tmp_path / "train.en").read_text().splitlines() != targets[1::3]
    assert len(Corpus(next(distilled.glob("corpus-*"))).train[0]) == 900
    assert "The student beside its teacher" in (tmp_path / "out/report.html").read_text()


def test_a_reverse_model_joins_the_largest_reranker_and_redoes_nothing(rerun, mmnmt, tmp_path):
    name = "reranking 1 + 1, with reverse"
    assert rerun("--reverse_models", 1, "--member", 2) == {"train reverse-1"}
    new = name, f"{name}, tuned weights"
    assert rerun("--reverse_models", 1) == {f"{step} {own}" for own in new for step in ("tune", "test")}
    assert rerun("--reverse_models", 1) == set()
    system = results(tmp_path)["systems"][-2]
    assert (system["name"], system["models"]) == (name, 3) and name in (
        tmp_path / "out/report.html"
    ).read_text()

    predict = "predict", "--config", tmp_path / "out" / system["system_file"], "--input", tmp_path / "test.ja"
    assert mmnmt(*predict).lines == (tmp_path / "out" / system["translations"]).read_text().splitlines()
    assert "reverse_l2r=" in mmnmt(*predict, "--n_best", 2).lines[0]
    (reverse,) = tmp_path.glob("out/members/reverse-1-*/best.ckpt")
    back = mmnmt("predict", "--models", reverse, "--input", tmp_path / "dev.en").lines
    assert sacrebleu.corpus_chrf(back, [(tmp_path / "dev.ja").read_text().splitlines()]).score > 30


def test_the_sides_of_several_corpora_are_swapped(run, tmp_path):
    pairs = list(zip(*(path.read_text().splitlines() for path in (run.train_ja, run.train_en)), strict=True))
    table = write_lines(tmp_path / "a.tsv", [f"{n}\t{en}\t{ja}" for n, (ja, en) in enumerate(pairs[:40])])
    settings = CorpusSettings(
        "ja", "en", [str(table), *FILES["train"]], FILES["dev"], FILES["dev"], columns=[3, 2]
    )
    corpus = Corpus(Texts(settings, run.folder, tmp_path).swapped_corpus())
    targets = [
        corpus.text.target.decode(ids[ids > 0].tolist()) for ids in corpus.train[1].padded(np.arange(340))
    ]
    assert targets == [ja for ja, _ in pairs[:40] + pairs] and corpus.text.languages == ("en", "ja")
    assert corpus.dev_text == [(en, ja) for ja, en in Corpus(run.corpus).dev_text]


def test_reverse_models_need_two_languages(finished, mmnmt):
    options = "--config", finished / "study.yaml", "--out", finished / "out", "--reverse_models", 1
    mmnmt("experiment", *options, "--corpus.source_lang", "en-GB").refused("needs two languages")


def test_workers_on_two_gpus_give_the_same_results(finished, mmnmt, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "out/systems")
    monkeypatch.setattr(gpus, "gpus", lambda: ["cpu:0", "cpu:1"])
    monkeypatch.setattr(Combination, "load", None)  # this process must decode nothing
    result = mmnmt("experiment", "--config", tmp_path / "study.yaml", "--out", tmp_path / "out")
    assert result.status == 0 and "mmnmt: reranking 1 + 1: word penalty" in result.err
    for one, other in zip(results(finished)["systems"], results(tmp_path)["systems"], strict=True):
        assert one | {"sentences_per_second": 0} == other | {"sentences_per_second": 0}


def test_wandb_gets_the_tables_and_figures_in_the_members_group(rerun, tmp_path):
    shutil.rmtree(next((tmp_path / "out/members").glob("r2l-1-*")))
    rerun("--wandb_project", "test")
    records = list((tmp_path / "out").rglob("offline-run-*/*.wandb"))
    inspect = [sys.executable, "-m", "wandb", "leet", "inspect", "--json"]
    dumps = [subprocess.check_output([*inspect, record], text=True) for record in records]
    assert len(dumps) == 2 and all("mmnmt experiment (out)" in dump for dump in dumps)
    assert sum("model_count" in dump and "reranking_changes" in dump for dump in dumps) == 1


def test_a_killed_run_carries_on_and_a_failed_member_loses_no_other(run, mmnmt, tmp_path):
    command = [*set_up(run, tmp_path), "--parallel", 1, "--fit", "{trainer: {max_epochs: 8}}"]
    process = start(*command)
    while not (saved := list(tmp_path.glob("out/members/l2r*/last.ckpt"))) and process.poll() is None:
        time.sleep(0.05)
    os.kill(process.pid, signal.SIGKILL)  # its member must notice, save and stop
    folder = saved[0].parent
    while "stopped after step" not in (folder / "fit.log").read_text():
        time.sleep(0.05)
    finish(process)
    good = saved[0].read_bytes()
    saved[0].write_bytes(b"damaged")
    mmnmt(*command, "--parallel", 2).refused("l2r-1 failed", "not an mmnmt checkpoint", "fit.log")
    assert [path.parent.name[:5] for path in tmp_path.glob("out/members/*/finished")] == ["r2l-1"]
    saved[0].write_bytes(good)
    resumed = mmnmt(*command, "--member", 0)
    progress = r"epoch \d of 8: dev loss [\d.]+, greedy BLEU [\d.]+"
    own = re.findall(progress, (folder / "fit.log").read_text().rpartition("mmnmt: training l2r")[2])
    assert resumed.status == 0 and re.findall(f"l2r-1, ({progress})", resumed.err) == own != []
    assert (folder / "fit.log").read_text().count("epoch 1 of 8") == 1


@pytest.fixture
def served(run):
    """The tiny corpus behind a loopback server, as settings; and the requests made."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=run.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        downloads = {
            name: Download(
                f"http://127.0.0.1:{server.server_port}/{name}",
                hashlib.sha256((run.folder / name).read_bytes()).hexdigest(),
            )
            for name in FILES["train"] + FILES["dev"]
        }
        yield (
            CorpusSettings("ja", "en", FILES["train"], FILES["dev"], FILES["dev"], downloads=downloads),
            requests,
        )
        server.shutdown()


def test_files_are_downloaded_once_or_taken_from_a_folder(run, served, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    settings, requests = served
    (run.folder / "packed.gz").write_bytes(gzip.compress(run.train_ja.read_bytes()))
    packed = settings.downloads["train.ja"]
    packed.url, packed.unpack = packed.url.replace("train.ja", "packed.gz"), True
    for _ in range(2):
        assert Corpus(Texts(settings, Path(), tmp_path).corpus).checksum == Corpus(run.corpus).checksum
    assert len(requests) == 4
    settings.downloads["dev.en"].sha256 = "0" * 64
    with pytest.raises(UserError, match="SHA-256"):
        Texts(settings, Path(), tmp_path)
    settings.folder = str(run.folder)
    with pytest.raises(UserError, match=r"dev\.en is not the file"):
        Texts(settings, Path(), tmp_path / "local")
    assert len(requests) == 5 and len(list(tmp_path.glob("downloads/*/*"))) == 4


@pytest.mark.parametrize("config", ["tanaka50k", "multi30k", "multi30k_pretrained", "paper"])
def test_a_shipped_experiment_parses_and_names_its_missing_file(mmnmt, tmp_path, config):
    options = [
        "--config",
        SHIPPED / f"experiments/{config}.yaml",
        "--corpus.folder",
        tmp_path,
        "--out",
        tmp_path / "out",
    ]
    mmnmt("experiment", *options).refused("cannot read", tmp_path / "train.")


def test_dropped_pairs_and_held_out_lines_from_training_are_shown(run, finished, mmnmt, tmp_path, caplog):
    trained, held_out = (set(path.read_text().splitlines()) for path in (run.train_ja, run.dev_ja))
    leaked = sum(line in trained for line in run.dev_ja.read_text().splitlines())
    assert (
        trained & held_out
        and f"{leaked} of the 23 test sources also" in (finished / "out/report.html").read_text()
    )
    again = mmnmt("experiment", "--config", finished / "study.yaml", "--out", finished / "out")
    assert f"{leaked} of the 21 dev sources also" in again.out and "uses 300 of 300 pairs" in again.err

    settings = CorpusSettings("ja", "en", FILES["train"], FILES["dev"], FILES["dev"], max_length=7)
    texts = Texts(settings, run.folder, tmp_path)
    dropped = 1 - len(Corpus(texts.corpus).train[0]) / 300
    assert texts.data["warnings"][0] == f"{dropped:.0%} of the training pairs were dropped." in caplog.text


@pytest.mark.parametrize("name", ["model_count", "quality_and_time", "word_penalty"])
def test_the_charts_span_the_intervals(finished, name):
    found = results(finished)
    for index, point in enumerate([*found["systems"], *chain(*found["word_penalty_sweeps"].values())]):
        point |= {"bleu": 30 + index / 100, "bleu_interval": 2.5}
    low, high = FIGURES[name](found).axes[0].get_ylim()
    assert low <= 27.6 and high >= 32.5
