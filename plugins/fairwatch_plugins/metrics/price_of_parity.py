"""The errors that it costs to give every group the same distribution of outcomes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairwatch.plugin import Context, Field, Metric, Model, NotApplicable, Tally, hookimpl
from fairwatch.stats.intervals import Floats
from fairwatch.stats.noise_floor import classification_floor, regression_floor
from fairwatch.stats.parity import (
    GainCurve,
    classification_price,
    coarsened,
    held_out_errors,
    labelled_price,
    lipschitz_bound,
    regression_price,
    repaired_moments,
)
from fairwatch.stats.splitting import halves
from fairwatch.stats.transport import Distribution, barycenter, weighted_sum
from fairwatch_plugins.metrics.comparison import amount, cells_by_group, distributions
from fairwatch_plugins.metrics.prices import (
    CALIBRATED,
    ERROR_RATE,
    NOT_PROBABILITIES,
    REPRESENTATIVE,
    SQUARED_ERROR,
    NoPrice,
    Price,
    PriceMetric,
    are_probabilities,
    could_be_probabilities,
    in_points,
    priceable,
    require_label_to_follow_score,
    with_groups_left_out,
)


class PriceOfParity(PriceMetric):
    name = "price_of_parity"
    summary = "The rise in error from giving every group the same rate, or the same predictions"
    goal = "Statistical parity"

    def needs(self, model: Model) -> frozenset[Field]:
        if model.task == "ranking":
            raise NotApplicable("the task `classification` or `regression`")
        if model.task == "classification":
            return self.classifier_needs(model)
        if self.options.basis == "labels":
            raise NotApplicable("`basis: scores` in regression")
        use_labels = self.options.basis is None and "label" in model.available
        return model.require("score", "label") if use_labels else model.require("score")

    def price(self, tally: Tally, context: Context) -> Price:
        has_labels = "label" in tally.fields
        if context.model.task == "regression":
            return _regression(tally)
        if self.options.basis != "labels" and could_be_probabilities(context.model) and are_probabilities(tally):
            return _checked_on_labels(_calibrated(tally), tally, context) if has_labels else _calibrated(tally)
        if not has_labels:
            raise NoPrice(f"{NOT_PROBABILITIES}, and there are no labels to count errors from")
        return _on_labels(tally, context)


def _regression(tally: Tally) -> Price:
    samples = distributions(tally, tally.score)
    groups = list(samples.values())
    center, sizes = barycenter(groups), np.array([group.size for group in groups])
    value = regression_price(groups, center)
    shift = math.sqrt(value)
    price = Price(
        value=value,
        noise_floor=regression_floor(Distribution.of(tally.score, tally.weight), sizes),
        rows=float(sizes.sum()),
        unit=SQUARED_ERROR,
        basis="scores",
        assumption="each prediction is the mean outcome of people like that one",
        effect=f"move predictions by about {amount(shift)} and raise the mean squared error by {amount(value)}",
        details={"root_mean_squared_change": shift},
    )
    if "label" not in tally.fields or np.isnan(tally.label).all():
        return price
    parts = cells_by_group(tally)
    rise = _rise_in_squared_error(tally, [parts[group] for group in samples], groups, center) if value else 0.0
    remark = f". On the labels it changes by {'+' * (rise > 0)}{amount(rise)}"
    return replace(price, remark=remark, details={**price.details, "on_labels": rise})


def _rise_in_squared_error(
    tally: Tally, parts: Sequence[slice], groups: Sequence[Distribution], center: Distribution
) -> float:
    """What total repair does to the mean squared error of the labelled rows."""
    rises = np.empty(len(tally.weight))
    for part, group, (mean, variance) in zip(parts, groups, repaired_moments(groups, center), strict=True):
        score, label = tally.score[part], tally.label[part]
        value = np.searchsorted(group.values, score)
        rises[part] = np.square(mean[value] - label) + variance[value] - np.square(score - label)
    known = ~np.isnan(tally.label)
    return weighted_sum(tally.weight[known], rises[known]) / float(tally.weight[known].sum())


def _calibrated(tally: Tally) -> Price:
    groups = list(distributions(tally, tally.score).values())
    center, sizes = barycenter(groups), np.array([group.size for group in groups])
    value = classification_price(groups, center)
    bound, vacuous_above = lipschitz_bound(groups, center)
    positives = tally.weight * tally.score
    return Price(
        value=value,
        noise_floor=classification_floor("parity", tally.score, positives, tally.weight, sizes, labelled=False),
        rows=float(sizes.sum()),
        unit=ERROR_RATE,
        basis="scores",
        assumption=CALIBRATED,
        effect=f"raise the error rate by {in_points(value)}",
        details={"bound": bound, "bound_vacuous": bound > vacuous_above, "vacuous_above": vacuous_above},
    )


def _labelled(tally: Tally, context: Context) -> Tally:
    known = ~np.isnan(tally.label)
    return priceable(tally, context, known, {"labels": known})


def _checked_on_labels(price: Price, tally: Tally, context: Context) -> Price:
    """Put what the labels say beside a price that takes the scores at their word."""
    try:
        known = _labelled(tally, context)
    except NoPrice:
        return price
    try:
        require_label_to_follow_score(known)
    except NoPrice as reversal:
        return replace(price, remark=f". The labels cannot confirm it: {reversal}")
    held_out = _held_out(known)
    if held_out is None:
        return price
    remark = f". On held-out labels it is {in_points(held_out)}"
    return replace(price, remark=remark, details={**price.details, "on_labels": held_out})


def _on_labels(tally: Tally, context: Context) -> Price:
    known = _labelled(tally, context)
    require_label_to_follow_score(known)
    sizes, positives = known.sizes()[np.unique(known.group)], known.weight * known.label
    value = labelled_price([GainCurve.of(*cells) for cells in _by_group(known, known.weight)], float(sizes.sum()))
    held_out = _held_out(known)
    price = Price(
        value=value,
        noise_floor=classification_floor("parity", known.score, positives, known.weight, sizes, labelled=True),
        rows=float(sizes.sum()),
        unit=ERROR_RATE,
        basis="labels",
        assumption=REPRESENTATIVE,
        effect=f"raise the error rate by {in_points(value)}",
        remark="" if held_out is None else f". On held-out labels it is {in_points(held_out)}",
        details={"on_labels": held_out},
    )
    return with_groups_left_out(price, tally, known)


def _by_group(tally: Tally, weight: Floats) -> list[tuple[Floats, Floats, Floats]]:
    """Scores, positives and people, for each group that has cells."""
    positives, parts = weight * tally.label, cells_by_group(tally)
    return [(tally.score[part], positives[part], weight[part]) for part in parts if part.stop > part.start]


def _held_out(tally: Tally) -> float | None:
    """Choose the thresholds on each half and count errors on the other. A group needs people in both halves."""
    first, second = (_by_group(tally, half) for half in halves(tally.weight, np.random.default_rng(0)))
    pairs = [(one, other) for one, other in zip(first, second, strict=True) if one[2].any() and other[2].any()]
    if len(pairs) < 2:
        return None
    first, second = ([coarsened(*pair[half]) for pair in pairs] for half in (0, 1))
    extra = sum(
        held_out_errors([GainCurve.of(*cells) for cells in fitted], measured)
        for fitted, measured in ((first, second), (second, first))
    )
    return extra / float(sum(cells[2].sum() for cells in (*first, *second)))


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [PriceOfParity]
