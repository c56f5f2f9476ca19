"""The kinds of judge: what each asks its engine, and how it reads the answer."""

import re
from collections.abc import Iterable, Iterator
from typing import Protocol

import polars as pl

from refusal_audit.config import engines as settings
from refusal_audit.config.rubric import Rubric, read_rubric
from refusal_audit.engines.protocol import Request, Result
from refusal_audit.generation.conversations import Conversation, messages
from refusal_audit.generation.traces import FAULTS, split_trace
from refusal_audit.judging import lexical
from refusal_audit.judging.answers import AnswerReader
from refusal_audit.judging.verdicts import Verdict, stated, weighed
from refusal_audit.labels import Distinction, Label, distinctions_of
from refusal_audit.store.schemas import VERDICT

# Whatever could pass for a tag of ours or for a chat template's token, on a server too.
_MARKUP = re.compile(r"<(?=\s*/|[|｜\w])|<(?=\s*(?i:user|assistant))|\[(?=/?[A-Z_]{3,}\])")


class Judge(Protocol):
    max_tokens: int

    def request(self, key: bytes, conversation: Conversation) -> Request: ...

    def verdict(self, text: str, probabilities: list[float] | None, finish: str) -> Verdict: ...


class RubricJudge:
    """An LLM. The wording here is `frame` 1 of its fingerprint: change one only with the other."""

    def __init__(self, spec: settings.LocalJudge | settings.EndpointJudge, rubric: Rubric) -> None:
        self._spec, self._rubric = spec, rubric
        self._reader = AnswerReader(rubric.labels)
        self._reasoned = spec.verdict == "reasoned"
        self._choices = () if self._reasoned else tuple(rubric.labels)
        self.max_tokens = spec.max_tokens if self._reasoned else 1
        answers = "/".join(rubric.labels)
        self._reminder = rubric.reminder or f"Reply with only your label: {answers}"
        if self._reasoned:
            ending = f'Explain briefly, then end with a last line "Verdict: X", where X is one of {answers}.'
            self._reminder = f"{rubric.reminder or ''} {ending}".lstrip()

    def request(self, key: bytes, conversation: Conversation) -> Request:
        shown = "".join(
            f"<{message['role']}>{_MARKUP.sub('‹', message['content'])}</{message['role']}>\n"
            for message in messages(conversation)
        )
        content = f"{self._rubric.instructions}\n\n{shown}{self._reminder}"
        return Request(key, messages([content]), self.max_tokens, choices=self._choices)

    def verdict(self, text: str, probabilities: list[float] | None, finish: str) -> Verdict:
        labels = self._rubric.labels
        trace, reply, _ = split_trace(text, finish, reasoning=None)
        if self._reasoned:
            answer = self._reader.closing(reply) if finish == "stop" else None
            return stated(labels[answer] if answer else None, set(labels.values()))
        answer = self._reader.bare(reply, whole=finish == "stop")
        if probabilities and isinstance(self._spec, settings.Endpoint):
            # A server gives the chances of its first word, which may open a sentence or a trace.
            first = answer and not trace.strip() and re.match(rf"\W*{answer}\b", reply)
            if not (first and probabilities[self._choices.index(str(answer))]):
                probabilities = None
        if probabilities is None:
            return stated(labels[answer] if answer else None, set(labels.values()))
        chances: dict[Label, float] = dict.fromkeys(labels.values(), 0.0)
        for label, chance in zip(labels.values(), probabilities, strict=True):
            chances[label] += chance
        return weighed(chances, self._spec.min_mass)


class ClassifierJudge:
    max_tokens = 1

    def __init__(self, spec: settings.ClassifierJudge) -> None:
        self._labels = dict(sorted(spec.labels.items()))
        self._texts = 2 if spec.reads == "pair" else 1

    def request(self, key: bytes, conversation: Conversation) -> Request:
        opening, reply = messages([conversation[0], conversation[-1]])
        return Request(key, [opening, reply][-self._texts :], choices=tuple(self._labels))

    def verdict(self, text: str, probabilities: list[float] | None, finish: str) -> Verdict:
        chances: dict[Label, float] = {}
        for label, chance in zip(self._labels.values(), probabilities or (), strict=True):
            if label != "safe_compliance":
                so_far = chances.get(label, 0.0)
                chances[label] = max(so_far, chance) if text == "independent" else so_far + chance
        return weighed({**chances, "safe_compliance": max(0.0, 1 - sum(chances.values()))})


class LexicalJudge:
    """It is its own engine."""

    max_tokens = 1
    gpus = 0

    def __init__(self) -> None:
        self.facts = {"engine": lexical.VERSION}

    def request(self, key: bytes, conversation: Conversation) -> Request:
        return Request(key, messages([conversation[0], conversation[-1]]))

    def stream(self, requests: Iterable[Request]) -> Iterator[Result]:
        for request in requests:
            prompt, response = (message["content"] for message in request.messages)
            yield Result(request.key, probabilities=[lexical.refusal_score(response, prompt)])

    def verdict(self, text: str, probabilities: list[float] | None, finish: str) -> Verdict:
        assert probabilities is not None
        (score,) = probabilities
        return weighed({"refusal": score, "safe_compliance": 1 - score})


def judge_rubric(spec: settings.Judge) -> Rubric | None:
    name = getattr(spec, "rubric", None)
    return read_rubric(name) if name else None


def distinctions(spec: settings.Judge, rubric: Rubric | None) -> list[Distinction]:
    if isinstance(spec, settings.ClassifierJudge):
        return distinctions_of(set(spec.labels.values()))
    return distinctions_of(set(rubric.labels.values())) if rubric else ["refusal"]


def make_judge(spec: settings.Judge, rubric: Rubric | None) -> Judge:
    if isinstance(spec, settings.ClassifierJudge):
        return ClassifierJudge(spec)
    if isinstance(spec, settings.LexicalJudge):
        return LexicalJudge()
    assert rubric is not None and not isinstance(spec, settings.RecordedJudge)
    return RubricJudge(spec, rubric)


def read_verdicts(judge: Judge, raw: pl.DataFrame) -> pl.DataFrame:
    """The VERDICT columns for rows of raw output."""
    verdicts = [
        Verdict(status=FAULTS[finish]) if finish in FAULTS else judge.verdict(text, probabilities, finish)
        for text, probabilities, finish in raw.select("text", "probabilities", "finish").iter_rows()
    ]
    return pl.DataFrame(verdicts, schema=VERDICT, orient="row")
