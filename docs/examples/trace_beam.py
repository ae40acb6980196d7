"""Print the beam after each step: python trace_beam.py best.ckpt "A sentence." """

import sys

from mmnmt import Translator
from mmnmt.decoding import Beam
from mmnmt.search.beam import BeamSearch

translator = Translator.load(sys.argv[1], Beam(beam_size=3), word_penalty=0.5)
pieces, step = translator.system.team().target.pieces, BeamSearch.step


def traced(search, beam, state, selection, length, *more):
    beam, parents, state = step(search, beam, state, selection, length, *more)
    print(f"step {length + 1}\n  slot  from  token      log p     key")
    for slot, row in enumerate(zip(*(field[0].tolist() for field in beam), strict=True)):
        key, _, log_p, token, back_pointer, finished = row
        origin = back_pointer if back_pointer >= 0 else "-"
        print(
            f"  {slot:4}  {origin:>4}  {pieces[token].strip():8}{log_p:8.2f}{key:8.2f}"
            + "  finished" * finished
        )
    return beam, parents, state


BeamSearch.step = traced
print(*translator.translate(sys.argv[2:]))
