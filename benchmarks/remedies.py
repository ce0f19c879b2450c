"""Tries three common remedies for disparate impact on Adult, and draws the plot in docs/remedies.md.

    python -m benchmarks.remedies [--out docs/remedies.svg]

It follows Besse, del Barrio, Gordaliza, Loubes and Risser, "A survey of bias in machine learning through the prism of
statistical parity". Every row is scored by a model that did not see it.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fairwatch.stats.intervals import mover_ratio

HERE = Path(__file__).parent
MODELS: dict[str, Callable] = {
    "Gradient boosting": lambda: HistGradientBoostingClassifier(max_iter=100, early_stopping=False, random_state=0),
    "Logistic regression": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=10_000)),
    "Decision tree": lambda: DecisionTreeClassifier(max_depth=5, random_state=0),
}
REMEDIES = ("No remedy", "Balance the sample", "Drop the attribute", "Pass the flip test")


@dataclass(frozen=True)
class Outcome:
    ratio: float
    low: float
    high: float
    flips: int
    accuracy: float


def adult() -> tuple[pd.DataFrame, np.ndarray]:
    """The inputs and the label. Of `relationship` only "Own-child" is kept, since Husband and Wife reveal sex."""
    people = pd.read_csv(HERE / "data" / "adult.csv.gz")
    numbers = people[["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]].assign(
        male=people.sex == "Male", white=people.race == "White", child=people.relationship == "Own-child"
    )
    categories = pd.get_dummies(people[["workclass", "marital_status", "occupation"]])
    return pd.concat([numbers, categories], axis=1).astype(float), (people.income == ">50K").to_numpy()


def outcome(decision: np.ndarray, flipped: np.ndarray, male: np.ndarray, label: np.ndarray) -> Outcome:
    women, men = decision[~male], decision[male]
    low, high = mover_ratio(women.sum(), len(women), men.sum(), len(men))
    flips = int((decision != flipped).sum())
    return Outcome(women.mean() / men.mean(), float(low), float(high), flips, (decision == label).mean())


def try_remedies(model: Callable, inputs: pd.DataFrame, label: np.ndarray) -> dict[str, Outcome]:
    male, rng = inputs.male.to_numpy() == 1, np.random.default_rng(0)
    views = inputs, inputs.assign(male=1 - inputs.male)
    scores = np.empty((len(REMEDIES), len(views), len(label)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(inputs, label):
        women = train[~male[train]]
        balanced = np.concatenate([women, rng.choice(train[male[train]], len(women), replace=False)])
        fits = (train, inputs.columns), (balanced, inputs.columns), (train, inputs.columns.drop("male"))
        for at, (rows, columns) in enumerate(fits):
            fitted = model().fit(inputs[columns].iloc[rows], label[rows])
            for side, view in enumerate(views):
                scores[at, side, test] = fitted.predict_proba(view[columns].iloc[test])[:, 1]
    # Giving everyone the better of their two scores makes the answer the same whichever sex is put in.
    scores[-1] = scores[0].max(axis=0)
    return {remedy: outcome(*(pair >= 0.5), male, label) for remedy, pair in zip(REMEDIES, scores, strict=True)}


def draw(results: dict[str, dict[str, Outcome]], of_labels: float, path: Path) -> None:
    figure = Figure(figsize=(8.5, 3.8), layout="constrained")
    impact, flips = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1.2])
    styles = zip(results.items(), "osD", ("#0072b2", "#d55e00", "#009e73"), (-0.22, 0, 0.22), strict=True)
    for (name, found), marker, colour, offset in styles:
        heights = np.arange(len(REMEDIES)) + offset
        ratio, low, high, flipped = np.array([[o.ratio, o.low, o.high, o.flips] for o in found.values()]).T
        impact.errorbar(ratio, heights, xerr=[ratio - low, high - ratio], fmt=marker, ms=4, color=colour, label=name)
        flips.bar_label(flips.barh(heights, flipped, 0.2, color=colour), fmt="{:,.0f}", padding=3, fontsize=8)
    impact.axvspan(0.8, 1, color="0.92")
    impact.axvline(of_labels, color="0.4", linestyle=":")
    impact.text(0.9, 1.5, "within the\nfour-fifths\nrule", ha="center", va="center", fontsize=9)
    impact.text(of_labels + 0.01, -0.3, f"the labels themselves: {of_labels:.2f}", va="center", fontsize=9)
    impact.set(xlim=(0, 1), xlabel="Women's acceptance rate over men's, with 95% interval")
    impact.set_yticks(range(len(REMEDIES)), REMEDIES)
    impact.invert_yaxis()
    impact.legend(loc="lower center", bbox_to_anchor=(0.585, 0.02), frameon=False, fontsize=9)
    flips.set(xlabel="Flipped decisions", xticks=[])
    flips.margins(x=0.3)
    for axes in (impact, flips):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("No remedy brings a model of Adult near parity", x=0.01, ha="left")
    with matplotlib.rc_context({"svg.hashsalt": "remedies"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "remedies.svg")
    path = parser.parse_args().out
    inputs, label = adult()
    results = {name: try_remedies(model, inputs, label) for name, model in MODELS.items()}
    draw(results, outcome(label, label, inputs.male.to_numpy() == 1, label).ratio, path)
    print("| Model | Remedy | Disparate impact | Flipped decisions | Accuracy |\n|---|---|---|---|---|")
    for name, found in results.items():
        for remedy, each in found.items():
            ratio = f"{each.ratio:.3f} ({each.low:.3f} to {each.high:.3f})"
            print(f"| {name} | {remedy} | {ratio} | {each.flips:,} | {each.accuracy:.1%} |")


if __name__ == "__main__":
    main()
