"""How a pretrained model is told what to translate: by language tags, by a prompt, or not at all."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.text.languages import is_known, language_code, script

# NLLB's deu_Latn, mBART's de_DE, M2M-100's __de__, Marian's >>deu<< and MADLAD's <2de>.
_TAG = re.compile(
    r"([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})|__(\w{2,3})__|>>(\w+)<<|<2([a-z]{2,3}(?:_\w+)?)>"
)


def set_languages(tokenizer: Any, config: Any, source_lang: str, target_lang: str, prompt: str | None) -> str:
    """Set up a tokenizer that adds its own tags. Gives the text that must stand before each source."""
    is_tagged = hasattr(tokenizer, "set_src_lang_special_tokens")
    tags = _tags(tag_tokens(tokenizer) if is_tagged else tokenizer.get_vocab())
    if is_tagged:
        tokenizer.src_lang, tokenizer.tgt_lang = (
            _find(own, tags).strip("_") for own in (source_lang, target_lang)
        )
    if config.model_type == "marian":
        for side, given in ("source", source_lang), ("target", target_lang):
            own = getattr(tokenizer, f"{side}_lang") or ""  # or a group, such as ROMANCE or gmw
            if re.fullmatch("[a-z]{2}", own) and language_code(own) != language_code(given):
                raise UserError(f"the model's {side} language is {own}, not {given}")
    if prompt is not None or is_tagged:
        return prompt or ""
    if target_tags := {tag: name for tag, name in tags.items() if tag.startswith((">>", "<2"))}:
        return _find(target_lang, target_tags)
    tasks = getattr(config, "task_specific_params", None) or {}
    prompts = {
        name.removeprefix("translation_"): own["prefix"] for name, own in tasks.items() if "_to_" in name
    }
    pair = f"{language_code(source_lang)}_to_{language_code(target_lang)}"
    if prompts and pair not in prompts:
        known = ", ".join(prompts).replace("_", " ")
        raise UserError(f"the model has prompts for {known} only: for another pair, give one with --prompt")
    if not prompts and config.model_type != "marian":
        log.warning("the model names no languages and no prompt, so it may need fine-tuning to translate")
    return prompts.get(pair, "")


def tag_tokens(tokenizer: Any) -> list[str]:
    """The special tokens, among which M2M-100's tokenizer does not count its language tags."""
    return [*tokenizer.all_special_tokens, *getattr(tokenizer, "lang_token_to_id", ())]


def _tags(tokens: Iterable[str]) -> dict[str, str]:
    """The language that each tag names."""
    tags: dict[str, str] = {}
    for match in filter(None, map(_TAG.fullmatch, tokens)):
        with suppress(UserError):
            name = match[match.lastindex or 0].removesuffix("_XX")
            tags |= {match[0]: name} if is_known(name) else {}
    return tags


def _find(language: str, tags: dict[str, str]) -> str:
    """The tag as it is written, or else the only one of that language and script."""
    alike = [tag for tag, name in tags.items() if language_code(name) == language_code(language)]
    found = (
        [tag for tag in alike if tags[tag].casefold() == language.replace("-", "_").casefold()]
        or [tag for tag in alike if script(tags[tag]) == script(language)]
        or alike * ("-" not in language.replace("_", "-"))
    )
    if not found:
        raise UserError(f"the model has no tag for {language}, among its {len(tags)} languages")
    if len(found) > 1:
        names = ", ".join(tags[tag] for tag in found)
        raise UserError(f"the model has several tags for {language}: name one of {names}")
    return found[0]
