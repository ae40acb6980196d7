"""Finds the configs that ship with mmnmt, from any working folder."""

from pathlib import Path

from mmnmt.errors import UserError

_PACKAGE = Path(__file__).parent
# A wheel holds them inside the package; a checkout, beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str) -> Path:
    """The file of that name, or else the shipped one: `quick` and `configs/quick.yaml` both work."""
    shipped = SHIPPED / (name.removeprefix("configs/").removesuffix(".yaml") + ".yaml")
    for path in Path(name), shipped:
        if path.exists() and not path.is_dir():
            return path
    names = sorted(path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.yaml"))
    raise UserError(f"no config file {name}: check the path, or name a shipped one ({', '.join(names)})")
