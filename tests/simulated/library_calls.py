"""How often, and under which settings, the product calls what would be cuDNN on a GPU."""

from contextlib import contextmanager
from unittest.mock import patch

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

    def lstm_settings():
        return {
            "autocast": torch.is_autocast_enabled(kind),
            "float32": torch.backends.cudnn.rnn.fp32_precision,
        }

    before = lstm_settings(), torch.backends.cuda.cudnn_sdp_enabled()
    with recording(nn.LSTM, "forward", lstm_settings) as lstm:
        translator = setting.translator("lstm", "l2r")
        torch.set_autocast_enabled(kind, True)
        translator.score(lines, lines)
        torch.set_autocast_enabled(kind, False)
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
        "cudnn attention": list(set(cudnn)),
        "settings restored": before == (lstm_settings(), torch.backends.cuda.cudnn_sdp_enabled()),
        "seedings": len(seedings),
        "int8": str(refusal.value),
    }
