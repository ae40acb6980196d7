"""What a language code means for the text pipeline. The facts come from CLDR, through langcodes."""

from collections.abc import Iterable
from functools import cache

import regex
from langcodes import Language, LanguageTagError

from mmnmt.errors import UserError
from mmnmt.log import log

_COUNTRY_FOR_LANGUAGE = {"jp": "ja", "cn": "zh"}
CHINESE_SCRIPTS = frozenset({"Hans", "Hant"})
_WITHOUT_SPACES = CHINESE_SCRIPTS | {"Jpan", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"}
# ISO 15924 names some mixtures and variants that are not scripts to Unicode.
_UNICODE_SCRIPTS = {"Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Hans": "Hani", "Hant": "Hani"}
_LETTER = regex.compile(r"\p{L}")


@cache
def _language(name: str) -> Language:
    try:
        language = Language.get(_COUNTRY_FOR_LANGUAGE.get(name.lower(), name)).prefer_macrolanguage()
    except LanguageTagError:
        language = Language()
    if not regex.fullmatch("[a-z]{2,3}", language.language or ""):
        raise UserError(f"{name!r} is no language code: use two or three letters, such as ja or en")
    return language


def language_code(name: str) -> str:
    """`ja` for `ja`, `JA`, `ja-JP`, `jpn` or `jpn_Jpan`."""
    return str(_language(name).language)


def is_known(name: str) -> bool:
    return Language.get(language_code(name)).is_valid()


def announce_if_unknown(name: str) -> None:
    if not is_known(name):
        log.warning(f"{name} is not a known language code: its text is taken to have spaces between words")


@cache
def script(name: str) -> str:
    """The ISO 15924 script that the name gives, as in `sr-Latn`, or else the language's usual one."""
    return str(_language(name).maximize().script)


def has_spaces(name: str) -> bool:
    return script(name) not in _WITHOUT_SPACES


def is_written_as(lines: Iterable[str], name: str, rather_than: str) -> bool:
    """Whether nearly all letters are in one language's script and not in the other's."""
    text = "".join(lines)
    own, other = (len(_script_pattern(language).findall(text)) for language in (name, rather_than))
    return own > 0.9 * len(_LETTER.findall(text)) and other < 0.1 * own


def refuse_swapped(pairs: Iterable[tuple[str, str]], source_lang: str, target_lang: str, what: str) -> None:
    """Only the scripts can show it, so a pair of languages with one script always passes."""
    sources, targets = [*zip(*pairs, strict=True)] or [(), ()]
    # One side may be strewn with Latin names, so the other is enough to tell.
    if (is_written_as(sources, target_lang, source_lang) and _holds(targets, source_lang)) or (
        is_written_as(targets, source_lang, target_lang) and _holds(sources, target_lang)
    ):
        raise UserError(
            f"{what}: the source is in the script of {target_lang}, and the target in that of {source_lang}. "
            f"Give the {source_lang} side first"
        )


def _holds(lines: Iterable[str], name: str) -> bool:
    text = "".join(lines)
    return len(_script_pattern(name).findall(text)) > 0.3 * len(_LETTER.findall(text))


@cache
def _script_pattern(name: str) -> regex.Pattern[str]:
    scripts = _UNICODE_SCRIPTS.get(script(name), script(name)).split()
    try:
        return regex.compile(r"(?=\p{L})[" + "".join(rf"\p{{scx={own}}}" for own in scripts) + "]")
    except regex.error:  # a script that Unicode lacks
        return regex.compile("(?!)")
