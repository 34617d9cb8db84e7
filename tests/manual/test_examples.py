"""Every example in the manual runs, and every link leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import ope
from ope.estimators import ESTIMATORS
from ope_cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """A page's Python blocks and its `ope` commands, in order."""
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            yield text
        elif language == "sh":
            lines = [shlex.split(line, True) for line in text.replace("\\\n", "").splitlines()]
            yield from (words for words in lines if words[:1] == ["ope"])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            assert main(example[1:]) == 0, example


def test_the_readme_shows_real_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for words in list(examples(ROOT / "README.md"))[:2]:
        assert main(words[1:]) == 0
    printed = capsys.readouterr().out.splitlines()
    blocks = BLOCK.findall((ROOT / "README.md").read_text("utf-8"))
    shown = next(text for language, text in blocks if language == "text").splitlines()
    assert [line for line in shown if line not in [*printed, "…"]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_public_name_warning_and_estimator_is_documented():
    def missing(names, *pages):
        text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in pages)
        return [name for name in names if not re.search(rf"[`.]{name}[`(]", text)]

    source = "".join(path.read_text("utf-8") for path in (ROOT / "ope").rglob("*.py"))
    codes = set(re.findall(r'Caveat\(\s*"([\w-]+)"', source))
    assert len(codes) >= 11
    assert missing(codes, "warnings.md") == []
    assert missing(ESTIMATORS, "reference/estimators.md") == []
    assert missing(ope.__all__, "reference/python.md", "reference/policies.md") == []
