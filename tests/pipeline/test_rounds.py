from refusal_audit.errors import OUT_OF_GPU_MEMORY
from refusal_audit.pipeline.failures import hopeless
from refusal_audit.pipeline.prepare import prepare, without
from refusal_audit.store.atomic import write_text
from refusal_audit.store.attempts import Attempt


def test_a_lost_model_takes_only_its_own_sample_and_labels_with_it(project):
    project.config["budget"] = {"fraction": 0.5}
    plan = project.plan()
    prepare(plan)
    broken, sound = (plan.manifest.slices(name)[0].file for name in "ab")
    narrowed, lost = without(plan, {broken}, ())
    manifest = narrowed.manifest
    assert lost == {broken, manifest.sample_of("a")}
    judged = {step.name: set(step.sources) for step in manifest.of_kind("annotations")}
    assert judged == {
        "lexical": {manifest.controls, sound},
        "judge": {manifest.controls, sound, manifest.sample_of("b")},
    }


def test_a_job_whose_input_is_gone_is_not_blamed(project):
    plan = project.plan()
    prepare(plan)
    failed = {plan.manifest.of_kind("annotations")[0].file}
    assert hopeless(plan, failed, 0, patient=True) == {}
    assert hopeless(plan, failed, 0, patient=False).keys() == failed


def test_a_lack_of_gpu_memory_that_killed_the_job_is_found_in_the_log(project):
    plan = project.plan()
    prepare(plan)
    (step,) = plan.manifest.slices("a")
    Attempt(file=step.file).save(plan.store)
    write_text(plan.store.log(step.id), "(Worker) torch.OutOfMemoryError: CUDA out of memory.\nMore lines.\n")
    assert hopeless(plan, {step.file}, 0, patient=True) == {step.file: OUT_OF_GPU_MEMORY}
