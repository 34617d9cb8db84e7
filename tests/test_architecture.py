import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_folder_imports_only_those_before_it():
    """The order is the contract in pyproject.toml, which also refuses a module that it lacks."""
    check = "from importlinter.cli import lint_imports as lint; exit(lint(no_cache=True))"
    done = subprocess.run([sys.executable, "-c", check], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 broken" in done.stdout
