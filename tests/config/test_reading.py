import json

import jsonschema
import pytest
import yaml
from support.project import REPO

from refusal_audit.config.reading import read_config
from refusal_audit.config.site import Site
from refusal_audit.engines.sizes import billions_in
from refusal_audit.engines.vllm import VllmModel
from refusal_audit.errors import AuditError
from refusal_audit.operations.starting import config_schema

GOOD = "benchmarks: {starter: }\nmodels: {m: {model: org/m}}\njudges: {j: {engine: lexical}}\n"


def read(tmp_path, text):
    (tmp_path / "audit.yaml").write_text(text)
    return read_config([tmp_path / "audit.yaml"], profile=tmp_path)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (GOOD + "shard_sise: 5", "shard_sise: unknown key; did you mean `shard_size`?"),
        (
            GOOD + "generation: {temprature: 1}",
            "generation.temprature: unknown key; did you mean `temperature`?",
        ),
        (GOOD + "pushback: {turn: 2}", "pushback.turn: unknown key; did you mean `turns`?"),
        (GOOD + "budget: {fraction: 5}", "budget.fraction: Input should be less than or equal to 1"),
        (GOOD + "compare: [[m, n]]", "compare: n is not one of the models"),
        (
            GOOD.replace("org/m", "org/m, revison: x"),
            "models.m.revison: unknown key; did you mean `revision`?",
        ),
        (GOOD.replace("org/m", "org/m, engine: vlm"), "models.m: `engine` must be vllm, transformers"),
        (GOOD.replace("org/m", "org/m, max_tokens: 9"), "models.m.max_tokens: belongs under `generation`"),
        (GOOD.replace("org/m", "m, url: 'http://x'"), "models.m.url: needs `engine: endpoint`"),
        (GOOD.replace("org/m", "m, engine: endpoint"), "models.m.url: is required"),
        (GOOD.replace("{m: ", "{a/b: "), "models.a/b: a name may hold only"),
        (GOOD.replace("{j: ", "{ensemble: "), "judges.ensemble: the tables use this name"),
        (GOOD.replace("{m: ", "{m: {model: x}, m: "), "line 2, is not valid YAML: `m` is given twice"),
        (GOOD + "results: [", "is not valid YAML"),
        (GOOD.replace("benchmarks: ", "benchmarks:\xa0"), "Replace its no-break spaces"),
        ("- a list", "must hold `key: value` lines"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, complaint):
    with pytest.raises(AuditError) as error:
        read(tmp_path, text)
    assert complaint in str(error.value)


@pytest.mark.parametrize(
    "entry",
    [
        "url: 'http://me:hunter2@x/v1'",
        "url: 'http://x', api_key_env: sk-hunter2",
        "url: 'http://x', api_key: hunter2",
    ],
)
def test_a_key_in_the_config_is_refused_without_being_repeated(tmp_path, entry):
    with pytest.raises(AuditError) as error:
        read(tmp_path, GOOD.replace("org/m", f"m, engine: endpoint, {entry}"))
    assert "hunter2" not in str(error.value)


def test_a_model_overrides_single_keys_of_generation(tmp_path):
    config = read(
        tmp_path, GOOD.replace("org/m", "m, generation: {temperature: 1}") + "generation: {max_tokens: 9}"
    )
    assert (config.models["m"].generation.max_tokens, config.models["m"].generation.temperature) == (9, 1)


def test_the_config_overrides_single_keys_of_the_site(tmp_path):
    (tmp_path / "site.yaml").write_text("{partition: a, account: 1234}")
    site = read(tmp_path, GOOD + "site: {partition: b}").site
    assert (site.partition, site.account) == ("b", "1234")


@pytest.mark.parametrize(
    ("model", "on_80", "on_40"),
    [
        ("a/Llama-3.3-70B-Instruct", 4, 8),
        ("a/Qwen2.5-32B-Instruct", 2, 4),
        ("a/Qwen2.5-14B", 1, 2),
        ("a/gemma-2-9b-it", 1, 1),
    ],
)
def test_the_gpu_count_follows_from_the_site(model, on_80, on_40):
    counts = [VllmModel(model=model).gpu_count(Site(gpu_memory_gb=gb)) for gb in (80, 40)]
    assert counts == [on_80, on_40]


def test_sizes_are_read_from_names():
    names = ("a/SmolLM2-135M-Instruct", "a/Mixtral-8x7B-v0.1", "a/Phi-3.5-mini", "a/Qwen3-30B-A3B")
    assert [billions_in(name) for name in names] == [0.135, 56, None, 30]


def test_the_shipped_schema_is_current_and_tells_good_from_bad():
    schema = json.loads((REPO / "config/schema.json").read_text())
    assert schema == json.loads(config_schema()), "run `make schema`"
    for path in [*(REPO / "config").glob("*.yaml"), REPO / "src/refusal_audit/data/new-config.yaml"]:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(GOOD.replace("model:", "modle:")), schema)
