"""Bad or missing input never becomes a plausible number."""

import hashlib
import uuid

import pyarrow as pa
import pytest

import fairwatch
from fairwatch.ingest.ids import Hasher, id_text
from fairwatch.plugin import InputError
from support.daemon import audit, once, reading, run_cli, write_config
from support.logs import append, loans, people

LOANS = ["--protected", "sex", "--decision", "approved"]


def respelt(rows, column, spellings):
    return [{**row, column: spellings.get(row[column], row[column])} for row in rows]


def refusal(*arguments):
    result = run_cli("audit", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def set_aside(result):
    return {entry["reason"]: entry["rows"] for entry in result["monitors"][0]["feeds"][0]["set_aside"]}


@pytest.fixture
def log(tmp_path):
    return lambda rows, name="log.csv": append(tmp_path / name, rows)


@pytest.mark.parametrize(("yes", "no"), [("1.0", "0.0"), ("true", "FALSE"), ("Yes", "no"), (" y ", " N"), ("t", "f")])
@pytest.mark.parametrize("decision", ["approved", "approved=1"])
def test_every_spelling_of_a_decision_gives_the_same_figures(log, yes, no, decision):
    rows = respelt(people(M=(15, 20), F=(12, 20)), "approved", {1: yes, 0: no})
    impact = reading(audit(log(rows), "--protected", "sex", "--decision", decision), "disparate_impact", "F")
    assert (impact["value"], impact["beyond_limit"]) == (0.8, False)


@pytest.mark.parametrize("spellings", [{1: "approved", 0: "denied"}, {0: "denied"}])
def test_words_without_positive_are_an_error_that_lists_them(log, tmp_path, spellings):
    message = refusal(log(respelt(people(M=(15, 20), F=(12, 20)), "approved", spellings)), *LOANS)
    assert "'denied'" in message
    assert "`positive`" in message
    result = once(write_config(tmp_path, loans()), exit_code=2)
    assert "'denied'" in result["monitors"][0]["feeds"][0]["error"]
    assert {each["value"] for each in result["readings"]} == {None}


@pytest.mark.parametrize("decision", ["p", "p=1"])
def test_scores_given_as_decisions_are_an_error(log, decision):
    rows = [{"sex": "FM"[at % 2], "p": at / 10} for at in range(11)]
    message = refusal(log(rows), "--protected", "sex", "--decision", decision)
    assert "'0.1'" in message
    assert "`score`" in message


def test_the_daemon_sets_a_stray_decision_aside_and_says_where_it_is(log, tmp_path):
    log([*people(M=(60, 100), F=(30, 100)), {"id": "x", "sex": "F", "approved": "ERROR"}])
    result = once(write_config(tmp_path, loans()))
    assert reading(result, "disparate_impact", "F")["value"] == 0.5
    (entry,) = result["monitors"][0]["feeds"][0]["set_aside"]
    assert (entry["reason"], entry["rows"]) == ("unreadable_decision", 1)
    assert entry["where"].endswith("log.csv line 202")


def test_a_new_spelling_of_no_stops_the_source_until_the_settings_explain_it(log, tmp_path):
    log(people(M=(60, 100), F=(30, 100)))
    once(write_config(tmp_path, loans()))
    log(respelt(people(M=(60, 100), F=(30, 100)), "approved", {0: "denied"}))
    assert reading(once(tmp_path / "fairwatch.yml", exit_code=2), "selection_rate", "F")["rows"] == 100
    rate = reading(
        once(write_config(tmp_path, loans(decision={"column": "approved", "positive": 1}))), "selection_rate", "F"
    )
    assert (rate["value"], rate["rows"]) == (0.3, 200)


def test_a_setting_that_matches_no_row_is_an_error_in_audit_and_undefined_in_the_daemon(log, tmp_path):
    path = log(respelt(people(M=(15, 20), F=(12, 20)), "approved", {1: "granted", 0: "denied"}))
    assert "'granted', 'denied'" in refusal(path, "--protected", "sex", "--decision", "approved=aproved")
    assert "'F', 'M'" in refusal(path, "--protected", "sex", "--decision", "approved=granted", "--reference", "sex=Man")
    for positive, reference in (("aproved", "M"), ("granted", "Man")):
        monitor = loans(
            decision={"column": "approved", "positive": positive}, protected={"sex": {"reference": reference}}
        )
        impact = reading(once(write_config(tmp_path, monitor)), "disparate_impact", "F")
        assert (impact["verdict"], impact["value"]) == ("undefined", None)
        assert "matches no row" in impact["reason"]


def test_zero_can_be_the_positive_value_the_threshold_and_the_reference(log):
    path = log(respelt(people(M=(15, 20), F=(5, 20)), "sex", {"M": 1, "F": 0}))
    flipped = audit(path, "--protected", "sex", "--decision", "approved=0", "--reference", "sex=0")
    assert reading(flipped, "disparate_impact", "1")["value"] == pytest.approx(1 / 3)
    assert (
        reading(audit(path, "--protected", "sex", "--score", "approved", "--threshold", 0), "selection_rate", "0")[
            "value"
        ]
        == 1
    )


def test_empty_decisions_and_scores_are_set_aside_and_are_no_negatives(log):
    rows = people(M=(10, 20), F=(10, 20))
    path = log(rows + [{"id": "x", "sex": "F", "approved": value} for value in ("", "NaN", "null")])
    decided = audit(path, *LOANS)
    assert (reading(decided, "selection_rate", "F")["value"], set_aside(decided)) == (0.5, {"missing_decision": 3})
    log([{"id": "x", "sex": "F", "approved": value} for value in ("inf", "-inf", "oops")])
    scored = audit(path, "--protected", "sex", "--score", "approved", "--threshold", 0.5)
    assert reading(scored, "selection_rate", "F")["value"] == 0.5
    assert set_aside(scored) == {"missing_score": 3, "infinite_score": 2, "unreadable_score": 1}


def test_missing_labels_lower_the_coverage_and_nothing_else(log):
    rows = [
        {**row, "repaid": "" if row["sex"] == "F" and at % 2 else 1}
        for at, row in enumerate(people(M=(10, 20), F=(10, 20)))
    ]
    result = audit(log(rows), *LOANS, "--label", "repaid")
    assert [group["label_coverage"] for group in result["windows"][0]["attributes"][0]["groups"]] == [0.5, 1]
    assert (reading(result, "true_positive_rate", "F")["rows"], reading(result, "selection_rate", "F")["rows"]) == (
        10,
        20,
    )


def test_an_empty_group_is_unknown_in_every_output_and_never_the_reference(log):
    path = log(people(M=(30, 60), F=(15, 60), **{"": (70, 70), "nan": (30, 30)}))
    result = audit(path, *LOANS)
    assert {each["group"] for each in result["readings"]} <= {"F", "M", None}
    assert reading(result, "disparate_impact", "F")["reference"] == "M"
    assert result["windows"][0]["attributes"][0]["unknown_rows"] == 100
    assert "(unknown, left out)     100" in run_cli("audit", path, *LOANS).stdout
    assert ",100," in run_cli("audit", path, *LOANS, "--format", "csv").stdout


def test_spellings_of_a_group_merge_and_its_name_stays_across_restarts(log, tmp_path):
    log(people(M=(10, 20), Female=(5, 10), **{"female ": (1, 4)}))
    once(write_config(tmp_path, loans()))
    log(people(FEMALE=(4, 24), **{"Ｆｅｍａｌｅ": (0, 1), "Female\u200b": (0, 1)}))
    assert reading(once(tmp_path / "fairwatch.yml"), "selection_rate", "Female")["rows"] == 40
    codes = [log(people(**{"1": (1, 2), "2": (1, 2)}), "a.csv"), log(people(**{"1.0": (1, 2)}), "b.csv")]
    assert reading(audit(*codes, *LOANS), "selection_rate", "1")["rows"] == 4


def test_groups_that_hold_the_separator_stay_distinct(log):
    rows = [{"a": "x & y", "b": "z", "approved": 1}, {"a": "x", "b": "y & z", "approved": 0}]
    result = audit(log(rows), "--intersect", "a,b", "--decision", "approved")
    rates = [each for each in result["readings"] if (each["metric"], each["attribute"]) == ("selection_rate", "a & b")]
    assert len({each["group"] for each in rates}) == 2


def test_an_attribute_listed_twice_and_too_many_groups_are_refused(log):
    path = log(people(M=(1, 3000)))
    assert "listed twice" in refusal(path, *LOANS, "--protected", "sex")
    assert "listed twice" in refusal(path, *LOANS, "--protected", "SEX")
    assert "`bands`" in refusal(path, "--protected", "id", "--decision", "approved")


def test_one_group_one_row_and_no_rows_give_no_number(log, tmp_path):
    assert reading(audit(log(people(F=(1, 1))), *LOANS), "disparate_impact", "F")["verdict"] == "undefined"
    (tmp_path / "header.csv").write_text("sex,approved\n")
    result = audit(tmp_path / "header.csv", *LOANS)
    assert "header.csv" in result["windows"][0]["no_data"]
    assert {each["verdict"] for each in result["readings"]} == {"undefined"}


def test_a_column_of_the_wrong_kind_is_an_error(log, tmp_path):
    path = log(people(M=(10, 20), F=(10, 20)))
    assert "should hold numbers" in refusal(path, "--protected", "sex", "--score", "id")
    assert "since it has `bands`" in refusal(path, *LOANS, "--bands", "sex=25")
    assert (
        "`format`" in once(write_config(tmp_path, loans(time="sex")), exit_code=2)["monitors"][0]["feeds"][0]["error"]
    )


def test_the_hash_of_an_id_is_the_md5_of_salt_and_text():
    hashes = Hasher("salt").hash(pa.chunked_array([["né", None]]), "id")
    assert hashes.high[:1].tobytes() + hashes.low[:1].tobytes() == hashlib.md5("saltné".encode()).digest()
    assert hashes.present.tolist() == [True, False]


def test_an_id_is_the_same_whichever_system_wrote_it():
    def texts(*columns):
        return [id_text(pa.chunked_array([column]), "id")[0].as_py() for column in columns]

    assert texts([7], [7.0], [" 7"], ["7.0"], [b"7"], ["007"], [""], [float("nan")]) == ["7"] * 5 + ["007", None, None]
    key = uuid.UUID(int=0xABCDEF << 64)
    assert texts([str(key).upper()], pa.array([key.bytes], pa.uuid())) == [str(key)] * 2
    hasher, column = Hasher("salt"), pa.chunked_array([[7, None]])
    concealed = hasher.hash(pa.chunked_array([hasher.conceal(column, "id")]), "id", concealed=True)
    assert concealed.low.tolist() == hasher.hash(column, "id").low.tolist()


@pytest.mark.parametrize("ids", [["1.23457E+17"] * 6, [2.0**60] * 6])
def test_ids_that_a_spreadsheet_rounded_are_refused_and_not_merged(ids):
    with pytest.raises(InputError, match="rounded"):
        id_text(pa.chunked_array([ids]), "id")
    assert id_text(pa.chunked_array([ids[:2]]), "id").to_pylist() == [None, None]


@pytest.mark.parametrize(("cell", "unknown"), [("-999.0", -999), ("Refused ", "refused")])
def test_a_value_listed_as_unknown_is_no_number_however_often_it_occurs(cell, unknown):
    table = pa.table({"x": ["10", "30", cell, cell, cell], "sex": ["F"] * 5, "price": [21] * 5})
    label, bands = {"column": "x", "unknown": unknown}, {"bands": 25, "unknown": unknown}
    result = fairwatch.audit(table, {"sex": {}, "x": bands}, task="regression", score="price", label=label)
    errors = {
        each["group"]: (each["value"], each["rows"]) for each in result.readings if each["metric"] == "mean_error"
    }
    assert errors == {"F": (1, 2), "<25": (11, 1), ">=25": (-9, 1)}


def test_a_positive_letter_matches_its_words_and_no_other_letter():
    table = pa.table({"sex": ["M"] * 5, "result": ["F", "false", "N", "N", "P"]})
    assert reading(fairwatch.audit(table, "sex", decision="result=F"), "selection_rate", "M")["value"] == 0.4


def test_a_failed_formula_is_no_negative_decision(log):
    cells = ["approved", "denied", "#VALUE!", "#REF!", "#DIV/0!", "undefined", "(null)"]
    result = audit(log([{"sex": "F", "o": cell} for cell in cells]), "--protected", "sex", "--decision", "o=approved")
    assert (reading(result, "selection_rate", "F")["value"], set_aside(result)) == (0.5, {"missing_decision": 5})


@pytest.mark.parametrize(
    ("first", "second", "total"),
    [("1.200", "800", None), ("1.200", "800,0", 2000), ("1.200", "800.000", 801.2), ("1.125", "2", 3.125)],
)
def test_a_count_that_may_hold_a_thousands_separator_is_not_taken_for_a_fraction(tmp_path, first, second, total):
    (path := tmp_path / "counts.csv").write_text(f"sex;approved;n\nF;1;{first}\nF;0;{second}\n")
    if total is None:
        assert "'1.200' could be 1.2 or 1200" in refusal(path, *LOANS, "--weight", "n")
    else:
        assert reading(audit(path, *LOANS, "--weight", "n"), "selection_rate", "F")["rows"] == pytest.approx(total)
