"""What a user installs, and the direction of imports."""

import ast
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    "errors",
    "log",
    "files",
    "configs_folder",
    "text",
    "demo",
    "evaluation",
    "data",
    "networks",
    "search",
    "runtime",
    "decoding",
    "tuning",
    "checkpoint",
    "averaging",
    "pretrained",
    "translator",
    "system_file",
    "training",
    "experiment",
    "cli",
]


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_imports_point_one_way():
    for path in (ROOT / "mmnmt").rglob("*.py"):
        own = path.relative_to(ROOT / "mmnmt").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mmnmt.") and own in LAYERS:
                assert LAYERS.index(node.module.split(".")[1]) <= LAYERS.index(own), (path, node.module)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from mmnmt.cli.main import run; run(['--help'])", "jsonargparse"),
        ("import mmnmt.cli.prepare, mmnmt.cli.evaluate", "torch"),
        ("from mmnmt import Translator", "lightning"),
        ("import mmnmt.search.beam, mmnmt.search.gumbel, mmnmt.search.forced", "mmnmt.text"),
    ],
)
def test_light_commands_import_nothing_heavy(code, unwanted):
    assert python(f"import sys; {code}; print({unwanted!r} in sys.modules)").endswith("False\n")


def test_a_wheel_finds_its_configs_and_demo_corpus(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    code = (
        "from mmnmt.configs_folder import find_config; from mmnmt.demo.corpus import generate;"
        "print(find_config('configs/quick.yaml').resolve(), len(generate()['train']))"
    )
    assert python(code, cwd=tmp_path).split() == [str(tmp_path / "mmnmt/configs/quick.yaml"), "4000"]


def test_the_architecture_page_shows_a_real_search():
    example, model = ROOT / "docs/examples/trace_beam.py", ROOT / "tests/formats/v1/lstm.ckpt"
    trace = subprocess.check_output([sys.executable, example, model, "私は熱があります。"], text=True)
    shown = re.findall(r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    assert len(shown) == 2 and all(steps in trace for steps in shown)


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert target.exists() and anchor in ["", *anchors], (page, name, anchor)
