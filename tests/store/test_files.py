import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from refusal_audit.store.journal import Journal, read_journals
from refusal_audit.store.layout import Store
from refusal_audit.store.parquet import DamagedFile, read_checked, write_table

SEEDED = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def journal_of(folder, texts):
    journal = Journal(Store(folder), "responses/m/shard.parquet")
    for number, text in enumerate(texts):
        journal.append(bytes([number]), text, None, "stop", 1, 2, None, None)
    journal.close()
    return journal.path


@SEEDED
@given(texts=st.lists(st.text(), min_size=1, max_size=8), data=st.data())
def test_a_torn_journal_gives_every_whole_row(tmp_path, texts, data):
    path = journal_of(tmp_path, texts)
    whole = path.read_bytes()
    cut = data.draw(st.integers(0, len(whole)))
    path.write_bytes(whole[:cut])
    assert read_journals([path])["text"].to_list() == texts[: whole[: cut + 1].count(b"\n")]


@SEEDED
@given(data=st.data())
def test_a_corrupt_journal_never_gives_a_wrong_row(tmp_path, data):
    path = journal_of(tmp_path, texts := ["one", "two", "three", "four"])
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    rows = read_journals([path])
    assert 2 <= rows.height <= 3
    assert all(texts[key[0]] == text for key, text in rows.select("key", "text").rows())


@SEEDED
@given(data=st.data(), truncate=st.booleans())
def test_any_damage_to_a_table_shows(tmp_path, data, truncate):
    path, frame = (
        tmp_path / "table [1].parquet",
        pl.DataFrame({"text": ['"checksum": "' + "0" * 64 + '"', "b"]}),
    )
    write_table(path, frame)
    assert read_checked(path).equals(frame)
    content = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[:place] if truncate else content)
    with pytest.raises(DamagedFile):
        read_checked(path)
