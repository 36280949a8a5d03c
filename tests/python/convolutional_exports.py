"""Exports convolutional PyTorch networks, and prints each one's outputs for some pictures.

Usage: convolutional_exports.py FOLDER

The pictures are the rows of FOLDER/fresh.csv, each of 3 by 36 by 38 values.
"""

import json
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy
import torch
from stable_baselines3 import PPO
from torch import nn

SHAPE = (3, 36, 38)


class Step(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, values):
        return self.function(values, *self.parts)


def network(*layers, scale=lambda pixels: pixels / 255):
    return nn.Sequential(Step(scale), *layers, nn.Flatten(), nn.LazyLinear(3))


def residual(*layers):
    return Step(lambda values, block: values + block(values), nn.Sequential(*layers))


def same(channels):
    return nn.LazyConv2d(channels, 3, padding=1)


def stable_baselines():
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(0, 255, SHAPE, numpy.uint8)
    env.action_space = gymnasium.spaces.Box(-1, 1, (3,))
    policy = PPO("CnnPolicy", env, n_steps=64, seed=0, device="cpu").policy
    return Step(lambda pixels, policy: policy(pixels, deterministic=True)[0], policy)


def networks():
    mean = torch.tensor([120.0, 110, 100]).view(3, 1, 1)
    return {
        "sb3": stable_baselines(),
        "impala": network(
            same(4),
            nn.MaxPool2d(3, 2, 1),
            residual(nn.ReLU(), same(4), nn.ReLU(), same(4)),
            residual(nn.ReLU(), residual(same(4))),
            Step(lambda values: values.view(values.size(0), -1).relu()),
        ),
        "resnet": network(
            *(nn.LazyConv2d(6, (5, 3), (3, 2), bias=False), nn.BatchNorm2d(6)),
            residual(same(6), nn.SiLU(), nn.BatchNorm2d(6)),
            *(nn.GELU(), nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1)),
            scale=lambda pixels: (pixels - mean) / (mean / 2),
        ),
        "channels_last": network(
            *(nn.LazyConv2d(4, 4, padding="same"), nn.SELU(), nn.MaxPool2d(4)),
            Step(lambda values: values.mean((2, 3))),
            scale=lambda pixels: (
                pixels.reshape(-1, 36, 38, 3).permute(0, 3, 1, 2) / 255
            ),
        ),
        "bytes": network(
            nn.LazyConv2d(4, 5, 4),
            residual(Step(lambda values: values * 0.5), same(4)),
            scale=lambda pixels: 1 - pixels.float() / 255,
        ),
        "decoder": network(
            *(nn.LazyConv2d(5, 6, 6), nn.Tanh()),
            nn.ConvTranspose2d(5, 2, 3, 2, 1, output_padding=1),
            Step(lambda values: values * torch.tensor([2.0, -3]).view(2, 1, 1)),
        ),
        "grouped": network(nn.Conv2d(3, 3, 3, 3, groups=3)),
        "dilated": network(nn.Conv2d(3, 2, 3, 3, dilation=2)),
        "forked": network(
            Step(lambda values, a, b: a(values) + b(values), same(1), same(1))
        ),
        "cropped": network(Step(lambda values: values[:, :, 4:]), same(1)),
    }


def main():
    folder = Path(sys.argv[1])
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    rows = numpy.loadtxt(folder / "fresh.csv", dtype=numpy.float32, delimiter=",")
    pictures, outputs = torch.from_numpy(rows).view(-1, *SHAPE), {}
    for name, module in networks().items():
        # Gives the lazy layers their sizes, and the batch norms their statistics.
        module(pictures)
        outputs[name] = module.eval()(pictures).flatten().tolist()
        torch.onnx.export(
            module,
            (pictures[:1].byte() if name == "bytes" else pictures[:1],),
            folder / f"{name}.onnx",
            dynamo=False,
            input_names=["picture"],
            dynamic_axes={"picture": {0: "batch"}},
        )
    json.dump(outputs, sys.stdout)


if __name__ == "__main__":
    main()
