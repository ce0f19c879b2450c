"""The best linear prediction that is uncorrelated with the group, given the outcome."""

import numpy as np

from fairwatch.plugin import (
    Context,
    Field,
    InputError,
    Model,
    NotApplicable,
    Outputs,
    Repair,
    Rows,
    Rule,
    Tally,
    hookimpl,
)
from fairwatch.stats.fair_linear import fair_linear, group_moments
from fairwatch.stats.intervals import Floats


class LinearRule(Rule):
    features: tuple[str, ...]
    """Empty where the one input is the model's own prediction."""
    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]
    price: float

    def apply(self, rows: Rows) -> Outputs:
        inputs = rows.features if self.features else rows.score[:, None]
        # BLAS would round one row differently alone and in a batch.
        return Outputs(score=np.einsum("ij,j->i", inputs, np.array(self.slopes)) + self.intercepts[rows.group])

    def describe(self, groups: tuple[str, ...]) -> str:
        terms = zip(self.slopes, self.features or ("score",), strict=True)
        formula = " + ".join(f"{slope:.4g} × {name}" for slope, name in terms).replace("+ -", "- ")
        offsets = ", ".join(f"{value:.4g} for {name}" for value, name in zip(self.intercepts, groups, strict=True))
        return (
            f"The prediction becomes {formula}, plus {offsets}. Among people with the same outcome it is uncorrelated "
            f"with the group, which adds {self.price:.4g} to the mean squared error of least squares."
        )


def _inputs(tally: Tally) -> Floats:
    return tally.features if "features" in tally.fields else tally.score[:, None]


def _complete(tally: Tally) -> Tally:
    return tally.where(~np.isnan(tally.label) & ~np.isnan(_inputs(tally)).any(axis=1))


class FairLinear(Repair):
    name = "fair_linear"
    summary = "The best linear regression that is uncorrelated with the group, given the outcome"
    rule_type = LinearRule

    def needs(self, model: Model) -> frozenset[Field]:
        if model.task != "regression":
            raise NotApplicable("the task regression; for a classifier there is equalized_odds")
        return model.require("label", "features" if model.features else "score")

    def leaves_out(self, tally: Tally) -> dict[int, str]:
        empty = np.flatnonzero(_complete(tally).sizes() == 0).tolist()
        return dict.fromkeys(empty, "no rows with a label and every feature")

    def fit(self, tally: Tally, context: Context) -> Rule:
        known, count = _complete(tally), len(tally.groups)
        if (known.label == known.label[0]).all():
            raise InputError(f"the label is {known.label[0]:g} for everyone, so there is nothing to predict")
        moments = group_moments(_inputs(known), known.group, known.label, known.weight, count)
        best = fair_linear(*moments, protected=count)
        return LinearRule(
            features=context.model.features,
            slopes=best.coefficients[:-count].tolist(),
            intercepts=(best.intercept + best.coefficients[-count:]).tolist(),
            price=best.price,
        )


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [FairLinear]
