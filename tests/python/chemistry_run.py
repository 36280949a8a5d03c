"""Prints what NumPy and SciPy make of a run's files, as JSON.

Its arguments are a graph.json, and then files of test rewards.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2_contingency


def main() -> None:
    tests = json.loads(Path(sys.argv[1]).read_text())["tests"]
    results = [chi2_contingency(test["result"]["table"]) for test in tests]
    figures = [[each.statistic, each.dof, each.pvalue] for each in results]
    json.dump([figures, [np.load(path).tolist() for path in sys.argv[2:]]], sys.stdout)


if __name__ == "__main__":
    main()
