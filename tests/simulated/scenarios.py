"""Uses of the product that must give the same results on any device. Each returns plain values."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from conftest import TRANSFORMER_CONFIG, Run, logged, tiny_fit, write_lines
from toys import pipeline, random_lstm, random_transformer

from mmnmt.cli import main
from mmnmt.decoding import Beam, BidirectionalRerank, EnsembleBeam, Greedy, MinimumBayesRisk, StochasticBeam
from mmnmt.text.subwords import RESERVED
from mmnmt.translator import Translator
from simulated.accelerator import TRAINER_OPTIONS

SOURCES, TARGETS = ["x y z", "y", "z x"], ["a b c a", "b", "c c a"]
_NETWORKS = {"lstm": random_lstm, "transformer": random_transformer}
_BEAM = {"beam_size": 3, "max_length": 5}
_DECODERS = {  # with the directions of their models
    "greedy": (Greedy(max_length=5), "l2r"),
    "beam": (Beam(**_BEAM), "r2l"),
    "ensemble_beam": (EnsembleBeam(**_BEAM), "l2r l2r"),
    "stochastic_beam": (StochasticBeam(**_BEAM, temperature=1.5), "l2r l2r"),
    "pooled_rerank": (BidirectionalRerank(**_BEAM, pool=True), "l2r l2r r2l"),
    "low_memory_rerank": (BidirectionalRerank(**_BEAM, low_memory=True), "l2r r2l r2l"),
    "mbr": (MinimumBayesRisk(**_BEAM), "l2r r2l"),
}
_MODES = {"exact": {}, "fast": {"fast": True, "precision": "float32"}}  # the CPU's choice would be int8
_OPTIMIZERS = {
    "sgd": {"class_path": "Sgd", "init_args": {"rate": 1.0}},
    "muon": {"class_path": "Muon", "init_args": {"rate": 0.03, "adamw_rate": 0.03}},
}


@dataclass(frozen=True)
class Setting:
    device: str
    run: Run  # the suite's corpus and checkpoints
    folder: Path  # for what the scenarios write

    def command(self, *arguments):
        place = ["--trainer.accelerator", "cpu"] if self.device == "cpu" else TRAINER_OPTIONS
        assert main.run([*map(str, arguments), *place]) == 0

    def translator(self, network, directions, decoder=None, **options):
        text = pipeline(["a", "b", "c"])
        models = [_NETWORKS[network](text, seed, own) for seed, own in enumerate(directions.split())]
        for model in models:  # a shortlist that leaves most of the bytes out
            model.shortlist = replace(model.shortlist, common=np.arange(len(RESERVED), len(text.target)))
        return Translator.load(models, decoder, word_penalty=0.5, seed=1, device=self.device, **options)

    def few_pairs(self):
        """The files of three dev pairs."""
        files = self.run.dev_ja, self.run.dev_en
        return [write_lines(self.folder / own.name, own.read_text("utf-8").splitlines()[:3]) for own in files]


def decode(name, network, options, setting):
    decoder, directions = _DECODERS[name]
    translator = setting.translator(network, directions, decoder, **options)
    lists = translator.n_best(SOURCES, decoder.list_size(translator.system))
    return [[[own.text, own.total, own.features] for own in found] for found in lists]


def score(network, options, setting):
    return setting.translator(network, "l2r l2r r2l", **options).score(SOURCES, TARGETS)


def score_in_bfloat16(network, setting):
    """What `fast` means on a recent GPU. Devices round differently, so float32 is what is compared."""
    unrounded = score(network, _MODES["fast"], setting)
    rounded = score(network, {"fast": True, "precision": "bfloat16"}, setting)
    np.testing.assert_allclose(rounded, unrounded, rtol=0.03)
    return unrounded


def predict_command(setting):
    output, run = setting.folder / "predicted", setting.run
    models = ["--models", run.l2r, run.l2rb, run.r2l]
    setting.command("predict", *models, "--input", setting.few_pairs()[0], "--output", output)
    return output.read_text("utf-8").splitlines()


def score_command(setting):
    output, (source, target) = setting.folder / "scores", setting.few_pairs()
    files = ["--source", source, "--target", target, "--output", output]
    setting.command("score", "--models", setting.run.l2r, setting.run.r2l, *files)
    return list(map(float, output.read_text().split()))


def tune_command(setting):
    output, models = setting.folder / "system.yaml", ["--models", setting.run.l2r, setting.run.l2rb]
    options = ["--length_ratio", 1.1, "--decoder.beam_size", 3, "--decoder.max_length", 12]
    setting.command("tune", *models, *options, "--dev", *setting.few_pairs(), "--out", output)
    return yaml.safe_load(output.read_bytes())["word_penalty"]


def fit(network, optimizer, setting, name=""):
    """Two epochs of three updates. The CPU then opens the checkpoint, whichever device wrote it."""
    corpus, folder, pairs = (
        setting.folder / "corpus",
        setting.folder / network / optimizer / name,
        setting.few_pairs(),
    )
    if not corpus.exists():
        assert main.run(list(map(str, setting.run.prepare(corpus, "--dev", *pairs)))) == 0
    options = {
        "model.optimizer": yaml.safe_dump(_OPTIMIZERS[optimizer]),
        "model.network.dropout": 1e-9,  # dropout runs, but devices need not draw alike
        "model.label_smoothing": 0.1,
        "checkpoints.average_last": 2,
        "length_ratio.beam_size": 2,
        "trainer.max_epochs": 2,
        "trainer.limit_train_batches": 3,
        "seed_everything": 0,
    }
    config = ["--config", TRANSFORMER_CONFIG] if network == "transformer" else []
    setting.command(*tiny_fit(corpus, folder, *config, *(f"--{key}={own}" for key, own in options.items())))

    translator = Translator.load(folder / "best.ckpt", Greedy(max_length=5), device="cpu")
    sources, references = (own.read_text("utf-8").splitlines() for own in pairs)
    return {
        "val_loss": logged(folder, "val_loss"),
        "word_penalty": translator.system.models[0].word_penalty,
        "translations": translator.translate(sources),
        "scores": translator.score(sources, references),
    }


SCENARIOS = {
    **{
        f"{decoder}-{network}-{mode}": partial(decode, decoder, network, options)
        for decoder in _DECODERS
        for network in _NETWORKS
        for mode, options in _MODES.items()
    },
    **{
        f"score-{network}-{mode}": partial(score, network, options)
        for network in _NETWORKS
        for mode, options in _MODES.items()
    },
    **{f"score-{network}-bfloat16": partial(score_in_bfloat16, network) for network in _NETWORKS},
    **{command.__name__: command for command in (predict_command, score_command, tune_command)},
    **{
        f"fit-{network}-{optimizer}": partial(fit, network, optimizer)
        for network in _NETWORKS
        for optimizer in _OPTIMIZERS
    },
}
