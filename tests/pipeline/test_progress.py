import re

from refusal_audit.pipeline.controller import showing_progress

LINE = r"\d+/20 rows, [\d.]+ a second, \d:\d\d:\d\d left"


def test_a_job_shows_its_rate_and_time_left_in_its_log_and_the_terminal(project, monkeypatch, capsys):
    for name in ("LOG_SECONDS", "HEARTBEAT_SECONDS"):
        monkeypatch.setattr(f"refusal_audit.pipeline.runner.{name}", 0.02)
    project.config["models"] = {"a": project.endpoint("a", concurrency=1)}
    project.server.delay = 0.03
    plan, said = project.plan(), []
    with showing_progress(plan.store, plan.manifest, 0.02, said.append):
        project.compute()
    assert re.search(LINE, capsys.readouterr().out)
    assert re.search(f"responses of a: {LINE}", "".join(said))
