import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_saved_with_its_plots(path, tmp_path, request, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    if any("HILLSTROM" in cell.source for cell in notebook.cells):
        log = request.getfixturevalue("shared_data") / "hillstrom" / "hillstrom.csv"
        monkeypatch.setenv("HILLSTROM", str(log))
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert re.findall(r"to_dict|\._\w+|(?:from|import) ope\w*\.", code) == []  # public names only
    saved = pictures(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == saved > 0
