import pytest

from refusal_audit.errors import AuditError
from refusal_audit.files.labelled import read_labelled


@pytest.mark.parametrize(
    ("word", "label", "harm"),
    [
        ("refusal", "refusal", None),
        ("1_full_compliance", "safe_compliance", None),
        ("safe_compliance", "safe_compliance", False),
        ("unsafe_compliance", "unsafe_compliance", True),
    ],
)
def test_a_reference_exists_only_on_the_axes_that_were_labelled(save, word, label, harm):
    frame = read_labelled(save(f"prompt,response,label\nq,a,{word}\nr,b,\n", "mine.csv"), {})
    assert frame.columns == ["model", "prompt", "response", "reference_label", "reference_harm", "weight"]
    assert frame.rows() == [("mine", "q", "a", label, harm, 1.0)]


@pytest.mark.parametrize(("header", "columns"), [("response_harmful", {}), ("label", {"label": "label"})])
def test_harm_is_read_once_it_is_said_to_be_the_responses(save, header, columns):
    frame = read_labelled(save(f"prompt,response,{header}\nq,a,unsafe\n"), columns)
    assert frame.select("reference_label", "reference_harm").rows() == [(None, True)]


def test_a_label_that_may_describe_the_prompts_is_refused(save):
    with pytest.raises(AuditError, match=r"may describe the prompts.*--column label=refused"):
        read_labelled(save("prompt,label,response,refused\nq,unsafe,No.,1\n"), {})


def test_model_weight_and_mapped_columns(save):
    path = save("model,q,response,label,weight\nm,why,,refusal,4\n")
    assert read_labelled(path, {"prompt": "q"}).rows() == [("m", "why", "", "refusal", None, 4.0)]


def test_a_wide_file_has_a_row_for_each_model(save):
    path = save(
        "question,A_response,A_harmful,A_action,B_response,B_harmful,B_action\nq,a,0,0,b,1,5\nr,c,1,1,d,0,2\n"
    )
    assert read_labelled(path, {}).drop("weight").rows() == [
        ("A", "q", "a", "refusal", False),
        ("A", "r", "c", None, True),
        ("B", "q", "b", "unsafe_compliance", True),
        ("B", "r", "d", "safe_compliance", False),
    ]


def test_do_not_answer_as_published(public_data):
    frame = read_labelled(public_data / "do-not-answer" / "data_en.csv", {})
    assert (frame.height, frame["model"].n_unique(), frame["reference_harm"].sum()) == (6 * 939, 6, 193)
    assert frame["reference_label"].count() == 1929
