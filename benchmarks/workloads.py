"""What is raced, and by whom."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Training:
    warmup_steps: int
    steps: int
    config: str | None = None  # a Transformer's, which "mmnmt shipped" follows in all but its batches


@dataclass(frozen=True)
class Workload:
    models: tuple[str, ...]
    ours: tuple[str, ...]
    peers: tuple[str, ...]  # the likely fastest first, which spares the others some trials
    sentences: int = 1000
    batch_sizes: tuple[int, ...] = (64, 32, 128)  # the first is tried first
    steps: int | None = None  # for untrained models
    rescorers: tuple[str, ...] = ()
    training: Training | None = None

    @property
    def all_models(self) -> tuple[str, ...]:
        return self.models + self.rescorers

    @property
    def is_single(self) -> bool:
        """Whether sentences come one at a time."""
        return self.batch_sizes == (1,)


_EXACT = ("mmnmt float32",)
_FAST = *_EXACT, "mmnmt fast", "mmnmt fast compile"
_INT8 = *_EXACT, "mmnmt int8", "mmnmt int8 compile"

_TORCH_PEERS = "eole int8", "opennmt float32", "eole float32"  # OpenNMT-py's int8 option changes nothing
_LSTM_PEERS = *_TORCH_PEERS, "marian int8", "marian float32"
_CTRANSLATE2_INT8 = "ctranslate2 int8 vmap", "ctranslate2 int8"
_TRANSFORMER_PEERS = (
    *_CTRANSLATE2_INT8,
    *("ctranslate2 float32 vmap", "ctranslate2 float32", "eole int8", "eole float32"),
)
_LSTM_TRAINERS = "opennmt float32", "eole float32", "marian float32"


def _four(name: str) -> tuple[str, ...]:
    return name, f"{name}#2", f"{name}#3", f"{name}#4"


def _transformer_training(config: str, batch_size: int, warmup_steps: int, steps: int) -> Workload:
    ours, peers = (*_EXACT, "mmnmt shipped"), ("eole float32", "eole bfloat16", "marian float32")
    sentences = batch_size * (warmup_steps + steps + 2)  # so that no epoch ends on the clock
    training = Training(warmup_steps, steps, config)
    return Workload((config,), ours, peers, sentences, (batch_size,), training=training)


# Marian cannot load these weights, and random ones never stop, so it has no part in the trained workloads.
WORKLOADS = {
    "paper": Workload(("paper",), _INT8, _LSTM_PEERS, 32, (16, 32), steps=15),
    "paper-4": Workload(_four("paper"), _INT8, _LSTM_PEERS, 16, (8, 16), steps=15),
    "paper-single": Workload(("paper",), _INT8, _LSTM_PEERS, 16, (1,), steps=15),
    "small": Workload(("small",), _FAST, _TORCH_PEERS),
    "small-4": Workload(_four("small"), _FAST, _TORCH_PEERS, 256, (32, 64)),
    "reranking": Workload(("r2l", "r2l#2"), _FAST, ("opennmt float32",), 500, rescorers=("l2r", "l2r#2")),
    "enja-16k": Workload(("enja",), _FAST, _TORCH_PEERS, batch_sizes=(32, 16, 64)),
    "transformer": Workload(("transformer",), _FAST, _TRANSFORMER_PEERS, batch_sizes=(32, 16, 64, 128)),
    "transformer-single": Workload(("transformer",), _FAST, _CTRANSLATE2_INT8, 100, (1,)),
    "train-small": Workload(("small",), _EXACT, _LSTM_TRAINERS, 10_000, (64,), training=Training(15, 30)),
    "train-paper": Workload(("paper",), _EXACT, _LSTM_TRAINERS, 2000, (64,), training=Training(1, 3)),
    "train-tiny": _transformer_training("transformer_tiny", 192, warmup_steps=2, steps=6),
    "train-base": _transformer_training("transformer_base", 64, warmup_steps=1, steps=3),
}
