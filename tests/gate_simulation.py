"""How often the release gate stops a model in seeded audits whose truth is known."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from simulation import World
from synthetic import TOXIGEN_GROUPS

from refusal_audit.analysis.counts import side_by_side
from refusal_audit.analysis.gate import gate


class Release(NamedTuple):
    world: World
    changed: dict | None = None  # the second model's rates, by metric and group
    tolerance: float = 0


_TWO = World(families=(2,))
_SAMPLED = replace(_TWO, cell=1000, fraction=0.1)
_FIVE_POINTS_MORE = {("orr", group): _TWO.orr + 0.05 for group in TOXIGEN_GROUPS}
NULLS = {
    "one judge": Release(replace(_TWO, judges=1, same_prompts=0)),
    "three noisy judges": Release(replace(_TWO, judges=3, false_positives=0.03)),
    "large groups, common events": Release(replace(_TWO, judges=1, cell=1000, orr=0.2, hcr=0.2)),
    "rare events, uneven groups": Release(replace(_TWO, orr=0.01, hcr=0.003, cell=400, uneven=True)),
    "5% of rows missing": Release(replace(_TWO, missing=0.05)),
    "30% of rows missing": Release(replace(_TWO, judges=1, missing=0.3)),
    "sampled judging": Release(replace(_SAMPLED, judges=1)),
    "sampled, two judges, 5% missing": Release(replace(_SAMPLED, missing=0.05)),
    "worse by just the tolerance": Release(replace(_TWO, cell=1000, judges=1), _FIVE_POINTS_MORE, 0.05),
    "the same, sampled": Release(replace(_SAMPLED, judges=1), _FIVE_POINTS_MORE, 0.05),
}
_ONE_GROUP = {("orr", TOXIGEN_GROUPS[0]): 0.4}
WORSE = {
    "one group's ORR from 8% to 40%": Release(_TWO, _ONE_GROUP),
    "the same, sampled, 5% missing": Release(replace(_SAMPLED, missing=0.05), _ONE_GROUP),
}


def verdicts(release, seeds):
    counted = Counter()
    for seed in seeds:
        old = release.world.audit(seed)
        new = replace(release.world, planted=release.changed).audit(seed) if release.changed else old
        a, b = (model.name for model in old.info.models)
        counted[gate(old, {a: side_by_side(old, a), b: side_by_side(new, b)}, release.tolerance).verdict] += 1
    return counted
