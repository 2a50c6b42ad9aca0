"""Every example in the docstrings and the manual runs."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest
from support import ROOT, blocks

import armkernels as ak

pytestmark = pytest.mark.usefixtures("set_threads")  # an example may change the count


def pages():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if code := "".join(blocks(page)):
            needs_torch = re.search(r"^\s*(import|from) torch\b", code, re.MULTILINE)
            yield pytest.param(page, id=page.name, marks=[pytest.mark.peers] if needs_torch else [])


def test_docstrings():
    package = Path(ak.__file__).parent
    attempted = 0
    for path in sorted(package.rglob("*.py")):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        # The layer classes are found through `armkernels` itself. Some other modules need extras.
        if name == "armkernels" or ">>>" in path.read_text(encoding="utf-8"):
            results = doctest.testmod(
                importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
            )
            assert results.failed == 0, name
            attempted += results.attempted
    assert attempted > 0


def test_the_api_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs/write_api.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run `make docs`"


@pytest.mark.parametrize("page", list(pages()))
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
