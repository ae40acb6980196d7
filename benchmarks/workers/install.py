"""Put the peers in an environment of their own, since their requirements clash with the project's."""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

_HERE = Path(__file__).parent
# The peers declare an older torch, and much that the benchmark never imports.
_PIP_OPTIONS = {_HERE / "dependencies.txt": [], _HERE / "toolkits.txt": ["--no-deps"]}


def install(folder: Path) -> Path:
    """Give the environment's Python, first installing whatever the requirements files ask for."""
    python, stamp = folder.absolute() / "bin" / "python", folder / "requirements.sha256"
    wanted = hashlib.sha256(b"".join(path.read_bytes() for path in _PIP_OPTIONS)).hexdigest()
    if stamp.is_file() and stamp.read_text() == wanted:
        return python
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True)
    for requirements, options in _PIP_OPTIONS.items():
        # Progress goes to stderr, which leaves stdout to the benchmark's tables.
        command = [python, "-m", "pip", "install", *options, "--requirement", requirements]
        subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.write_text(wanted)  # last, so that an interrupted install is taken up again
    return python
