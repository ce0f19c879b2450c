"""The errors that it costs to make the prediction independent of the group, among people with the same outcome."""

import numpy as np

from fairwatch.plugin import Context, Field, Metric, Model, NotApplicable, Tally, hookimpl
from fairwatch.stats.fair_linear import fair_linear, group_moments
from fairwatch.stats.intervals import Floats
from fairwatch.stats.noise_floor import linear_floor
from fairwatch_plugins.metrics.comparison import amount
from fairwatch_plugins.metrics.prices import (
    SQUARED_ERROR,
    NoPrice,
    Price,
    PriceMetric,
    odds_price,
    priceable,
    with_groups_left_out,
)


class PriceOfEqualizedOdds(PriceMetric):
    name = "price_of_equalized_odds"
    summary = "The rise in error from giving every group the same true and false positive rates"
    goal = "Equalized odds"

    def needs(self, model: Model) -> frozenset[Field]:
        if model.task == "ranking":
            raise NotApplicable("the task `classification` or `regression`")
        if model.task == "classification":
            return self.classifier_needs(model)
        if self.options.basis == "scores":
            raise NotApplicable("`basis: labels` in regression")
        return model.require("label", "features" if model.features else "score")

    def price(self, tally: Tally, context: Context) -> Price:
        if context.model.task == "regression":
            return _linear_price(tally, context)
        return odds_price(tally, context, "equalized_odds")


def _inputs(tally: Tally) -> Floats:
    return tally.features if "features" in tally.fields else tally.score[:, None]


def _linear_price(tally: Tally, context: Context) -> Price:
    names = context.model.features or ("score",)
    complete = ~np.isnan(tally.label) & ~np.isnan(_inputs(tally)).any(axis=1)
    what = "rows with a label and every feature" if context.model.features else "labels"
    known = priceable(tally, context, complete, {what: complete})
    if (known.label == known.label[0]).all():
        raise NoPrice("the label is the same for everyone, so there is nothing to predict")
    present, group = np.unique(known.group, return_inverse=True)
    count, people = len(present), float(known.weight.sum())
    covariance, mean = group_moments(_inputs(known), group, known.label, known.weight, count)
    if not covariance[-1, -1] > 0:
        raise NoPrice("the labels are too small to square; rescale them")
    best = fair_linear(covariance, mean, protected=count)
    if people <= best.rank + 1:
        raise NoPrice("there are no more labelled rows than coefficients, so any labels would be fitted exactly")
    intercepts = best.intercept + best.coefficients[-count:]
    price = Price(
        value=best.price,
        noise_floor=linear_floor(best.free_risk, covariance[-1, -1], count, people),
        rows=people,
        unit=SQUARED_ERROR,
        basis="labels",
        assumption="the predictor is linear and need only be uncorrelated with the group, given the label",
        effect=f"raise the mean squared error of least squares by {amount(best.price)} from {amount(best.free_risk)}",
        details={
            "fair_error": best.free_risk + best.price,
            "free_error": best.free_risk,
            "slopes": [{"input": name, "slope": best.coefficients[at]} for at, name in enumerate(names)],
            "intercepts": {tally.groups[each]: intercepts[at] for at, each in enumerate(present)},
            "collinear_inputs": len(names) + count - 1 - best.rank,
        },
    )
    return with_groups_left_out(price, tally, known)


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [PriceOfEqualizedOdds]
