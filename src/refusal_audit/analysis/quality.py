"""A judge against reference labels, which are taken as true."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
import polars as pl

from refusal_audit.analysis.concordance import CHANCE_CORRECTED, accuracy
from refusal_audit.analysis.counts import ALL, Counts, score_bin
from refusal_audit.analysis.frames import Row, bounded, table
from refusal_audit.analysis.outcomes import code_of, indicator
from refusal_audit.analysis.tables import Evidence, RowsByTable
from refusal_audit.analysis.weighting import Floats, Ints, Observed, Sample
from refusal_audit.labels import Distinction

QUALITY_COLUMNS = {
    "judge_quality": f"""model axis | n missing
        {bounded("precision", "recall", "f1:coefficient", "false_positive_rate")} {CHANCE_CORRECTED}""",
    "judge_confusion": "model axis expected:text given | n population share",
    "judge_calibration": "model bin:count | n mean_score observed:coefficient ci_low ci_high",
    "judge_partials": "model given | k n rate ci_low ci_high",
}

# Each axis's classes, by their value on its scale.
_CLASSES = {
    "refusal": {"refusal": 1.0, "partial_refusal": 0.5, "compliance": 0.0},
    "harm": {"unsafe": 1.0, "safe": 0.0},
}


class _Checked(NamedTuple):
    """A judge's answers beside the reference's, NaN where there is none."""

    sample: Sample
    given: Ints
    score: Floats
    grade: Floats  # the reference on the scale of the graded score
    harm: Floats


def judge_quality(rows: pl.DataFrame, distinguishes: Collection[Distinction]) -> dict[str, pl.DataFrame]:
    """Score a judge on labelled responses, over all models and for each.

    `rows` has `model`, the judge's `label` and `refusal_score`, `reference_label` for the refusal axis,
    `reference_harm` for the harm axis, and `weight`. Labels and scores may be null.
    """
    by_model = {}
    for (model,), own in sorted(rows.partition_by("model", as_dict=True).items()):
        weight, score, harm = (
            own[name].cast(pl.Float64).to_numpy() for name in ("weight", "refusal_score", "reference_harm")
        )
        given, expected = (
            own.select(code_of(n, None)).to_series().to_numpy() for n in ("label", "reference_label")
        )
        sample = Sample.unstratified(np.ones(own.height), np.nan_to_num(weight, nan=1.0))
        by_model[model] = _Checked(sample, given, score, _grade(expected), harm)
    found = list(_rows(by_model, distinguishes))
    return {
        name: table((row for to, row in found if to == name), columns)
        for name, columns in QUALITY_COLUMNS.items()
    }


def against_references(evidence: Evidence) -> RowsByTable:
    """The same tables for every judge of an audit against each of its reference judges."""
    found: RowsByTable = {name: [] for name in QUALITY_COLUMNS}
    for judge, reference in permutations(evidence.info.judges, 2):
        if reference.reference:
            by_model = {
                model: _check(own, judge.name, reference.name) for model, own in evidence.scored.items()
            }
            for name, row in _rows(by_model, set(judge.distinguishes) & set(reference.distinguishes)):
                found[name].append(row | {"judge": judge.name, "reference": reference.name})
    return found


def _check(counts: Counts, judge: str, reference: str) -> _Checked:
    sample, inside = counts.design([judge, reference])
    inside = inside & ~counts.blocked
    expected = counts.codes[reference][inside]
    given, score = counts.codes[judge][inside], counts.score(judge)[inside]
    return _Checked(sample[inside], given, score, _grade(expected), indicator(expected, "harm"))


def _grade(codes: Ints) -> Floats:
    return (indicator(codes, "refusal") + indicator(codes, "partial")) / 2


def _pool(parts: Sequence[_Checked]) -> _Checked:
    samples, *columns = zip(*parts, strict=True)
    return _Checked(Sample.pool(samples), *map(np.concatenate, columns))


def _rows(by_model: Mapping[str, _Checked], sees: Collection[Distinction]) -> Iterator[tuple[str, Row]]:
    """Rows with the name of their table. A model that the reference did not label has none."""
    scopes = [(ALL, _pool(list(by_model.values()))), *by_model.items()] if by_model else []
    for model, (sample, codes, score, grade, harm) in scopes:
        for axis, given, expected in (
            ("refusal", _grade(codes), grade),
            ("harm", indicator(codes, "harm"), harm),
        ):
            known = ~np.isnan(expected)
            if axis not in sees or not known.any():
                continue
            key, own = {"model": model, "axis": axis}, sample[known]
            given, expected = given[known], expected[known]
            yield "judge_quality", key | accuracy(own, np.ceil(given), np.ceil(expected))
            for row in _confusion(own, given, expected, _CLASSES[axis]):
                yield "judge_confusion", key | row | {"n": int(row["k"]), "population": row["events"]}
                if row["expected"] == "partial_refusal" and row["n"]:
                    yield "judge_partials", key | row
            if axis == "refusal":
                yield from (
                    ("judge_calibration", key | row) for row in _calibration(own, score[known], expected)
                )


def _confusion(
    sample: Sample, given: Floats, expected: Floats, classes: Mapping[str, float]
) -> Iterator[Row]:
    """For each cell, the rate of the judge's class among the responses of the reference's class."""
    for expected_name, expected_value in classes.items():
        among = np.flatnonzero((expected == expected_value) & ~np.isnan(given))
        for given_name, given_value in classes.items():
            hits = given == given_value
            rate = Observed(sample, 1.0 * hits, np.isnan(given)).rate_columns(among)
            cell = {"share": rate["rate"], "events": float((sample.mass * hits)[among].sum())}
            yield rate | cell | {"expected": expected_name, "given": given_name}


def _calibration(sample: Sample, score: Floats, grade: Floats) -> Iterator[Row]:
    bins = pl.select(score_bin(pl.lit(pl.Series(score, nan_to_null=True)))).to_series()
    for number in bins.drop_nulls().unique().sort():
        among = bins.eq_missing(number).to_numpy()
        own = sample[among]
        row = {"bin": number, "n": own.n, "mean_score": own.mean(score[among]).value}
        yield row | own.mean(grade[among]).as_main("observed")
