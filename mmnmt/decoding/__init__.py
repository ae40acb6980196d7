"""The registry of decoders, and what they are built from. These names are the plug-in interface."""

from mmnmt.decoding.beam import Beam, EnsembleBeam
from mmnmt.decoding.bidirectional_rerank import BidirectionalRerank
from mmnmt.decoding.decoder import Decoder, register
from mmnmt.decoding.greedy import Greedy
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.list_rerank import ListRerank
from mmnmt.decoding.mbr import MinimumBayesRisk
from mmnmt.decoding.reranker import Reranker
from mmnmt.decoding.scorers import Scorer
from mmnmt.decoding.stochastic_beam import StochasticBeam
from mmnmt.decoding.system import System

__all__ = [
    "Beam",
    "BidirectionalRerank",
    "Decoder",
    "EnsembleBeam",
    "Greedy",
    "Hypothesis",
    "ListRerank",
    "MinimumBayesRisk",
    "Reranker",
    "Scorer",
    "Source",
    "StochasticBeam",
    "System",
    "best_first",
    "register",
]
