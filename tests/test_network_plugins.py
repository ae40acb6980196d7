"""A user's own network: trained, stored and loaded through --plugins."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from conftest import finish, start, tiny_fit, weights, write_lines

from mmnmt import Translator
from mmnmt.checkpoint import read_text_pipeline
from mmnmt.networks.contract import ARCHITECTURES

EXAMPLE = Path(__file__).parent.parent / "docs/examples/fixed_norm.py"
SIZES = ["--model.network.embedding_size", 32, "--model.network.hidden_size", 32, "--model.network.layers", 1]
SHORT = ["--trainer.max_epochs", 1, "--length_ratio.target", "null"]


def forget_plugins():
    for name in ARCHITECTURES.keys() - {"lstm", "transformer"}:
        del ARCHITECTURES[name]
    for name, module in sys.modules.items():
        if name.startswith("mmnmt_plugin_"):
            # Python lists subclasses until they are collected, and the parser would find these.
            for kind in vars(module).values():
                if isinstance(kind, type) and kind.__module__ == name:
                    kind.__qualname__ = f"forgotten.<locals>.{kind.__name__}"


@pytest.fixture(autouse=True)
def no_plugins_left():
    yield
    forget_plugins()


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    """By two processes, with the plug-in named last, by a relative path that is no identifier."""
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(EXAMPLE, folder / "my-net.py")
    options = ["--model.network", "FixedNormLstm", *SIZES, "--model.network.norm", 8, "--trainer.devices", 2]
    options += ["--data.batch_size", 8, "--checkpoints.keep_last", 2, "--plugins", "my-net.py"]
    result = finish(start(*tiny_fit(run.corpus, folder / "run", *options), cwd=folder))
    assert result.status == 0, result.err
    return folder / "run"


def test_the_example_translates_with_its_plugin_and_is_refused_without(run, mmnmt, trained):
    predict = ["predict", "--models", trained / "best.ckpt", "--input", run.dev_ja]
    mmnmt(*predict).refused("fixed_norm_lstm", "--plugins")
    assert read_text_pipeline(trained / "best.ckpt").language_pair == "ja-en"
    lines = mmnmt(*predict, "--plugins", EXAMPLE).lines
    assert sum(map(str.__eq__, lines, run.dev_en.read_text().splitlines())) >= 18
    system = Translator.load(trained / "best.ckpt").system
    network, ids = system.models[0].network(system.execution), torch.tensor([[5]])
    assert float(network.advance(ids, network.start(ids, ids > 0))[0].norm()) == pytest.approx(8)


def test_average_takes_the_plugin(mmnmt, trained, tmp_path):
    average = ["average", "--models", *trained.glob("epoch-*.ckpt"), "--out", tmp_path / "mean.ckpt"]
    mmnmt(*average).refused("fixed_norm_lstm", "--plugins")
    assert mmnmt(*average, "--plugins", EXAMPLE).status == 0
    assert weights(tmp_path / "mean.ckpt").keys() == weights(trained / "best.ckpt").keys()


def test_the_saved_config_brings_the_plugin_from_another_working_folder(mmnmt, trained, tmp_path):
    options = ["--trainer.devices", 1, "--data.batch_size", 16, "--trainer.default_root_dir", tmp_path]
    options += ["--ckpt_path", trained / "last.ckpt", "--trainer.max_epochs", 7]
    result = mmnmt("fit", "--config", trained / "config.yaml", *options)
    assert result.status == 0 and result.err.count("dev loss") == 1


def test_finetuning_does_not_turn_it_into_the_stock_network(run, mmnmt, trained, tmp_path):
    options = [
        "--plugins",
        EXAMPLE,
        "--finetune_from",
        trained / "best.ckpt",
        "--model.network.tie_output",
        False,
    ]
    mmnmt(*tiny_fit(run.corpus, tmp_path, *options)).refused("FixedNormLstm", "--model.network null")


def plugin_fit(run, folder, *lines):
    """The arguments that train the class `Mine`, whose file a config beside it names."""
    header = ["import dataclasses, pathlib, torch", "from mmnmt.networks import Lstm, register"]
    write_lines(folder / "mine.py", [*header, *lines])
    config = write_lines(folder / "mine.yaml", ["model: {network: Mine}", "plugins: [mine.py]"])
    return tiny_fit(run.corpus, folder / "run", "--config", config, *SIZES, *SHORT)


@pytest.mark.parametrize(
    ("lines", "phrase"),
    [
        (["class Mine(Lstm): pass"], "not registered"),
        (["class Mine(Lstm): name = 'mine'"], "not registered"),
        (["@register('lstm')", "class Mine(Lstm): pass"], "already exists"),
        (
            [
                "@register('mine')",
                "@dataclasses.dataclass(frozen=True)",
                "class Mine(Lstm): table: pathlib.Path = pathlib.Path('table')",
            ],
            "cannot store",
        ),
    ],
)
def test_a_network_that_would_not_load_as_itself_is_refused_before_training(
    run, mmnmt, tmp_path, lines, phrase
):
    mmnmt(*plugin_fit(run, tmp_path, *lines)).refused(phrase)
    assert not (tmp_path / "run").exists()


def test_a_buffer_that_is_not_stored_is_computed_on_loading(run, mmnmt, tmp_path):
    lines = [
        "@register('mine')",
        "class Mine(Lstm):",
        "    def build(self, *sizes):",
        "        network = super().build(*sizes)",
        "        network.register_buffer('positions', torch.arange(3), persistent=False)",
        "        return network",
    ]
    assert mmnmt(*plugin_fit(run, tmp_path, *lines)).status == 0
    system = Translator.load(tmp_path / "run/best.ckpt").system
    assert system.models[0].network(system.execution).positions.tolist() == [0, 1, 2]


def test_a_missing_plugin_is_one_line(run, mmnmt, tmp_path):
    mmnmt(*tiny_fit(run.corpus, tmp_path, "--plugins", "absent.py")).refused("absent.py", "not a file")
