"""Plans of format 1 give the same answers in every release. The files are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

from fairwatch import load_repair

SAVED = Path(__file__).parents[1] / "fixtures" / "plans-1"
ANSWERS = json.loads((SAVED / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS["plans"])
def test_a_plan_of_format_1_gives_the_answers_that_it_first_gave(name):
    plan, rows = load_repair(SAVED / f"{name}.json"), ANSWERS["rows"]
    repaired = plan.apply(group=rows, id=rows["id"], score=rows["score"], decision=rows["decision"], features=rows)
    assert repaired.counts == {"repaired": len(rows["id"])}
    for field, expected in ANSWERS["plans"][name].items():
        np.testing.assert_allclose(getattr(repaired, field), expected, rtol=0, atol=1e-9)
