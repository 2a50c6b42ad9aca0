"""Every example in the docstrings and the manual runs, and every link leads somewhere."""

import doctest
import importlib
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, blocks

import armkernels as ak

pytestmark = pytest.mark.usefixtures("set_threads")  # an example may change the count
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def pages():
    for page in PAGES:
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


def links(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    return re.findall(r"\]\(([^)]*)\)", prose)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@pytest.mark.native
def test_a_release_makes_the_readmes_links_absolute(tmp_path):
    copy = Path(shutil.copy(ROOT / "README.md", tmp_path))
    github = {"GITHUB_SERVER_URL": "https://example.org", "GITHUB_REPOSITORY": "a/b", "GITHUB_SHA": "c0de"}
    subprocess.run([ROOT / "tools/link-readme"], cwd=tmp_path, env=os.environ | github, check=True)
    files = "https://example.org/a/b/blob/c0de/"
    assert links(copy) == [link if "://" in link else files + link for link in links(ROOT / "README.md")]
    assert copy.read_bytes().replace(files.encode(), b"") == (ROOT / "README.md").read_bytes()


def test_the_changelog_starts_with_this_version():
    heading = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[1]
    assert heading in (ak.__version__, f"Since {ak.__version__}")
