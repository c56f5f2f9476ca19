"""How often the release gate stops a model that is no worse, and one that is. usage: [RUNS]"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from gate_simulation import NULLS, WORSE, verdicts

if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"| {runs} runs each | worse | undecided |\n|---|---|---|")
    for name, release in (NULLS | WORSE).items():
        counted = verdicts(release, range(runs))
        print(f"| {name} | {counted['worse']} | {counted['undecided']} |", flush=True)
