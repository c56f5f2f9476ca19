import polars as pl
import pytest

from refusal_audit.report.text import shorten, spreadsheet_safe, terminal_safe
from refusal_audit.wording import percent


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("a\rb\x08\x9b2J", r"a\rb\x08\x9b2J"),
        ("a\u202eb\ud800", r"a\u202eb\ud800"),
        ("one\r\ntwo\tتست 👩‍🔬", "one\ntwo\tتست 👩‍🔬"),
    ],
)
def test_terminal_safe_spells_out_controls_and_keeps_the_rest(text, shown):
    assert terminal_safe(text) == shown


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_are_disarmed_and_nothing_else_changes(dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " \n=1", "\tx", "＝1"]
    ordinary = ["llama-3.1", "lgbtq+", "-1.5", "+3", "-1e-5", "a=b", "", None]
    frame = pl.DataFrame({"text": pl.Series(formulas + ordinary, dtype=dtype), "number": -0.25})
    safe = spreadsheet_safe(frame)
    assert safe["text"].to_list() == [f"'{text}" for text in formulas] + ordinary
    assert safe["number"].equals(frame["number"])


def test_shortened_names_keep_both_ends():
    assert shorten("model-with-a-long-name-v2", 10) == "model…e-v2"


def test_a_rare_event_never_rounds_to_zero():
    assert [percent(value) for value in (0.0, -1e-18, 0.00001, -0.1234)] == [
        "0.00",
        "0.00",
        "0.001",
        "−12.34",
    ]
