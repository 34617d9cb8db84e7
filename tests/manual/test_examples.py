"""Every example in the manual runs, and every link leads somewhere.

CONTRIBUTING.md says what the word after a block's language means.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import ope
from ope.estimators import ESTIMATORS
from ope_cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


def commands(text):
    lines = [shlex.split(line, True) for line in text.replace("\\\n", "").splitlines()]
    return [words[1:] for words in lines if words[:1] == ["ope"]]


def blocks(page, public=False):
    """A page's blocks that need the public logs, with their output; or all the others."""
    needs = False
    for language, tag, text in BLOCK.findall(page.read_text("utf-8")):
        needs = tag == "public" or (needs and tag == "output")
        if needs == public:
            yield language, tag, text


def run(page, capsys, public=False):
    names, printed = {"__name__": "__main__"}, ""
    for language, tag, text in blocks(page, public):
        if tag == "output":
            for part in text.split("…\n"):
                assert part in printed
        elif "." in tag:
            Path(tag).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            for words in commands(text):
                assert main(words) == 0, words
        printed = capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run(page, capsys)


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page, True))], ids=name)
def test_examples_on_public_logs_run(page, shared_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared_data / "hillstrom" / "hillstrom.csv", tmp_path)
    run(page, capsys, public=True)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_command_hides_in_a_block_that_is_not_run(page):
    for language, tag, text in blocks(page):
        assert (
            language in ("sh", "python") or tag or not re.search(r"^ope |\bope\.\w+\(", text, re.M)
        )


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text("utf-8"))}
    assert set(index.parent.rglob("*.md")) - linked == {index}


def test_the_guides_stay_short():
    guides = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in guides) <= 15_000


@pytest.mark.parametrize("page", PAGES, ids=name)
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
        return [each for each in names if not re.search(rf"[`.]{each}[`(]", text)]

    source = "".join(path.read_text("utf-8") for path in (ROOT / "ope").rglob("*.py"))
    codes = set(re.findall(r'Caveat\(\s*"([\w-]+)"', source))
    assert len(codes) >= 11
    assert missing(codes, "warnings.md") == []
    assert missing(codes, "reference/checks.md") == []
    assert missing(ESTIMATORS, "reference/estimators.md") == []
    assert missing(ope.__all__, "reference/python.md", "reference/policies.md") == []
