"""Runs in a peer's own environment: for each line of input it does the job once, and prints its time and answer.

Loading the rows and putting them in the form that the peer asks for are not timed.
"""

import json
import sys
import time
from contextlib import redirect_stdout

import numpy as np


def aequitas(rows):
    import pandas as pd
    from aequitas.bias import Bias
    from aequitas.group import Group

    frame = pd.DataFrame({"group": rows["group"], "score": rows["decision"], "label_value": rows["label"]})

    def work():
        rates, _ = Group().get_crosstabs(frame, attr_cols=["group"])
        return Bias().get_disparity_major_group(rates, original_df=frame)

    def answer(table):
        table = table.set_index("attribute_value")
        return {name: table[name].to_dict() for name in ("pprev", "tpr", "fpr")}

    return work, answer


def fairlearn(rows):
    import pandas as pd
    from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate

    frame = pd.DataFrame({name: rows[name] for name in ("group", "decision", "label")})

    def work():
        return MetricFrame(
            metrics={"pprev": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate},
            y_true=frame["label"],
            y_pred=frame["decision"],
            sensitive_features=frame["group"],
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )

    return work, lambda measured: measured.by_group.to_dict()


def pot(rows):
    import ot

    first, second = (rows["score"][rows["code"] == code] for code in (0, 1))
    return lambda: ot.wasserstein_1d(first, second, p=2), lambda cost: float(cost) ** 0.5


def error_parity(rows):
    from error_parity import RelaxedThresholdOptimizer

    def work():
        optimizer = RelaxedThresholdOptimizer(predictor=lambda scores: scores, tolerance=0.0)
        return optimizer.fit(X=rows["score"], y=rows["label"], group=rows["code"])

    return work, lambda fitted: float(fitted.cost())


def aif360(rows):
    import pandas as pd
    from aif360.algorithms.preprocessing import DisparateImpactRemover
    from aif360.datasets import BinaryLabelDataset

    frame = pd.DataFrame({name: rows[name] for name in ("score", "code", "label")})
    dataset = BinaryLabelDataset(df=frame, label_names=["label"], protected_attribute_names=["code"])
    return lambda: DisparateImpactRemover().fit_transform(dataset), lambda done: done.features[:, 0].tolist()


def main(peer, path):
    answers = sys.stdout
    with redirect_stdout(sys.stderr):
        work, answer = globals()[peer](dict(np.load(path)))
        print("ready", file=answers, flush=True)
        for _ in sys.stdin:
            began = time.perf_counter()
            outcome = work()
            print(json.dumps([time.perf_counter() - began, answer(outcome)]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
