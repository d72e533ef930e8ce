"""A fit's evidence. Its JSON, the terminal, the page and the pipeline's metrics are views of it."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from kccadaml.core.problem import ADAPTED, BASELINES, CONSTANT, KCCA_DAML, Sampling
from kccadaml.core.records import Record
from kccadaml.outputs.thresholds import Threshold, ThresholdTable

HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
MIN_MISSED_ROWS = 5  # fewer may all be missed by chance


class Figure(Record):
    """A value and its interval. Each is None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None


class ClassFigures(Record):
    rows: int
    precision: float | None  # in percent
    recall: float | None

    @property
    def is_never_found(self) -> bool:
        return self.rows >= MIN_MISSED_ROWS and not self.recall


class Gain(Record):
    """The shipped model's, in percent of a rival's loss, with its 80% interval."""

    value: float
    low: float
    high: float


class Comparison(Record):
    """The same in a metric that users know. The interval is around the rival's `value`."""

    measure: str
    shipped: float
    value: float
    low: float
    high: float


class Error(Record):
    """In percent or as an RMSE, with its 95% interval."""

    error: float | None
    low: float | None
    high: float | None

    @property
    def interval(self) -> tuple[float, float, float]:
        """The error, low and high, where some rows were held out."""
        assert self.error is not None and self.low is not None and self.high is not None
        return self.error, self.low, self.high


class Estimate(Error):
    """One model's expected error and other metrics."""

    metrics: dict[str, Figure] = Field(default={})
    classes: list[ClassFigures] = Field(default=[])
    # Of a rival: whether the shipped model is better.
    verdict: str = UNCLEAR
    gain: Gain | None = None
    more_labels: int | None = None  # that would tell
    comparison: Comparison | None = None
    # Of an old model.
    saw_labels: bool = False
    only_classes: bool = False

    def with_error(self, value: float, low: float, high: float) -> Self:
        """The first of its metrics is that error too."""
        first = {next(iter(self.metrics)): Figure(value=value, low=low, high=high)}
        return self.replace(error=value, low=low, high=high, metrics=self.metrics | first)

    @property
    def margin(self) -> float:
        _, low, high = self.interval
        return (high - low) / 2


class Allowance(Record):
    """A mean squared error that the held-out rows do not show. See `allowances.py`."""

    expected: float = Field(default=0.0, ge=0)  # added to a model's error
    worst: float = Field(default=0.0, ge=0)  # added to the top of its interval


class Segment(Error):
    """The figures of some rows, of which all, some or none have a label. Intervals are 95%."""

    rows: int = Field(default=0, ge=0)  # that have a label
    unlabelled: int = Field(default=0, ge=0)
    is_guess: bool = False  # no label of its own shows the error
    # For classes, in percent. All but `shares` are only for two.
    shares: dict[str, Figure] = Field(default={})
    flagged: float | None = None
    false_positive_rate: Figure | None = None
    false_negative_rate: Figure | None = None
    # For a number.
    mean: Figure | None = None
    coverage: float | None = None  # of its intervals, in percent


class Advice(Record):
    """Whether to label `labels` more rows. The forecasts are None with too few so far."""

    action: str
    labels: int
    gain: float | None  # in percent of the loss
    margin: float | None  # half the width of the error's interval, now and then
    forecast_margin: float | None
    of_new_rows: bool = False  # the rows go on coming, so the labels are to be of the latest


class Evidence(Record):
    verdict: str
    better_model: str | None = None  # a rival that beats the shipped model
    rows: int = Field(ge=0)  # that were held out
    models: dict[str, Estimate]  # in the JSON, each is a key of its own
    method: str  # the name of the shipped one
    metric: str  # the one that leads
    sampling: Sampling = Field(default_factory=Sampling)
    drift: Allowance = Field(default_factory=Allowance)
    positive: str | None = None  # the class that one-class figures are for
    threshold: Threshold | None = None
    thresholds: ThresholdTable | None = None
    outliers: int = 0  # labels that are taken for typos
    advice: Advice | None = None
    correlation: float | None = None  # KCCA's
    weights: dict[str, float] = Field(default={})  # of the shipped model's members
    trust: dict[str, float] = Field(default={})  # in each source
    # Each class's share of the target in percent, where the model is corrected for a label shift.
    label_shift: dict[str, float] | None = None
    # Of all the target's rows: each class's share in percent, or a number's mean.
    shares: dict[str, Figure] = Field(default={})
    mean: Figure | None = None
    segments: dict[str, Segment] = Field(default={})  # by the values of the schema's `by`
    # Of a site that the model has never seen. Its interval is for one such site.
    new_site: Segment | None = None

    @property
    def flagged_class(self) -> str | None:
        return self.thresholds.class_name if self.thresholds else self.positive

    @property
    def shipped(self) -> Estimate:
        return self.models[self.method]

    def to_dict(self) -> dict[str, Any]:
        values = super().to_dict()
        return {"verdict": self.verdict, **values.pop("models"), **values}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Raises ValueError for a value of the wrong type."""
        names = (ADAPTED, KCCA_DAML, *BASELINES, CONSTANT)
        models = {key: value for key, value in values.items() if key in names}
        rest = {key: value for key, value in values.items() if key not in names}
        return cls.model_validate_json(json.dumps(rest | {"models": models}), strict=True)
