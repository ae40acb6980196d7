"""Work is stored under a fingerprint of all that it depends on.

So a rerun finds what is finished, a change redoes just what it affects, and nothing is ever deleted.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmnmt.errors import UserError
from mmnmt.files import write_whole


def fingerprint(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:10]


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise UserError(
            f"cannot read {path}: {error.strerror}. Name its folder with --corpus.folder"
        ) from None


def write_text(path: Path, text: str) -> None:
    with write_whole(path) as stream:
        stream.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        write_json(path, compute())
    return json.loads(path.read_bytes())
