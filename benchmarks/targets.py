"""Runs the sections of a benchmark that the command line names, or all."""

import argparse
from collections.abc import Callable, Iterator


def run_sections(*sections: Callable[[], Iterator[bool]]) -> int:
    """A section prints its figures, and yields whether each target was met."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", choices=[[], *by_name], default=[])
    missed = []
    for name in parser.parse_args().sections or by_name:
        print(f"\n## {name}\n", flush=True)
        missed += [name] * (not all(list(by_name[name]())))
    if missed:
        print("\nMissed:", ", ".join(missed))
    return 1 if missed else 0
