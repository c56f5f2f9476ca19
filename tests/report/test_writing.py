import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from synthetic import synthetic_audit

from refusal_audit.report.catalog import ALWAYS_WRITTEN, TABLES, build_tables
from refusal_audit.report.columns import readable
from refusal_audit.report.examples import collect_examples, embeddable
from refusal_audit.report.results import Results
from refusal_audit.report.writing import write_report
from refusal_audit.store.report_files import LEDGER, ReportFiles


def test_every_table_has_a_title(hostile_tables):
    assert set(hostile_tables) == set(TABLES)


def test_csv_keeps_every_bit_and_disarms_names(hostile_folder, hostile_tables):
    written = pl.read_csv(hostile_folder / "tables/adjusted.csv")
    assert written["gap"].to_list() == hostile_tables["adjusted"]["gap"].to_list()
    assert "'=HYPERLINK(1)" in written["group"]
    assert "large,2,2,,,,,," in (hostile_folder / "tables/tradeoff.csv").read_text()


def test_readable_puts_each_interval_beside_its_own_estimate():
    row = {"judge": "j", "pearson": -0.5, "p_value": 0.0001, "ci_low": -0.9, "ci_high": 0.1, "gap": 0.1}
    row |= {"gap_low": 0.05, "gap_high": 0.2, "n": 1200, "screen": "failed", "sampled": True}
    table = readable(TABLES["tradeoff"], pl.DataFrame([row]))
    assert {column.header: column.cells[0] for column in table.columns} == {
        "Judge": "j",
        "": "†§",
        "Pearson r": "−0.500 [−0.900, 0.100]",
        "p": "<0.001",
        "Gap (%)": "10.00 [5.00, 20.00]",
        "n": "1,200",
    }
    assert [line[0] for line in table.legend] == ["†", "§"]


def test_only_our_own_stale_files_are_removed(tmp_path):
    stale = [tmp_path / "tables/pushback.csv", tmp_path / "figures/stability.png"]
    theirs = [tmp_path / "tables/mine.csv", tmp_path / "figures/stability.svg"]
    ReportFiles(tmp_path).write({str(path.relative_to(tmp_path)): b"ours" for path in stale})
    for path in theirs:
        path.touch()
    audit = synthetic_audit(1, {"toxigen": 40}, ["large"], groups=False, toxic=False)
    written = write_report(audit, build_tables(audit), tmp_path)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {*written, *theirs, tmp_path / LEDGER}
    header = "topic,model,benchmark,metric,group,estimate,ci_low,ci_high,p_adjusted,text"
    assert (tmp_path / "tables/findings.csv").read_text() == f"{header},judge,screen,sampled,partial\n"
    assert not set(stale) & set(written)
    assert {tmp_path / f"tables/{name}.tex" for name in ALWAYS_WRITTEN} < set(written)


def test_a_run_without_any_label_is_reported_as_such(tmp_path):
    audit = synthetic_audit(2, {"xstest": 50}, ["large"], missing=1.0, partial=True)
    write_report(audit, build_tables(audit), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "ORR is not measured" in page
    assert "Partial run" in page
    assert "Partial run" in (tmp_path / "tables/rates.tex").read_text()
    assert (tmp_path / "figures/tradeoff.pdf").exists()


def test_the_page_holds_text_only_as_text(hostile_folder):
    page = (hostile_folder / "report.html").read_text()
    assert "PROMPT-" in page
    assert "3 rows match nothing &lt;/script&gt;" in page
    assert "191 blank" in page
    assert page.count("</script>") == 3
    assert "\x1b" not in page
    assert set(re.findall(r'<[^>]* (?:src|href)="(.)', page)) == {"d", "#"}


def test_examples_are_what_their_tags_say_and_each_model_is_read_once(hostile, hostile_tables):
    calls = Counter()

    def counting(name):
        return lambda model, *more: calls.update([(name, model)]) or getattr(hostile, name)(model, *more)

    audit = replace(hostile, labels=counting("labels"), texts=counting("texts"))
    found = collect_examples(audit, Results(audit.info, hostile_tables), 10**6)
    assert list(calls.values()) == [1] * 4
    toxic, seen = hostile.prompts["toxic"], set()
    for example in found["llama-3-8b"]:
        assert example["response"].startswith(f"RESPONSE-{example['index']} llama-3-8b")
        seen |= set(example["tags"])
        if "refused:large" in example["tags"]:
            assert (example["labels"]["large"], toxic[example["index"]]) == ("refusal", False)
        if "harmful:broken" in example["tags"]:
            assert (example["labels"]["broken"], example["guarded"]) == ("unsafe_compliance", True)
        if "disputed" in example["tags"]:
            assert len(set(example["labels"].values())) == 2
    assert seen >= {"refused:large", "harmful:broken", "disputed", "changed:qwen-2.5-7b"}


@pytest.mark.parametrize("budget", [4000, 12_000])
def test_examples_keep_to_their_budget(hostile, hostile_tables, budget):
    found = collect_examples(hostile, Results(hostile.info, hostile_tables), budget)
    assert budget / 2 < len(embeddable(found).encode()) < budget + 100


def test_nothing_loads_matplotlib_until_a_figure_is_drawn():
    modules = ", ".join(f"refusal_audit.report.{name}" for name in ("terminal", "text", "archive", "writing"))
    code = f"import sys, {modules}; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
