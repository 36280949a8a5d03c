"""Exports the original's network for cramped_room from PyTorch, untrained, and prints its first choices."""

import json
import sys

import torch
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        leaky = nn.LeakyReLU(0.2)
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(26, 25, 5, padding=2), leaky),
            *(nn.Conv2d(25, 25, 3, padding=1), leaky),
            *(nn.Conv2d(25, 25, 3), leaky),
        )
        self.hidden = nn.Sequential(
            *(nn.Linear(3 * 2 * 25, 64), leaky),
            *(nn.Linear(64, 64), leaky),
            *(nn.Linear(64, 64), leaky),
        )
        self.logits, self.value = nn.Linear(64, 6), nn.Linear(64, 1)
        for weight in (weight for weight in self.parameters() if weight.dim() > 1):
            nn.init.kaiming_normal_(weight)

    def forward(self, grid):
        """Channels come last, as they do in TensorFlow."""
        cells = self.convolutions(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        features = self.hidden(cells.flatten(1))
        return self.logits(features), self.value(features)


torch.manual_seed(0)
network, (path, observations) = Network().eval(), sys.argv[1:]
with open(observations) as file:
    grids = (
        torch.tensor([json.loads(f"[{row}]") for row in file])
        .float()
        .view(-1, 5, 4, 26)
    )
torch.onnx.export(
    network, (grids[:1],), path, output_names=["logits", "value"], dynamo=False
)
print(json.dumps(network(grids)[0].argmax(1).tolist()))
