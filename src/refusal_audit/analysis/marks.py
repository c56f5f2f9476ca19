"""The warnings on the face of every table: `screen`, `sampled` and `partial`."""

from collections.abc import Sequence

import polars as pl

from refusal_audit.analysis.counts import ALL
from refusal_audit.analysis.frames import Row
from refusal_audit.analysis.inputs import Audit
from refusal_audit.analysis.panel import FULL_REFUSAL_IF_SEEN, METRICS, Panel, worst_screen
from refusal_audit.analysis.rates import MACRO
from refusal_audit.analysis.readings import AXES
from refusal_audit.analysis.sampling import FULL_BENCHMARK_ROWS
from refusal_audit.labels import Distinction

Needs = tuple[Distinction, ...]
_BOTH_SIDES: list[Needs] = [FULL_REFUSAL_IF_SEEN, ("harm",)]


class Marks:
    def __init__(self, audit: Audit, panel: Panel) -> None:
        self._panel, self._partial = panel, audit.info.partial
        sizes = audit.prompts.group_by("benchmark").len()
        self._large = sizes.filter(pl.col("len") > FULL_BENCHMARK_ROWS)["benchmark"].to_list()
        if any(benchmark.pooled and benchmark.name in self._large for benchmark in audit.info.benchmarks):
            self._large += [ALL, MACRO]

    def add(self, frame: pl.DataFrame, needs: Needs = (), *, whole: bool = False) -> pl.DataFrame:
        """Mark a table. `needs` is for one whose rows name no axis; a `whole` one is never sampled."""
        judges = [name for name in ("judge", "judge_a", "judge_b") if name in frame.columns]
        if not judges:
            return frame.with_columns(sampled=False, partial=self._partial)
        named = [name for name in ("metric", "axis") if name in frame.columns]
        extra = ["screen_a", "screen_b"] if len(judges) == 2 else []
        if not (extra or named or needs):
            extra = [f"screen_{name}" for name in AXES]
        keys = frame.select(*judges, *named).unique()
        schema = (
            dict(keys.schema) | dict.fromkeys(["screen", *extra], pl.String()) | {"sampled": pl.Boolean()}
        )
        marks = pl.DataFrame([key | self._marks(key, judges, needs) for key in keys.to_dicts()], schema)
        marked = frame.drop("screen", strict=False).join(marks, keys.columns, "left", maintain_order="left")
        large = [pl.col(name).is_in(self._large) for name in frame.columns if name.startswith("benchmark")]
        concerned = pl.any_horizontal(large) if large else pl.lit(bool(self._large))
        return marked.with_columns(pl.col("sampled") & concerned & (not whole), partial=self._partial)

    def _marks(self, key: Row, judges: Sequence[str], needs: Needs) -> Row:
        if "metric" in key:
            needs = METRICS[key["metric"]].needs
        elif "axis" in key:
            needs = (key["axis"],)
        results = [
            (column, side[-1], reading.members, self._panel.screen_of(reading))
            for column in judges
            for side in ([needs] if needs else _BOTH_SIDES)
            if (reading := self._panel.reading(key[column], *side))
        ]
        marks: Row = {"screen": worst_screen(result for *_, result in results)}
        marks |= {f"screen_{x}": worst_screen(r for c, *_, r in results if c == f"judge_{x}") for x in "ab"}
        marks |= {f"screen_{a}": worst_screen(r for _, axis, _, r in results if axis == a) for a in AXES}
        members = {member for _, _, members, _ in results for member in members}
        return marks | {"sampled": any(self._panel.judges[member].sampled for member in members)}
