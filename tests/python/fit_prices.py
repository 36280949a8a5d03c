"""Prints the prices that best give each measured total from its counts. No price is negative."""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

problem = json.loads(Path(sys.argv[1]).read_text())
counts = np.array(problem["counts"], dtype=float)
prices = []
for totals in problem["totals"]:
    # Each network's error counts as a share of its total, so that small ones are predicted as well as large ones.
    shares = counts / np.array(totals)[:, None]
    sizes = np.linalg.norm(shares, axis=0)
    solution, _ = nnls(shares / sizes, np.ones(len(totals)), maxiter=100_000)
    prices.append((solution / sizes).tolist())
print(json.dumps(prices))
