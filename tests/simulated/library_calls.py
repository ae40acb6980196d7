"""How often, and under which settings, the product calls what would be cuDNN on a GPU."""

from contextlib import contextmanager
from unittest.mock import call, patch

import pytest
import torch
from torch import nn

from mmnmt import UserError
from simulated.scenarios import fit


@contextmanager
def recording(owner, name, observe=lambda: None):
    seen, original = [], getattr(owner, name)
    with patch.object(owner, name, lambda *given: seen.append(observe()) or original(*given)):
        yield seen


def library_calls(setting):
    kind, lines = torch.device(setting.device).type, ["x", "x y", "x y z"]

    def settings():
        return torch.backends.cudnn.rnn.fp32_precision, torch.backends.cuda.cudnn_sdp_enabled()

    # The device has no autocast, so what counts is that the product asks for none.
    before, autocast = settings(), patch.object(torch, "autocast", wraps=torch.autocast)
    with recording(nn.LSTM, "forward", lambda: settings()[0]) as lstm, autocast as asked:
        setting.translator("lstm", "l2r").score(lines, lines)
    with recording(
        nn.functional, "scaled_dot_product_attention", torch.backends.cuda.cudnn_sdp_enabled
    ) as cudnn:
        setting.translator("transformer", "l2r").score(lines, lines)
    with recording(torch, "manual_seed") as seedings:
        fit("lstm", "sgd", setting, "seedings")
    with pytest.raises(UserError) as refusal:
        setting.translator("lstm", "l2r", precision="int8").translate(lines)
    return {
        "lstm": lstm,
        "autocast off": asked.call_args_list == [call(kind, enabled=False)],
        "cudnn attention": list(set(cudnn)),
        "settings restored": before == settings(),
        "seedings": len(seedings),
        "int8": str(refusal.value),
    }
