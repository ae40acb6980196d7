"""A Hugging Face translation model as an ordinary checkpoint."""

import base64
from pathlib import Path
from typing import Any

import torch

from mmnmt.checkpoint import describe, write_checkpoint
from mmnmt.errors import UserError
from mmnmt.pretrained import hub
from mmnmt.pretrained.families import FAMILIES
from mmnmt.pretrained.languages import set_languages, tag_tokens
from mmnmt.text.languages import language_code
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.pretrained_tokenizer import PretrainedTokenizer
from mmnmt.text.tokenizer import SpecialIds

WORD_PENALTY = 0.25  # docs/pretrained.md has the measurements


def import_model(
    name: str, source_lang: str, target_lang: str, out: Path, prompt: str | None = None
) -> dict[str, Any]:
    """Write a self-contained checkpoint, and give its origin.

    Args:
        name: The model's name on Hugging Face, or its folder.
        source_lang: Language code of the source, such as en.
        target_lang: Language code of the target, such as de.
        out: The checkpoint to write.
        prompt: Text to put before each source. By default the model's own for the pair, if it has one.
    """
    languages = language_code(source_lang), language_code(target_lang)
    with hub.opening(name) as transformers:
        kind = transformers.PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind not in FAMILIES:
            found = f"a {kind} model" if kind else "no model with a config.json"
            raise UserError(
                f"{name} is {found}, but only these families can be imported: "
                "Marian, M2M-100 and NLLB, BART and mBART, T5 and mT5"
            )
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = hub.load_tokenizer(transformers, name)
        prompt = set_languages(tokenizer, config, source_lang, target_lang, prompt)
        architecture, weights = FAMILIES[kind](hub.load_whole(transformers.AutoModelForSeq2SeqLM, name))
        sizes = len(weights["source_embedding"]), len(weights["target_embedding"])
        text = _text_pipeline(tokenizer, config, prompt, languages, sizes)
        origin = hub.origin(name)
    with torch.device("meta"):
        names = architecture.build(*text.sizes).state_dict()
    if architecture.tie_source:  # one tensor is stored once
        weights["source_embedding"] = weights["target_embedding"]
    entry = describe(architecture, text, None, "l2r", origin)
    entry |= {"word_penalty": WORD_PENALTY, "training": {"corpus": origin, "seed": None}}
    write_checkpoint(
        {"state_dict": {f"network.{own}": weights[own].data for own in names}, "mmnmt": entry}, out
    )
    return origin


def _text_pipeline(
    tokenizer: Any, config: Any, prompt: str, languages: tuple[str, str], sizes: tuple[int, int]
) -> TextPipeline:
    """The tags' places are read off what the tokenizer makes of a word, since each family has its own."""
    end = tokenizer.eos_token_id
    source_ids, target_ids = (tokenizer(**{side: "a"})["input_ids"] for side in ("text", "text_target"))
    suffix = source_ids[source_ids.index(end) :]
    prefix = source_ids[: -len(suffix) - len(tokenizer.encode("a", add_special_tokens=False))]
    prefix += tokenizer.encode(prompt.strip(), add_special_tokens=False)
    reserved = set(tokenizer.convert_tokens_to_ids(tag_tokens(tokenizer))) - {end, tokenizer.unk_token_id}
    tags = [own for own in target_ids if own in reserved]
    # A tag after the target's end, as mBART-25 has it, is what the decoder starts from.
    start = (config.decoder_start_token_id, *tags) if target_ids[-1] == end else tuple(tags)

    sides = []
    for is_target, language, size in zip((False, True), languages, sizes, strict=True):
        vocabulary = (
            tokenizer.target_encoder
            if is_target and getattr(tokenizer, "separate_vocabs", False)
            else tokenizer.get_vocab()
        )
        by_id = {index: piece for piece, index in vocabulary.items()}
        pieces = [by_id.get(index, f"<unused {index}>") for index in range(size)]
        unwritten = {*reserved, *start, *(set(range(size)) - by_id.keys())} - {end}
        special = SpecialIds(
            tokenizer.pad_token_id,
            start,
            end,
            tuple(sorted(own for own in unwritten if own < size)),
            tokenizer.unk_token_id,
        )
        affixes = ([], []) if is_target else (prefix, suffix)
        sides.append(
            PretrainedTokenizer(language, *_splitter(tokenizer, is_target), pieces, special, *affixes)
        )
    return TextPipeline(*sides)


def _splitter(tokenizer: Any, is_target: bool) -> tuple[str, str]:
    """Its library, and its stored form."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return "tokenizers", tokenizer.backend_tokenizer.to_str()
    model = getattr(tokenizer, "spm_target" if is_target else "spm_source", None) or tokenizer.sp_model
    return "sentencepiece", base64.b64encode(model.serialized_model_proto()).decode()
