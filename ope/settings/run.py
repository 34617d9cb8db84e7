"""Every option of an evaluation, checked once. Importing this loads nothing heavy."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from ope.errors import LimitError, SettingError, listing, suggestion
from ope.limits import MAX_REPLICATES, MAX_SIMULATED_STEPS
from ope.settings.columns import LogOptions
from ope.settings.config import read_config
from ope.settings.flags import Flag, option

WHAT, REPLAY, DEPLOYMENT, RUNNING = "What to evaluate", "Replay", "Deployment", "Running and output"
DEFAULT_ESTIMATORS = ("replay", "ips", "snips", "dm", "dr")
# These cannot change a figure, so a report does not record them.
INCIDENTAL = frozenset({"jobs", "scheduler", "format", "output", "config"})


@dataclass(frozen=True, kw_only=True)
class Settings(LogOptions):
    policies: Sequence[Any] = option(
        (),
        "name or name:key=value,key=value; repeatable. "
        "Default: ucb1, linucb (given features), epsilon-greedy, exp3, uniform.",
        WHAT,
        "SPEC",
        names=("-p", "--policy"),
        repeatable=True,
    )
    estimators: Sequence[str] = option(
        DEFAULT_ESTIMATORS,
        f"Repeatable. Default: {', '.join(DEFAULT_ESTIMATORS)}.",
        WHAT,
        "NAME",
        names=("-e", "--estimator"),
        repeatable=True,
    )
    benchmark: Any = option(
        "best-action",
        "Regret is against best-action, best-model, logged or a policy.",
        WHAT,
        "NAME",
    )
    reward_model: Any = option(
        None, "mean, linear or gbm. Default: linear given named features, else mean.", WHAT, "NAME"
    )
    bounds: Sequence[str] = option(
        (),
        "For fixed policies, add empirical-likelihood or confidence-sequence; repeatable.",
        WHAT,
        "NAME",
        repeatable=True,
    )
    extrapolate: int | None = option(
        None, "Add model-based values for this many steps.", WHAT, "T", kind=int
    )
    confidence: float = option(0.95, "Of every interval.", WHAT, "LEVEL", kind=float)
    require_lift: float | str | None = option(
        None, "Exit 1 unless a policy surely beats the logged value by X, or by X%.", WHAT, "X"
    )

    horizon: int | None = option(
        None,
        "Steps of deployment. Default: as many as replay gives exactly.",
        REPLAY,
        "T",
        kind=int,
    )
    replicates: int = option(16, "Replays of each learner.", REPLAY, "R", kind=int)
    order: str | None = option(
        None, "time, shuffle or file. Default: time if the log has one.", REPLAY, "ORDER"
    )
    seed: int = option(0, "The same seed gives the same numbers.", REPLAY, "N", kind=int)
    reward_range: Any = option(
        None, "What policies see as 0 and 1. Default: the log's extremes.", REPLAY, "LOW,HIGH"
    )
    holdout: float = option(
        0.2, "Score a frozen copy of each learner on this last share.", REPLAY, "SHARE", kind=float
    )

    delay: int = option(0, "Feedback arrives N steps late.", DEPLOYMENT, "N", kind=int)
    batch: int = option(1, "The policy updates every N steps.", DEPLOYMENT, "N", kind=int)
    warm_start: float = option(
        0.0,
        "Learn from this first share (or number) of rows, and do not score them.",
        DEPLOYMENT,
        "SHARE",
        kind=float,
    )

    jobs: int | None = option(None, "Threads. Default: all cores.", RUNNING, "N", kind=int)
    scheduler: Any = option(None, "A Dask scheduler, or 'local'.", RUNNING, "ADDRESS")
    format: str | None = option(None, "table (default), json or csv.", RUNNING, "FORMAT")
    output: Sequence[Any] = option(
        (),
        "Also write a .json, .csv, .parquet or .html file; repeatable.",
        RUNNING,
        "FILE",
        names=("-o", "--output"),
        repeatable=True,
    )
    config: Any = option(None, "A TOML file of flags; those given here win.", RUNNING, "FILE")

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {each.name: each.metadata["flag"] for each in fields(cls)}

    @classmethod
    def of(cls, source: Any, options: Mapping[str, Any]) -> tuple[Any, Self]:
        """The source and settings of a call, with its config file beneath. None means unset."""
        given = {key: value for key, value in options.items() if value is not None}
        if "config" in given:
            if not isinstance(given["config"], str | os.PathLike):
                raise _wrong("config", "a file's name", given["config"])
            given = read_config(given["config"]) | given
        configured = given.pop("logs", None)
        flags = cls.flags()
        for key in given.keys() - flags.keys():
            raise SettingError(f"There is no option '{key}'.{suggestion(key, flags)}")
        if source is None and configured is None and "sql" not in given:
            raise SettingError("No log was given. Name a file, as in: ope evaluate logs.parquet")
        typed = {key: _typed(key, value, flags[key]) for key, value in given.items()}
        return configured if source is None else source, cls(**typed)

    def __post_init__(self) -> None:
        for key in ("horizon", "extrapolate", "replicates", "batch", "jobs"):
            self._require(key, getattr(self, key) is None or getattr(self, key) >= 1, "at least 1")
        for key in ("seed", "delay", "warm_start"):
            self._require(key, getattr(self, key) >= 0, "0 or more")
        self._require("confidence", 0 < self.confidence < 1, "between 0 and 1, such as 0.95")
        self._require("holdout", 0 <= self.holdout < 1, "a share from 0 to below 1")
        self._choose("order", ("time", "shuffle", "file"))
        self._choose("format", ("table", "json", "csv"))
        if hasattr(model := self.reward_model, "fit"):
            usable = all(hasattr(model, name) for name in ("predict", "get_params"))
            wanted = "a scikit-learn regressor or classifier, such as Ridge()"
            self._require("reward_model", usable and not isinstance(model, type), wanted)
        else:
            self._choose("reward_model", ("mean", "linear", "gbm"))
        usable = isinstance(self.scheduler, str | None) or hasattr(self.scheduler, "nthreads")
        self._require("scheduler", usable, "an address, 'local' or a Dask client")
        for key in ("estimators", "bounds"):
            names = [str(text).lower().replace("_", "-") for text in getattr(self, key)]
            split = [name.strip() for text in names for name in text.split(",")]
            object.__setattr__(self, key, tuple(dict.fromkeys(split)))
        self._require("estimators", len(self.estimators) > 0, "at least one name")
        if self.reward_range is not None:
            ends = self.reward_range
            ends = ends.split(",") if isinstance(ends, str) else ends
            ends = tuple(map(_number, ends)) if hasattr(ends, "__iter__") else ()
            self._require("reward_range", len(ends) == 2 and ends[0] < ends[1], "LOW,HIGH, rising")
            object.__setattr__(self, "reward_range", ends)
        if self.require_lift is not None:
            self._require("require_lift", not math.isnan(self.lift_over(1)), "like 0.01 or 5%")
        if self.delay and self.reward_time:
            raise SettingError("--delay and --reward-time both set the delay. Give one of them.")
        for key, limit in (("replicates", MAX_REPLICATES), ("extrapolate", MAX_SIMULATED_STEPS)):
            if (getattr(self, key) or 0) > limit:
                raise LimitError(f"--{key} {getattr(self, key):,} is past the limit of {limit:,}.")

    def _require(self, key: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise _wrong(key, wanted, getattr(self, key))

    def _choose(self, key: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, key)) is not None:
            self._require(key, str(value).lower() in choices, f"one of {listing(choices)}")
            object.__setattr__(self, key, value.lower())

    def lift_over(self, logged_value: float) -> float:
        """The required lift in the reward's units."""
        text = str(self.require_lift).strip()
        return _number(text[:-1]) / 100 * abs(logged_value) if text.endswith("%") else _number(text)


def _wrong(key: str, wanted: str, value: Any) -> SettingError:
    return SettingError(f"--{key.replace('_', '-')} must be {wanted}, not {value!r}.")


def _number(value: Any) -> float:
    """NaN for whatever is not a finite number."""
    try:
        number = float(value) if isinstance(value, str | Real) else math.nan
    except (ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) and not isinstance(value, bool) else math.nan


def _typed(key: str, value: Any, flag: Flag) -> Any:
    if flag.repeatable:
        return tuple(value) if isinstance(value, list | tuple | set | Iterator) else (value,)
    if flag.metavar == "NAMES" and not isinstance(value, Iterable):
        raise _wrong(key, "a name or a list of names", value)
    if flag.kind is bool and (isinstance(value, Sized) or value not in (True, False)):
        raise _wrong(key, "true or false", value)
    if flag.kind is float and math.isnan(_number(value)):
        raise _wrong(key, "a number", value)
    if flag.kind is int and not (_number(value).is_integer() and abs(_number(value)) < 2**53):
        raise _wrong(key, "a whole number", value)
    if flag.metavar == "COL" and key != "propensity" and not isinstance(value, str):
        raise _wrong(key, "a column's name", value)
    return flag.kind(_number(value)) if flag.kind in (int, float) else value
