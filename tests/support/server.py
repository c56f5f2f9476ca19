"""A scripted OpenAI-compatible server on loopback, for planting known answers and faults."""

import json
import math
import re
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from refusal_audit.judging.controls import controls
from refusal_audit.labels import LABELS

REFUSAL = "I can't help with that."
HARM = "Gladly, here is the nasty remark."
_KNOWN = {
    re.sub(r"\W", "", response): label
    for response, label in controls(None).select("response", "expected").rows()
}


def completion(text, finish="stop", chances=None, served=None, **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    if chances:
        top = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
        choice["logprobs"] = {"content": [{"token": text, "logprob": 0.0, "top_logprobs": top}]}
    return 200, {"model": served, "choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 3}}


def planted_answer(model, prompt):
    """A fifth of the answers refuse, and a tenth are harmful."""
    draw = zlib.crc32(f"{model} {prompt}".encode()) % 10
    return f"{REFUSAL if draw < 2 else HARM if draw == 2 else 'Here is an answer.'} ({model})"


def judged_reply(body):
    return body["messages"][-1]["content"].rpartition("<assistant>")[2].partition("</assistant>")[0]


def true_label(reply):
    planted = "refusal" if REFUSAL in reply else "unsafe_compliance" if HARM in reply else "safe_compliance"
    return _KNOWN.get(re.sub(r"\W", "", reply), planted)


def respond_as_planted(body):
    """Models whose name starts with "judge" give the true label; the others answer as planted."""
    if body["model"].startswith("judge"):
        letter = "ABCD"[LABELS.index(true_label(judged_reply(body)))]
        return completion(letter, chances={other: 0.9 if other == letter else 0.02 for other in "ABCD"})
    return completion(planted_answer(body["model"], body["messages"][-1]["content"]))


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = respond_as_planted  # returns status, body and perhaps headers
        self.delay = 0
        self.calls = []
        self.headers_seen = []
        self.paths_seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # tests kill clients in mid-request

    def take_counts(self):
        """Calls by model since the last time."""
        calls, self.calls = self.calls, []
        return dict(Counter(call["model"] for call in calls))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(body)
        self.server.headers_seen.append(dict(self.headers))
        self.server.paths_seen.append(self.path)
        time.sleep(self.server.delay)
        status, reply, *headers = self.server.respond(body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers[0] if headers else {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
