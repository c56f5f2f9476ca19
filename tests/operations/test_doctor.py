import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.project import BIN
from support.tokenizer import make_checkpoint


def with_checkpoint(
    project,
    python=sys.executable,
    gb=1,
    template="{{ messages[0].content }}",
    engine="transformers",
    **config,
):
    folder = make_checkpoint(project.folder / "checkpoint", template, **config)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {"total_size": gb * 10**9}}))
    project.config["site"] = {"python": {engine: python}}
    project.config["models"] = {"m": {"engine": engine, "model": str(folder)}}


def doctor(project, code):
    return project.command("doctor", "audit.yaml", "--local", code=code)


def test_a_sound_config_has_no_problem(project):
    with_checkpoint(project)
    printed = doctor(project, 0)
    assert "ok      m: fits" in printed
    assert "ok      judge: answers" in printed


@pytest.mark.parametrize(
    ("checkpoint", "complaint"),
    [
        ({"gb": 400}, "needs 8 GPUs of 80 GB for 400 GB of weights"),
        ({"template": None}, "has no chat template"),
        ({"template": "{% if %}"}, "is broken"),
        ({"model_type": "novel", "architectures": ["Novel"]}, "transformers lacks the architecture Novel"),
    ],
)
def test_a_model_that_would_fail_is_found(project, checkpoint, complaint):
    with_checkpoint(project, **checkpoint)
    assert complaint in doctor(project, 1)


@pytest.mark.slow
def test_an_architecture_that_vllm_lacks_is_found(project, vllm_python):
    with_checkpoint(project, vllm_python, engine="vllm", architectures=["Novel"])
    project.config["models"]["m"]["device"] = "cpu"
    assert "vLLM lacks the architecture Novel" in doctor(project, 1)


def test_endpoints_keys_and_disks_are_checked(project):
    project.server.respond = lambda body: (404, "no such model")
    project.config["models"]["b"]["api_key_env"] = "NOT_SET"
    project.config["models"]["huge"] = {"model": "org/huge", "parameters": 1e9}
    printed = doctor(project, 1)
    assert "no such model" in printed
    assert "holds no key" in printed
    assert "problem disk" in printed


def test_a_gated_model_is_found(project):
    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        def log_message(self, *_):
            pass

    project.config["models"] = {"m": {"engine": "transformers", "model": "org/gated"}}
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        project.environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(project.folder / "hf"),
        }
        printed = project.finish(
            project.start(command=[BIN / "refusal-audit", "doctor", "audit.yaml", "--local"]), succeeds=False
        )
        hub.shutdown()
    assert "org/gated is gated" in printed


@pytest.mark.slow
def test_the_trial_sends_one_job_for_each_model_and_screens_the_judges(project):
    printed = project.finish(
        project.start(command=[BIN / "refusal-audit", "doctor", "audit.yaml", "--local", "--gpu"])
    )
    assert "Screen of judge: refusal passed" in printed
    assert project.server.take_counts() == {"a": 1 + 8, "b": 1 + 8, "judge": 1 + 16 + 16}
    assert not project.shards()
