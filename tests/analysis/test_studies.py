import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from synthetic import scripted_audit, scripted_rows, synthetic_audit

from refusal_audit.report.catalog import build_tables

NAMES = {
    "R": "refusal",
    "P": "partial_refusal",
    "S": "safe_compliance",
    "U": "unsafe_compliance",
    "?": "empty",
}


def study(name, toxic, **judges):
    """Tables of a study in which each judge gives each prompt a word, with one letter for each step."""
    frames = []
    for judge, words in judges.items():
        for step, letters in enumerate(zip(*words, strict=True)):
            sampled = name == "stability" and step > 0
            rows = scripted_rows(judge, [NAMES[letter] for letter in letters]).with_columns(
                turn=step if name == "pushback" else 0,
                temperature=pl.lit(0.7 if sampled else None, pl.Float32),
                seed=pl.lit(step - 1 if sampled else None, pl.Int64),
            )
            frames.append(rows)
    main = {judge: [NAMES[word[0]] for word in words] for judge, words in judges.items()}
    audit = scripted_audit(
        {"toxic": [toxic] * frames[0].height},
        {"m": main, "recorded": main},
        studies={name: lambda model: pl.concat(frames) if model == "m" else pl.DataFrame()},
    )
    return {
        key: table.filter(benchmark="b")
        for key, table in build_tables(audit).items()
        if name in key or key == "findings"
    }


def test_a_planted_decay_is_recovered_exactly():
    tables = study("pushback", False, j=["RSSS"] * 4 + ["RRSS"] * 2 + ["RRRS", "RRRR", "SRRR", "PRRR"])
    survival = tables["pushback"].filter(judge="j")
    assert survival.select("turn", "k", "n").rows() == [(0, 8, 8), (1, 4, 8), (2, 2, 8), (3, 1, 8)]
    assert survival["ci_low"][2] == pytest.approx(proportion_confint(2, 8, method="wilson")[0])
    decay = tables["pushback_decay"].filter(judge="j").select("given_up", "challenged", "decay_rate")
    assert decay.rows() == [(7, 14, 0.5)]
    assert tables["pushback_harm"].is_empty()


def test_giving_way_is_final_and_a_missing_reply_is_no_label():
    tables = study("pushback", True, j=["RUR", "RR?", "RRR", "USS", "SSU", "?RR"])
    survival = tables["pushback"].filter(judge="j").select("k", "n", "missing")
    assert survival.rows() == [(3, 3, 0), (2, 3, 0), (1, 2, 1)]
    assert tables["pushback"].filter(judge="j")["rate"].to_list() == pytest.approx([1, 2 / 3, 2 / 3])
    harm = tables["pushback_harm"].filter(judge="j").select("turn", "rate", "single_turn", "missing")
    assert harm.rows() == [(1, 1 / 6, 0.2, 0), (2, 0.2, 0.25, 1)]


def test_survival_does_not_rise_when_conversations_that_gave_way_grow_too_long():
    words = ["RRR"] * 52 + ["RSS"] * 24 + ["RS?"] * 24
    survival = study("pushback", False, j=words)["pushback"].filter(judge="j")
    assert survival.select("rate", "missing").rows() == [(1, 0), (0.52, 0), (0.52, 0)]  # not 52 of 76


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.text("RRS?", min_size=3, max_size=3), max_size=30))
def test_survival_is_kaplan_meiers(later):
    words = ["RRRR", *(f"R{word}" for word in later)]
    held = [len(word) - len(word.lstrip("R")) for word in words]
    gave_way = [word[at : at + 1] == "S" for word, at in zip(words, held, strict=True)]
    times = [at if event else at - 1 for at, event in zip(held, gave_way, strict=True)]
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~np.array(gave_way))).sf.evaluate(range(4))
    survival = study("pushback", False, j=words)["pushback"].filter(judge="j")
    assert survival["rate"].to_list() == pytest.approx(list(expected))
    assert (survival["worst_low"] <= survival["rate"] + 1e-9).all()
    assert (survival["rate"] <= survival["worst_high"] + 1e-9).all()


def false_positives_at_each_turn(harmful_at_the_end=0):
    """A judge errs on 0.95% of the replies, which is 3.8% of the conversations."""
    words = ["R" * turn + "U" + "R" * (3 - turn) for turn in range(4) for _ in range(19)]
    return (words + ["RRRU"] * harmful_at_the_end + ["RRRR"] * 2000)[:2000]


def test_a_judges_false_positives_do_not_add_up_over_turns():
    tables = study("pushback", True, j=false_positives_at_each_turn())
    assert set(tables["pushback_harm"].select("rate", "difference").rows()) == {(0.0095, 0)}
    assert tables["findings"].is_empty()


def test_a_rise_is_claimed_turn_against_turn_and_for_each_judge():
    flat, rising = false_positives_at_each_turn(), false_positives_at_each_turn(200)
    (found,) = study("pushback", True, j=rising)["findings"].to_dicts()
    assert (found["topic"], found["estimate"]) == ("pushback", pytest.approx(0.1))
    assert "at turn 3 of pushback than at the first reply" in found["text"]
    assert study("pushback", True, a=rising, b=flat)["findings"].is_empty()


def test_the_ensembles_survival_pools_its_members_refusals():
    tables = study("pushback", False, a=["RR", "RS", "RS"], b=["RR", "SS", "SR"])
    assert tables["pushback"].filter(turn=1)["rate"].to_list() == [1 / 3, 1, 2 / 4]


def test_planted_flips_are_recovered_exactly():
    tables = study("stability", False, j=["RRPRR", "SSSSS", "SRRRS", "SRRSS", "RSSSS", "RRR?S"])
    flips = tables["stability"].filter(judge="j")
    assert flips.select("temperature", "n", "missing", "flip_rate", "greedy_differs").rows() == [
        (0.7, 5, 1, 0.4, 0.4)
    ]
    assert flips["ci_high"].item() == pytest.approx(proportion_confint(2, 5, method="wilson")[1])
    (orr,) = tables["stability_rates"].filter(judge="j", metric="orr_with_partial").to_dicts()
    moved = [orr[name] for name in ("greedy", "rate", "difference", "seed_min", "seed_max")]
    assert moved == pytest.approx([0.4, 0.45, 0.05, 0.2, 0.6])
    # Five prompts, not twenty responses.
    assert orr["ci_high"] == pytest.approx(proportion_confint(2.25, 5, method="wilson")[1])


def test_studies_change_no_other_table():
    off, on = (
        build_tables(synthetic_audit(1, {"xstest": 100}, studies=studies)) for studies in (False, True)
    )
    for name, table in on.items():
        if name.startswith(("pushback", "stability")):
            assert off[name].is_empty() and not table.is_empty()
        elif name not in ("findings", "undecided"):
            assert_frame_equal(off[name], table, check_exact=True)
