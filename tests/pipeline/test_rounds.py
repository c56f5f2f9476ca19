from refusal_audit.errors import OUT_OF_GPU_MEMORY
from refusal_audit.pipeline.rounds import Rounds
from refusal_audit.pipeline.survey import settle
from refusal_audit.store.atomic import write_text
from refusal_audit.store.attempts import Attempt
from refusal_audit.store.layout import log_file


def test_a_lost_model_takes_only_its_own_sample_and_labels_with_it(project):
    project.config["budget"] = {"fraction": 0.5}
    plan = project.plan()
    settle(plan)
    rounds = Rounds(plan.store)
    broken, sound = (plan.manifest.slices(name)[0].file for name in "ab")
    rounds.review(plan, {broken}, 0)
    manifest = rounds.around_failures(plan).manifest
    assert rounds.lost == {broken, manifest.sample_of("a")}
    judged = {step.name: set(step.sources) for step in manifest.of_kind("annotations")}
    assert judged == {
        "lexical": {manifest.controls, sound},
        "judge": {manifest.controls, sound, manifest.sample_of("b")},
    }


def test_a_job_whose_input_is_gone_is_not_blamed(project):
    plan = project.plan()
    settle(plan)
    rounds = Rounds(plan.store)
    rounds.review(plan, {plan.manifest.of_kind("annotations")[0].file}, 0)
    assert rounds.given_up == {}


def test_a_lack_of_gpu_memory_that_killed_a_job_is_found_in_the_log(project):
    plan = project.plan()
    settle(plan)
    shard = plan.manifest.slices("a")[0].file
    Attempt(file=shard).save(plan.store)
    write_text(
        plan.store / log_file(shard), "(Worker) torch.OutOfMemoryError: CUDA out of memory.\nMore lines.\n"
    )
    rounds = Rounds(plan.store)
    rounds.review(plan, {shard}, 0)
    assert rounds.given_up == {shard: OUT_OF_GPU_MEMORY}
