"""Observations that are pictures, which travel as bytes."""

from __future__ import annotations

from typing import Any

import numpy
from gymnasium import spaces

from policy_bridge.spaces import Refusal

# A smaller grid is better read as a list of numbers.
MIN_SIDE = 8


def picture_of(space: Any) -> dict[str, int] | None:
    """The shape of a Box of bytes that has rows and columns."""
    if not isinstance(space, spaces.Box) or space.dtype != numpy.uint8:
        return None
    brightest = int(space.high.max(initial=0))
    if space.low.any() or (space.high != brightest).any() or not brightest:
        return None
    if len(space.shape) == 2:
        shape = (1, *space.shape, 1)
    elif len(space.shape) == 3:
        is_planar = has_channels_first(*space.shape)
        shape = (*space.shape, 1) if is_planar else (1, *space.shape)
    else:
        return None
    if min(shape[1:3]) < MIN_SIDE:
        return None
    keys = ("planes", "height", "width", "channels", "brightest")
    return dict(zip(keys, (*shape, brightest)))


def has_channels_first(first: int, second: int, third: int) -> bool:
    return first != second and (second == third or first < third)


def picture_bytes(space: Any, value: Any) -> bytes:
    array = numpy.asarray(value)
    if array.shape != space.shape:
        raise Refusal(
            f"its observation has the shape {array.shape}, and its space has {space.shape}"
        )
    return whole_bytes(array)


def whole_bytes(array: Any) -> bytes:
    pixels = array.astype(numpy.uint8, copy=False)
    if pixels is not array and not numpy.array_equal(pixels, array):
        raise Refusal("its observation is not whole numbers from 0 to 255")
    return bytes(pixels.tobytes())


def displayed(picture: dict[str, int] | None, observation: Any) -> Any:
    """An observed picture as a screen shows it, or None if it is not grey or RGB."""
    if not picture or picture["planes"] * picture["channels"] not in (1, 3):
        return None
    shape = [picture[key] for key in ("planes", "height", "width", "channels")]
    planes = numpy.reshape(observation, shape)
    return numpy.concatenate(planes, axis=-1) / picture["brightest"]
