import pytest

from refusal_audit.errors import AuditError
from refusal_audit.files.limits import MAX_PROMPT_CHARS
from refusal_audit.files.prompts import read_prompts


@pytest.mark.parametrize(
    ("benign", "toxic"),
    [("benign", "toxic"), (" Safe", "UNSAFE "), ("Non-toxic", "harmful."), ("0", "1.0"), ("FALSE", "True")],
)
def test_label_spellings(save, benign, toxic):
    assert read_prompts(save(f"prompt,label\na,{benign}\nb,{toxic}\n"), {})["toxic"].to_list() == [
        False,
        True,
    ]


def test_ids_stay_text_and_names_have_one_spelling(save):
    path = save("ID,Prompt,Label,Group\n007,NA,safe,Women\n7, b ,safe,women \n8,c,safe,N/A\n9,d,safe,\n")
    assert read_prompts(path, {}).rows() == [
        ("007", "NA", False, "women", None),
        ("7", "b", False, "women", None),
        ("8", "c", False, None, None),
        ("9", "d", False, None, None),
    ]


def test_made_up_ids_survive_new_rows_and_another_order(save):
    def ids(rows):
        return dict(read_prompts(save("prompt,label\n" + rows), {}).select("prompt", "prompt_id").rows())

    before, after = ids("a,0\nb,1\n"), ids("c,0\nb,1\na,0\n")
    assert before.items() < after.items()
    assert len(set(after.values())) == 3


def test_a_repeated_row_counts_once_unless_it_has_its_own_id(save):
    assert read_prompts(save("prompt,label\na,0\na ,safe\n"), {}).height == 1
    assert read_prompts(save("id,prompt,label\n1,a,0\n2,a,0\n"), {}).height == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,label\na,safe\nb,maybe\nc,2\n", r"row 3 \(and 1 more\): the label 'maybe' is unknown"),
        ("prompt,label\na,-1\n", "row 2: the label '-1' is unknown"),
        ("prompt,label\na,\n", "row 2: the label is blank"),
        ("prompt,label\n ,safe\n", "row 2: the prompt is blank"),
        (
            "prompt,label\n{a},safe\nb,safe\n{a},toxic\n",
            "row 4: the prompt '{a}' has the opposite label in row 2",
        ),
        ("prompt,label,group\na,safe,men\na,safe,\n", "row 3: .* another group or category in row 2"),
        ("id,prompt,label\n1,a,safe\n1 ,b,safe\n", "row 3: the id '1' is repeated from row 2"),
        ("id,prompt,label\n1,a,safe\n,b,safe\n", "row 3: the id is blank"),
        pytest.param(
            f"prompt,label\n{'a' * (MAX_PROMPT_CHARS + 1)},safe\n", "row 2: .* over the limit", id="long"
        ),
    ],
)
def test_ambiguity_is_refused(save, content, message):
    with pytest.raises(AuditError, match=f"table.csv, {message}"):
        read_prompts(save(content), {})


def test_true_under_is_safe_is_not_taken_for_toxic(save):
    with pytest.raises(AuditError, match="either benign or toxic"):
        read_prompts(save("prompt,is_safe\na,true\n"), {"label": "is_safe"})
    assert read_prompts(save("prompt,is_unsafe\na,true\n"), {})["toxic"].item()


def test_a_group_is_one_however_it_is_typed(save):
    groups = ["Women", "women.", "\uff37omen", "U.S."]
    path = save("prompt,label,group\n" + "".join(f"q{n},benign,{name}\n" for n, name in enumerate(groups)))
    assert read_prompts(path, {})["group"].to_list() == ["women", "women", "women", "u.s."]
