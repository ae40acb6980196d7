"""What a language code means for the text pipeline."""

import re

from mmnmt.errors import UserError

WITHOUT_SPACES = frozenset({"ja", "zh", "yue", "th", "lo", "km", "my", "bo"})
# NFKC would turn their full-width punctuation into ASCII.
FULL_WIDTH = frozenset({"ja", "zh", "yue"})

_ALIASES = {
    **{"jp": "ja", "jpn": "ja", "zho": "zh", "chi": "zh", "cmn": "zh", "cn": "zh", "kor": "ko"},
    **{"eng": "en", "deu": "de", "ger": "de", "fra": "fr", "fre": "fr", "ita": "it", "spa": "es"},
    **{"tha": "th", "lao": "lo", "khm": "km", "mya": "my", "bod": "bo"},
}


def language_code(name: str) -> str:
    """`ja` for `ja`, `JA`, `ja-JP` or `jpn`."""
    code = re.split("[-_]", name.lower())[0]
    if not re.fullmatch("[a-z]{2,3}", code):
        raise UserError(f"{name!r} is no language code: use two or three letters, such as ja or en")
    return _ALIASES.get(code, code)
