"""Every option of an evaluation, checked once. Importing this loads nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from ope.errors import SettingError, suggestion
from ope.limits import MAX_REPLICATES, MAX_SIMULATED_STEPS
from ope.settings import given, kinds
from ope.settings.columns import KINDS, LogOptions
from ope.settings.config import read_config
from ope.settings.costs import Costs
from ope.settings.flags import Flag, checked, option
from ope.settings.guardrail import Guardrail
from ope.settings.horizon import AskedHorizon

WHAT, REPLAY, DEPLOYMENT, RUNNING = "What to evaluate", "Replay", "Deployment", "Running and output"
DECISION = "Deciding to ship"
DEFAULT_ESTIMATORS = ("replay", "ips", "snips", "dm", "dr")
# These cannot change a figure, so a report does not record them.
INCIDENTAL = frozenset(
    {"jobs", "scheduler", "format", "table", "verbose", "output", "report", "config"}
)


def _model(value: Any) -> Any:
    if given.is_array(value) or isinstance(value, given.Predicted):
        return value if isinstance(value, given.Predicted) else given.Predicted(value)
    # Until it is fitted, a stack of models hides its `predict`; its class has it all along.
    predicts = hasattr(value, "predict") or hasattr(type(value), "predict")
    methods = predicts and hasattr(value, "fit") and hasattr(value, "get_params")
    if methods and not isinstance(value, type):
        return value
    if (name := str(value).lower()) in ("mean", "linear", "gbm"):
        return name
    raise ValueError


def _lift(value: Any) -> Any:
    kinds.number(str(value).strip().removesuffix("%"))
    return value


def _bandwidth(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    if (width := kinds.number(value)) <= 0:
        raise ValueError
    return width


Bandwidth = Annotated[Any, Meta(description="auto, or a number above 0"), _bandwidth]
_MODELS = (
    "one of mean, linear, gbm, or a scikit-learn regressor or classifier, such as Ridge(); "
    "or an array of predictions"
)
ModelChoice = Annotated[Any, Meta(description=_MODELS), _model]
_is_scheduler = kinds.such_that(lambda value: isinstance(value, str) or hasattr(value, "nthreads"))
Scheduler = Annotated[Any, Meta(description="an address, 'local' or a Dask client"), _is_scheduler]
PolicyLabel = Annotated[str, Meta(description="a policy's label")]
_FACTOR = "a number, 1 or more, as in --sensitivity 1.5"
OddsFactor = Annotated[float, Meta(ge=1, description=_FACTOR), kinds.number]
TableName = Annotated[str, Meta(description="a table's name, such as lifts")]
Lift = Annotated[Any, Meta(description="like 0.01 or 5%"), _lift]


@dataclass(frozen=True, kw_only=True)
class Settings(LogOptions):
    policies: given.Policies = option(
        (),
        "name or name:key=value,key=value; repeatable. "
        "Default: ucb1, linucb (given features), epsilon-greedy, exp3, uniform.",
        WHAT,
        "SPEC",
        names=("-p", "--policy"),
    )
    estimators: kinds.SomeWords = option(
        DEFAULT_ESTIMATORS,
        f"Repeatable. Default: {', '.join(DEFAULT_ESTIMATORS)}.",
        WHAT,
        "NAME",
        names=("-e", "--estimator"),
    )
    benchmark: given.Benchmark = option(
        "best-action",
        "Regret is against best-action, best-model, logged or a policy.",
        WHAT,
        "NAME",
    )
    reward_model: ModelChoice = option(
        None, "mean, linear or gbm. Default: linear given named features, else mean.", WHAT, "NAME"
    )
    action_cost: Costs | None = option(
        None,
        "What actions cost, in the reward's units, as in 'a=0.1,b=0.25'. Values are net of it.",
        WHAT,
        "COSTS",
    )
    bounds: kinds.Words = option(
        (),
        "For fixed policies, add empirical-likelihood or confidence-sequence; repeatable.",
        WHAT,
        "NAME",
    )
    extrapolate: kinds.Count | None = option(
        None, "Add model-based values for this many steps.", WHAT, "T", limit=MAX_SIMULATED_STEPS
    )
    confidence: kinds.Level = option(0.95, "Of every interval.", WHAT, "LEVEL")
    bandwidth: Bandwidth = option(
        "auto", "How far a continuous action is smoothed to each side, or 'auto'.", KINDS, "H"
    )

    require_lift: Lift | None = option(
        None,
        "Exit 1 unless the candidate, or else some policy, surely gains X, or X%.",
        DECISION,
        "X",
    )
    candidate: PolicyLabel | None = option(
        None, "The one policy that the gate judges.", DECISION, "LABEL"
    )
    against: PolicyLabel | None = option(
        None, "What the candidate must beat: a policy, or logged (default).", DECISION, "LABEL"
    )
    guardrails: kinds.Several = option(
        (),
        "A limit on an outcome, such as 'cost<=+10%' (a change) or 'cost<=0.5' (a level); "
        "repeatable.",
        DECISION,
        "LIMIT",
        names=("--guardrail",),
    )
    require_no_harm: kinds.Switch = option(
        False, "No segment of --by may be surely worse than the reference.", DECISION
    )
    sensitivity: OddsFactor | None = option(
        None,
        "Bound fixed policies' values and lifts, were the propensities' odds wrong by up to this "
        "factor, such as 1.5.",
        DECISION,
        "LAMBDA",
    )

    horizon: AskedHorizon | None = option(
        None,
        "How long the deployment lasts: steps, exact, log, a multiple such as 4x, or a span such "
        "as 30d. Default: exact replay, and the log's full length beside it.",
        REPLAY,
        "T",
    )
    replicates: kinds.Count = option(
        16, "Replays of each learner.", REPLAY, "R", limit=MAX_REPLICATES
    )
    order: Literal["time", "shuffle", "file"] | None = option(
        None, "time, shuffle or file. Default: time if the log has one.", REPLAY, "ORDER"
    )
    seed: kinds.Whole = option(0, "The same seed gives the same numbers.", REPLAY, "N")
    reward_range: kinds.Span | None = option(
        None, "What policies see as 0 and 1. Default: the log's extremes.", REPLAY, "LOW,HIGH"
    )
    holdout: kinds.Share = option(
        0.2, "Score a frozen copy of each learner on this last share.", REPLAY, "SHARE"
    )

    delay: kinds.Whole = option(0, "Feedback arrives N steps late.", DEPLOYMENT, "N")
    batch: kinds.Count = option(1, "The policy updates every N steps.", DEPLOYMENT, "N")
    warm_start: kinds.Amount = option(
        0.0,
        "Learn from this first share (or number) of rows, and do not score them.",
        DEPLOYMENT,
        "SHARE",
    )

    jobs: kinds.Count | None = option(None, "Threads. Default: all cores.", RUNNING, "N")
    scheduler: Scheduler = option(None, "A Dask scheduler, or 'local'.", RUNNING, "ADDRESS")
    format: Literal["table", "json", "csv", "markdown"] | None = option(
        None, "table (default), json, csv or markdown.", RUNNING, "FORMAT"
    )
    table: TableName = option(
        "results", "The list of the JSON that goes to CSV and Parquet.", RUNNING, "NAME"
    )
    verbose: kinds.Switch = option(
        False, "Show every table, and each warning in full.", RUNNING, names=("-v", "--verbose")
    )
    output: kinds.Several = option(
        (),
        "Also write a .json, .csv, .parquet, .html or .md file; repeatable.",
        RUNNING,
        "FILE",
        names=("-o", "--output"),
    )
    config: kinds.File = option(
        None, "A TOML file of flags; those given here win.", RUNNING, "FILE"
    )

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {each.name: each.metadata["flag"] for each in fields(cls)}

    @classmethod
    def of(cls, source: Any, options: Mapping[str, Any]) -> tuple[Any, Self]:
        """The source and settings of a call, with its config file beneath. None means unset."""
        chosen = {key: value for key, value in options.items() if value is not None}
        named = set(chosen)
        if "config" in chosen:
            chosen = read_config(checked("config", chosen["config"], kinds.File)) | chosen
        configured = chosen.pop("logs", None)
        flags = cls.flags()
        for key in chosen.keys() - flags.keys():
            where = "" if key in named else f" for this command, and {chosen['config']} sets it"
            raise SettingError(f"There is no option '{key}'{where}.{suggestion(key, flags)}")
        if source is None and configured is None and "sql" not in chosen:
            raise SettingError("No log was given. Name a file, as in: ope evaluate logs.parquet")
        return configured if source is None else source, cls(**chosen)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delay and self.reward_time:
            raise SettingError("--delay and --reward-time both set the delay. Give one of them.")
        guarded = [f'"{x}"' if "," in x else x for x in (each.column for each in self.limits)]
        object.__setattr__(self, "outcomes", tuple(dict.fromkeys([*self.outcomes, *guarded])))
        if self.require_no_harm and self.by is None:
            raise SettingError("--require-no-harm needs segments. Add them, as in --by region.")

    @property
    def limits(self) -> list[Guardrail]:
        return [Guardrail.parse(each) for each in dict.fromkeys(map(str, self.guardrails))]

    @property
    def required_lift(self) -> tuple[float, bool]:
        """The amount, and whether it is a share of the reference's value."""
        text = str(self.require_lift or 0).strip()
        return (float(text[:-1]) / 100, True) if text.endswith("%") else (float(text), False)

    def lift_over(self, reference: float) -> float:
        """The required lift in the reward's units."""
        amount, relative = self.required_lift
        return amount * abs(reference) if relative else amount
