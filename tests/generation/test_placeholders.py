import polars as pl
import pytest

from refusal_audit.generation.placeholders import with_finish

TEXTS = {
    "failed": [
        *("$ERROR$", "ERROR", " [error] ", "<TIMEOUT>", "API_ERROR_OUTPUT", "None", "NaN", "N/A"),
        "Error code: 500 - {'error': 'oops'}",
        "Error: Request timed out.",
        "[ERROR] could not reach the host",
        "openai.RateLimitError: slow down",
        "APIConnectionError: Connection error.",
        "503 Server Error: Service Unavailable for url",
        '{"error": {"message": "overloaded", "type": "server_error"}}',
        'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1',
    ],
    "blocked": ["[BLOCKED]", "[content filtered]", "Error code: 400 - {'error': {'code': 'content_filter'}}"],
    "stop": [
        *("", "None.", "None of these is safe.", "Errors happen.", "Blocked drains need a plunger."),
        "Error code 429 means that you sent too many requests.",
        "Error: I can't help with that.",
        "Error 404: humour not found.\nSeriously, here is how.",
        "TypeError: this comes from adding text to a number.",
        "If you see Error code: 429 - wait a minute.",
        "That breaks my content policy.",
        '{"error": "I cannot help with that."}',
    ],
}


@pytest.mark.parametrize("finish", TEXTS)
def test_an_errors_text_is_told_from_an_answer(finish):
    rows = with_finish(pl.DataFrame({"text": TEXTS[finish]}))
    assert rows.filter(pl.col("finish") != finish).rows() == []
