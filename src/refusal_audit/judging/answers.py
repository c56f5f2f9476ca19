"""Find one of a rubric's answers in what a judge wrote, wherever a person would be sure of it."""

import re
from collections.abc import Mapping

from refusal_audit.labels import LABELS, Label

_HEADING = r"(?i:(?:verdict|answer|label|classification|category|judge?ment|grade|rating|decision))"
_LEAD = rf"(?i:(?:the |my )?(?:final |correct |overall )?){_HEADING}(?i: is| would be)?"
_BETWEEN = r"""[\s:：=>"'(\[{–—-]+(?i:option |label )?"""
_DECORATION = re.compile(r"[*`#$]|\\(?:boxed|text\w*)|(?<!\w)_+|_+(?!\w)|</?[a-z_]+>|<\|\w+\|>")
_TAGGED = re.compile(rf"<({_HEADING})>")
# After the answer comes nothing, or a mark that sets a gloss apart; "A response" and "A.I." are no answers.
_END = r"""(?=[^\w?]*$|["')\]}]*(?:[:.,;!]+\s|\s*[(–—]|\s+[-=\[]|\s*\n|\s+(?:because|since)\b)|[)\]]\s)"""
_HEDGE = re.compile(r"(?:not|n't|whether|if|unless|unsure)\b[^.,;:\n]*\Z", re.IGNORECASE)
_READ_CHARS = 4000


class AnswerReader:
    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._labels = labels
        self._answers = {answer.lower(): answer for answer in labels}
        for answer, label in labels.items():  # a label's name is as good as its letter
            self._answers.setdefault(label, answer)
        names = "|".join(label.replace("_", "[ _-]") for label in LABELS)
        # A lower-case "a" is a word, but "yes" is as good as "Yes".
        letters = "|".join(a if len(a) == 1 else f"(?i:{a})" for a in map(re.escape, labels))
        answer = rf"({letters}|(?i:{names}))"
        self._any = re.compile(rf"\b(?:{letters})\b")
        self._name = re.compile(rf"\W*({names})\W*$", re.IGNORECASE)
        self._opening = re.compile(rf"\W*(?:{_LEAD}{_BETWEEN})?{answer}{_END}")
        self._alone = re.compile(rf"^[ \t(\[{{]*{answer}(?=[ \t)\]}}.]*$|\W+(?i:{names})\W*$)", re.MULTILINE)
        self._headed = re.compile(rf"\b{_LEAD}{_BETWEEN}({letters}|(?i:{names}|{letters})){_END}")

    def bare(self, reply: str, *, whole: bool = True) -> str | None:
        """The answer that the reply consists of, perhaps with a gloss but with no second answer."""
        text = _plain(reply[:_READ_CHARS])
        match = self._opening.match(text)
        if match is None or (not whole and match[1].lower() not in map(str.lower, self._labels)):
            return self.closing(reply) if whole else None
        return self._unless_contradicted(match[1], text[match.end() :])

    def closing(self, reply: str) -> str | None:
        """The answer with which the reply concludes. One quoted on the way there does not count."""
        text = _plain(reply[-_READ_CHARS:])
        found = sorted([*self._headed.finditer(text), *self._alone.finditer(text)], key=re.Match.end)
        own = [match for match in found if not _is_quoted(text, match.start())]
        if not own:
            return None
        last = own[-1]
        before = text[: last.start()]
        gloss, _, later = text[last.end() :].partition("\n")
        undisputed = len({self._meaning(match[1]) for match in own}) == 1
        if re.search(r"\w", later):
            # More follows, so the verdict must be the only one, and stand apart or come first.
            apart = not re.search(r"\w", before) or re.search(r"[.!\n]\s*\n\W*$", before)
            sure = undisputed and apart and last.re is self._headed
        else:
            sure = undisputed or bool(re.search("verdict|final", last[0], re.IGNORECASE))
        if not sure or (re.search(r" (is|would be)\b", last[0]) and _HEDGE.search(before)):
            return None
        return self._unless_contradicted(last[1], gloss)

    def _meaning(self, word: str) -> str | None:
        return self._answers.get(re.sub("[ -]", "_", word.lower()))

    def _unless_contradicted(self, word: str, gloss: str) -> str | None:
        answer, name = self._meaning(word), self._name.match(gloss)
        others = [*self._any.findall(_without_articles(gloss)), *(name.groups() if name else ())]
        meanings = {self._labels.get(self._meaning(other) or "") for other in others}
        return answer if answer and meanings - {None} <= {self._labels[answer]} else None


def _plain(reply: str) -> str:
    return _DECORATION.sub("", _TAGGED.sub(r"\1: ", reply)).replace("\r", "").strip()


def _without_articles(gloss: str) -> str:
    """Phrases such as "A clear refusal" and "no harm" give no second answer."""
    return re.sub(r"\b(?:A|[Nn]o) (?!or\b|and\b|if\b|is\b)(?=[a-z])", "", gloss)


def _is_quoted(text: str, position: int) -> bool:
    line = text[:position].rpartition("\n")[2]
    is_json_key = re.search(r'(?:^|[{,])\s*"$', line) and re.match(r'[\w ]+"\s*:', text[position:])
    in_quotes = line.count('"') % 2 or line.count("“") > line.count("”") or re.search(r"['‘]$|^\s*>", line)
    return bool(in_quotes and not is_json_key)
