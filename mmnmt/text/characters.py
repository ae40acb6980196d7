"""Which differences between characters a text pipeline ignores."""

import unicodedata

import regex

# Control characters count as spaces, which frees them to be marks, and keeps a line one line.
_SPACES = regex.compile(r"[ \p{Cc}\p{Cs}\u2028\u2029]+")
_TYPOGRAPHIC_SPACE = regex.compile(r"[^\S\u3000]|\ufeff")
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cs}\p{Default_Ignorable_Code_Point}]")

_INVISIBLE = regex.compile(
    r"[\u00ad\u200b\u2060-\u2064\ufeff\p{Bidi_Control}]"  # hints for line breaking and layout
    # Joiners spell words in Arabic and Indic scripts, and build emoji. After these they do nothing.
    r"|(?<=^|[\s\p{P}\p{ASCII}\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Hiragana}\p{Katakana}])[\u200c\u200d]+"
)
# NFKC would make 106 of 10⁶, 11⁄2 of 1½, and 13 of ①3.
_PART_OF_A_NUMBER = regex.compile(
    r"((?![™℠])\p{Decomposition_Type=Super}"
    r"|(?<=\p{N}[.,．，]?)[\p{No}\p{Decomposition_Type=Sub}㋀-㋋㍘-㍰㏠-㏾]"
    r"|[\p{No}㍸㍹㎟-㎦㎨㎯](?=[.,．，]?\p{N}))"
)
_SUPERSCRIPT = regex.compile(r"\p{Decomposition_Type=Super}")
_EXPONENT = regex.compile(r"(?<!m(?=[²³]))[⁰¹²³⁴-⁹⁺⁻ⁿ]+")  # m2 is still square metres


def tidy(text: str) -> str:
    """One space for each run of spaces, tabs, line breaks and control characters; none at the ends."""
    if not text.isprintable() or "  " in text:
        text = _SPACES.sub(" ", text)
    return text.strip(" ")


def with_plain_spaces(text: str) -> str:
    """No-break and thin spaces become ordinary ones. The ideographic space is a character of its own."""
    return tidy(text if text.isprintable() else _TYPOGRAPHIC_SPACE.sub(" ", text)).strip()


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def without_invisibles(text: str) -> str:
    return text if text.isprintable() else _INVISIBLE.sub("", text)


def fold(text: str) -> str:
    """NFKC wherever it changes no value, and without invisible characters."""
    text = without_invisibles(text)
    if unicodedata.is_normalized("NFKC", text):
        return text
    parts = _PART_OF_A_NUMBER.split(text.replace("´", "'"))  # typed as an apostrophe; NFKC would add a space
    parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
    return "".join(parts)


def with_safe_numbers(text: str) -> str:
    """For a tokenizer that applies NFKC itself: 10⁶ as 10^6, and 1½ as 1 1/2."""
    if text.isascii():
        return text
    text = _EXPONENT.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), fold(text))
    text = _PART_OF_A_NUMBER.sub(
        lambda part: part[0] if _SUPERSCRIPT.match(part[0]) else f" {part[0]} ", text
    )
    return unicodedata.normalize("NFKC", text).replace("⁄", "/")
