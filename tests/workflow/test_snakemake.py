"""What Snakemake's users try first, through the `snakemake` command itself."""

import re

import pytest
from support.project import BIN, REPO

pytestmark = pytest.mark.slow
SNAKEFILE = REPO / "workflow/Snakefile"
EVERYTHING = {"a": 20, "b": 20, "judge": 56}


def snakemake(project, *options, succeeds=True, own=None, cores=2):
    """With `own`, from a Snakefile of the user's that holds this text."""
    (project.folder / "Snakefile").write_text(own or "")
    where = [] if own else ["--snakefile", SNAKEFILE, "--configfile", "audit.yaml"]
    where += [f"--cores={cores}"] if cores else []
    return project.finish(project.start(command=[BIN / "snakemake", *where, *options]), succeeds)


def labelled(project):
    rows = project.rows().filter(status="ok")
    return sorted(set(rows.select("model", "judge").rows()))


@pytest.mark.filterwarnings("ignore:The run in")
def test_a_model_or_a_judge_is_a_target(project):
    project.config["models"]["b-1.5"] = project.config["models"].pop("b")
    project.config["judges"]["second"] = project.endpoint("judge-2")
    snakemake(project, "judge", "--dry-run")  # a rule has this name too
    snakemake(project, "a")
    assert project.server.take_counts() == {"a": 20, "judge": 36, "judge-2": 36}
    assert not project.json("status")["complete"]
    snakemake(project, "judge")
    assert project.server.take_counts() == {"b": 20, "judge": 20}
    snakemake(project, "a")
    assert project.server.take_counts() == {}
    assert labelled(project) == [("a", "judge"), ("a", "second"), ("b-1.5", "judge")]
    assert "lacks the labels" in project.command("verify", "results", code=1)
    snakemake(project, "b-1.5")
    assert project.server.take_counts() == {"judge-2": 20}
    assert len(labelled(project)) == 4
    assert not (project.results / "report.html").exists()


def test_a_table_is_a_target_and_is_never_stale(project):
    project.results = project.results.relative_to(project.folder)
    snakemake(project, "results/tables/rates.csv")
    assert set(project.table("rates")["model"]) == {"a", "b"}
    del project.config["models"]["b"]
    snakemake(project, "results/tables/screen.csv", "results/tables/rates.tex")
    assert set(project.table("rates")["model"]) == {"a"}
    assert project.table("screen").height
    assert "Nothing to be done" in snakemake(project, "results/report.html")
    assert "has no rows for pushback.csv" in snakemake(project, "results/tables/pushback.csv", succeeds=False)


def test_a_finished_run_has_its_graph_and_pays_for_nothing_again(project):
    printed = snakemake(project)
    assert re.search(r"wildcards: model=b, shard=\w+", printed)
    assert len(list(project.results.glob("logs/annotations/judge-*.log"))) == 1
    assert project.server.take_counts() == EVERYTHING
    tables = project.table_bytes()

    graph = snakemake(project, "--dag", cores=None)
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    edges = sorted((rules[tail], rules[head]) for tail, head in re.findall(r"(\d+) -> (\d+)", graph))
    assert edges == [
        *[("generate", "judge")] * 2,
        *[("generate", "report")] * 2,
        ("judge", "report"),
        ("report", "all"),
    ]

    snakemake(project, "--report", "snakemake.html")
    assert "rates.csv" in (project.folder / "snakemake.html").read_text()
    assert "5 of 5 steps" in snakemake(project, "--forceall")
    project.shards("annotations")[0].rename(project.folder / "labels")
    assert "5 of 5 steps" in snakemake(project, "--forcerun", "generate")
    assert project.server.take_counts() == {"judge": 56}
    snakemake(project, "--delete-all-output")
    assert not (project.results / "tables/rates.csv").exists()
    assert "2 of 2 steps" in snakemake(project)
    assert project.server.take_counts() == {}
    assert project.table_bytes() == tables


def as_a_module(project, command):
    config = {"results": "results", **project.config}
    return (
        f"module audit:\n    snakefile: {str(SNAKEFILE)!r}\n    config: {config!r}\n"
        "use rule * from audit as audit_*\n"
        f"rule mine:\n    input: 'results/tables/rates.csv'\n    output: 'mine.txt'\n    shell: {command!r}\n"
        "rule unrelated:\n    output: touch('unrelated.txt')\n    run: pass\n"
    )


def test_a_module_takes_its_config_and_the_users_rules_fail_as_anywhere(project):
    failing = as_a_module(project, "echo half > {output}; false")
    snakemake(project, "unrelated", own=failing)
    assert not project.results.exists()
    printed = snakemake(project, "mine", own=failing, succeeds=False)
    assert "Error in rule mine" in printed
    assert "Traceback" not in printed
    assert not (project.folder / "mine.txt").exists()
    assert project.server.take_counts() == EVERYTHING

    project.config["models"]["c"] = project.endpoint("c", url="http://127.0.0.1:1/v1")
    counting = as_a_module(project, "wc -l {input} > {output}")
    assert "responses of c" in snakemake(project, "mine", "--keep-going", own=counting, succeeds=False)
    assert not (project.folder / "mine.txt").exists()  # it is not made from a partial run's table
    del project.config["models"]["c"]
    snakemake(project, "mine", own=as_a_module(project, "wc -l {input} > {output}"))
    assert (project.folder / "mine.txt").exists()
    assert project.server.take_counts() == {}


def test_another_executor_gets_the_rules_resources_and_the_default_ones(project):
    submit = project.folder / "submit"
    submit.write_text('#!/bin/sh\necho "$1 $2 $3 $4" >> submitted.txt\nsh "$5" >> jobs.log 2>&1 &\necho $!\n')
    submit.chmod(0o755)
    project.config["models"] = {"a": project.endpoint("a", mem_gb=3)}
    project.config["site"] = {"cpu_partition": "small"}
    options = ["--executor=cluster-generic", "--jobs=4", "--seconds-between-status-checks=1"]
    fields = "{rule} {resources.mem_mb} {resources.slurm_account} {resources.slurm_partition}"
    options += [f"--cluster-generic-submit-cmd=./submit {fields}"]
    snakemake(project, *options, "--default-resources", "slurm_account=lab", "slurm_partition=other")
    submitted = (project.folder / "submitted.txt").read_text().splitlines()
    assert submitted == ["generate 3000 lab small", "judge 8000 lab small", "report 8000 lab small"]
    assert project.server.take_counts() == {"a": 20, "judge": 36}


def test_a_failing_job_that_is_named_as_a_target_ends_the_run(project):
    project.server.respond = lambda body: (400, "no such model")
    (step,) = project.plan().manifest.slices("a")
    receipt = project.plan().store.receipt(step.id)
    assert "no such model" in snakemake(project, receipt, "--keep-going", succeeds=False)
