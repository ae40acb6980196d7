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
_LETTERS = regex.compile(r"\p{L}+")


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


def script_share(lines: Iterable[str], name: str) -> float:
    """The share of the letters that are in the language's script."""
    letters = "".join(_LETTERS.findall("".join(lines)))
    return sum(map(len, _script_pattern(name).findall(letters))) / len(letters) if letters else 1


def is_foreign(lines: Iterable[str], name: str) -> bool:
    """Text in any script may be strewn with Latin names, but not to this degree."""
    return script_share(lines, name) < 0.1


def announce_if_foreign(lines: Iterable[str], name: str, what: object) -> None:
    if is_foreign(lines, name):
        log.warning(
            f"{what} is not in the script of {name}: check the file, or name the script, as in sr-Latn"
        )


def refuse_swapped(pairs: Iterable[tuple[str, str]], source_lang: str, target_lang: str, what: str) -> None:
    """Only the scripts can show it, so a pair of languages with one script always passes."""
    sources, targets = [*zip(*pairs, strict=True)] or [(), ()]
    is_either_foreign = is_foreign(sources, source_lang) or is_foreign(targets, target_lang)
    if (
        is_either_foreign
        and min(script_share(sources, target_lang), script_share(targets, source_lang)) > 0.3
    ):
        raise UserError(
            f"{what}: the source is in the script of {target_lang}, and the target in that of {source_lang}. "
            f"Give the {source_lang} side first"
        )


@cache
def _script_pattern(name: str) -> regex.Pattern[str]:
    scripts = _UNICODE_SCRIPTS.get(script(name), script(name)).split()
    try:
        return regex.compile("[" + "".join(rf"\p{{scx={own}}}" for own in scripts) + "]+")
    except regex.error:  # a script that Unicode lacks
        return _LETTERS
