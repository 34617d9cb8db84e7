"""What a program can rest on: names, arguments, commands, flags and JSON fields."""

import inspect
import json
from contextlib import redirect_stdout
from dataclasses import fields, is_dataclass
from io import StringIO

import polars as pl

import ope
import ope_datasets
from ope_cli.main import _command, main

LOG = pl.DataFrame(
    {
        "action": ["a", "b"] * 300,
        "reward": [0, 1, 1] * 200,
        "propensity": 0.5,
        "group": [0] * 300 + [1] * 300,
    }
)
# This fills every part of a report but its warnings.
TUNE = (
    "tune {log} -p ucb:c=0.5|1 -p uniform --by group --features none --require-lift 0 "
    "--bounds empirical-likelihood --extrapolate 200 --horizon 160 --jobs 1"
)
COMMANDS = {
    "report": [TUNE, "evaluate {log} -p ucb1 --replicates 2"],
    "inspection": ["inspect {log}"],
    "simulation": ["simulate bernoulli -p uniform --horizon 10 --replicates 2 --jobs 1"],
}


def arguments(function):
    """Each argument's name, how it is passed, and its default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception's class has none of its own
        return []
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in parameters
    ]


def names():
    """Every public name and public member, with its arguments if it can be called."""
    found = {}
    for package in (ope, ope_datasets):
        for name in package.__all__:
            thing, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = arguments(thing) if callable(thing) else []
            if inspect.isclass(thing):
                stored = [each.name for each in fields(thing)] if is_dataclass(thing) else []
                for member in {*dir(thing), *stored} - {*dir(Exception), *dir(tuple)}:
                    value = getattr(thing, member, None)
                    if not member.startswith("_"):
                        found[f"{path}.{member}"] = (
                            arguments(value) if inspect.isroutine(value) else []
                        )
    return found


def flags():
    """Each command's flags, and whether each is a switch, takes a value or can be repeated."""
    top = _command()
    return {
        f"{name} {flag}": "switch" if each.is_flag else "values" if each.multiple else "value"
        for name, command in {"ope": top, **top.commands}.items()
        for each in command.params
        for flag in each.opts
        if flag.startswith("-")
    } | dict.fromkeys(top.commands, "command")


def json_fields(value, path=""):
    """Every path of keys, with the type of what it holds. Actions' names are not fields."""
    if isinstance(value, list):
        return {field for each in value for field in json_fields(each, f"{path}[]")}
    if isinstance(value, dict) and not path.endswith("shares"):
        return {
            field for key, each in value.items() for field in json_fields(each, f"{path}.{key}")
        }
    return {path if value is None else f"{path}: {type(value).__name__}"}


def documents(folder):
    LOG.write_parquet(log := folder / "log.parquet")

    def document(line):
        with redirect_stdout(StringIO()) as printed:
            main([*(word.format(log=log) for word in line.split()), "--format", "json"])
        return json.loads(printed.getvalue())

    return {kind: list(map(document, lines)) for kind, lines in COMMANDS.items()}
