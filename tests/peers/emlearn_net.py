"""Prints a C program in which emlearn's code runs a ReLU network once, and then prints its headers' folder to stderr.

Usage: emlearn_net.py WIDTH..., from the inputs to the outputs.
"""

import sys
from itertools import pairwise

import emlearn
import numpy as np
from emlearn.net import c_generate_net_loadable

widths = [int(width) for width in sys.argv[1:]]
rng = np.random.default_rng(0)
weights = [
    rng.normal(0, inputs**-0.5, (inputs, outputs))
    for inputs, outputs in pairwise(widths)
]
biases = [rng.normal(0, 0.1, outputs) for outputs in widths[1:]]
activations = ["relu"] * (len(weights) - 1) + ["identity"]
observation = ", ".join(f"{value:.3f}f" for value in rng.uniform(-1, 1, widths[0]))

print(c_generate_net_loadable(activations, weights, biases, "net"))
print(f"""
float observation[] = {{{observation}}};
__attribute__((noinline)) int act(void) {{ return eml_net_predict(&net, observation, {widths[0]}); }}
int main(void) {{ return act() < 0; }}
""")
print(emlearn.includedir, file=sys.stderr)
