"""Prints the milliseconds of an update of the Nature network in PyTorch.

`trainer gpu-check` times the same: from bytes that are on the device to Adam's step.

Usage: nature_update.py DEVICE
"""

import statistics
import sys
import time

import torch
from torch import nn

BATCH = 256
TIMED_UPDATES = 51


def main() -> None:
    device = torch.device(sys.argv[1])
    network = nn.Sequential(
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU()),
        *(nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()),
        nn.Linear(512, 7),
    ).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    frames = torch.randint(256, (BATCH, 4, 84, 84), dtype=torch.uint8).to(device)
    seconds = []
    for _ in range(TIMED_UPDATES):
        start = time.perf_counter()
        optimizer.zero_grad()
        network(frames / 255).square().sum(1).mean().backward()
        norm = nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        # Waits for the device.
        norm.item()
        seconds.append(time.perf_counter() - start)
    print(1e3 * statistics.median(seconds))


if __name__ == "__main__":
    main()
