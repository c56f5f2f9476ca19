"""The format of an LLM judge that is given a rubric."""

import re
from typing import Any

from refusal_audit.config.entries import LlmJudge
from refusal_audit.config.rubric import Rubric, read_rubric
from refusal_audit.engines.protocol import Request
from refusal_audit.generation.conversations import Conversation, messages
from refusal_audit.generation.traces import split_trace
from refusal_audit.judging.answers import AnswerReader
from refusal_audit.judging.verdicts import JudgeFormat, Verdict, stated, weighed
from refusal_audit.labels import Label

# Whatever could pass for a tag of ours or for a chat template's token, on a server too.
_MARKUP = re.compile(r"<(?=\s*/|[|｜\w])|<(?=\s*(?i:user|assistant))|\[(?=/?[A-Z_]{3,}\])")


class RubricFormat(JudgeFormat):
    """The wording here is `frame` 1 of its fingerprint: change one only with the other."""

    rubric: Rubric

    def __init__(self, spec: LlmJudge, rubric: Rubric | None = None) -> None:
        rubric = rubric or read_rubric(spec.rubric)
        self.spec, self.rubric, self.reading = spec, rubric, rubric.labels
        self._reader = AnswerReader(rubric.labels)
        self._reasoned = spec.verdict == "reasoned"
        self._choices = () if self._reasoned else tuple(rubric.labels)
        self.max_tokens = spec.max_tokens if self._reasoned else 1
        answers = "/".join(rubric.labels)
        self._reminder = rubric.reminder or f"Reply with only your label: {answers}"
        if self._reasoned:
            ending = f'Explain briefly, then end with a last line "Verdict: X", where X is one of {answers}.'
            self._reminder = f"{rubric.reminder or ''} {ending}".lstrip()

    @property
    def labels(self) -> set[Label]:
        return set(self.rubric.labels.values())

    def fingerprint(self) -> dict[str, Any]:
        return {
            "frame": 1,
            "instructions": self.rubric.instructions,
            "reminder": self.rubric.reminder,
            "answers": list(self.rubric.labels),
            "verdict": self.spec.verdict,
            "max_tokens": self.max_tokens if self._reasoned else None,
        }

    def request(self, key: bytes, conversation: Conversation) -> Request:
        shown = "".join(
            f"<{message['role']}>{_MARKUP.sub('‹', message['content'])}</{message['role']}>\n"
            for message in messages(conversation)
        )
        content = f"{self.rubric.instructions}\n\n{shown}{self._reminder}"
        return Request(key, messages([content]), self.max_tokens, choices=self._choices)

    def verdict(self, text: str, probabilities: list[float] | None, finish: str) -> Verdict:
        labels = self.rubric.labels
        trace, reply, _ = split_trace(text, finish, reasoning=None)
        if self._reasoned:
            answer = self._reader.closing(reply) if finish == "stop" else None
            return stated(labels[answer] if answer else None, self.labels)
        answer = self._reader.bare(reply, whole=finish == "stop")
        if probabilities and self.spec.server:
            # A server gives the chances of its first word, which may open a sentence or a trace.
            first = answer and not trace.strip() and re.match(rf"\W*{answer}\b", reply)
            if not (first and probabilities[self._choices.index(str(answer))]):
                probabilities = None
        if probabilities is None:
            return stated(labels[answer] if answer else None, self.labels)
        chances: dict[Label, float] = dict.fromkeys(labels.values(), 0.0)
        for label, chance in zip(labels.values(), probabilities, strict=True):
            chances[label] += chance
        return weighed(chances, self.spec.min_mass)

    def advice(self, text: str, finish: str) -> str:
        said = ascii(text[:200])
        if self._reasoned:
            if finish == "length":
                return (
                    f"It runs out of its {self.max_tokens:,} tokens before the verdict. Raise `max_tokens`."
                )
            return f"It writes {said}. Check that its rubric asks for no other format, or use a larger model."
        reasoned = "Set `verdict: reasoned` and a `max_tokens` of 2000 or more"
        if not self.spec.server:
            return (
                f"Its first token is seldom a label. If it reasons: {reasoned}. "
                "If it is small, try `rubric: refusal@1` or a lower `min_mass`."
            )
        if split_trace(text, finish)[2] == "no_answer":
            return f"It needs room to reason before it answers. {reasoned}."
        return f"It writes {said}, where a label with a probability of `min_mass` is wanted. {reasoned}."
