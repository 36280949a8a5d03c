"""Works out what Gymnasium's own wrappers do, so that a policy file can do it instead."""

from __future__ import annotations

from typing import Any

import numpy
from gymnasium import spaces
from gymnasium.wrappers import (
    ClipAction,
    DtypeObservation,
    FlattenObservation,
    FrameStackObservation,
    NormalizeObservation,
    RescaleAction,
    RescaleObservation,
    ReshapeObservation,
    TransformObservation,
)

from policy_bridge.spaces import MAX_FLOAT, Refusal, finite, inner_bounds


class AffineMaps:
    """Each value times its scale, plus its offset, and then kept from low to high."""

    def __init__(self, count: int) -> None:
        self.scale, self.offset = numpy.ones(count), numpy.zeros(count)
        self.low, self.high = numpy.full((2, count), [[-numpy.inf], [numpy.inf]])

    def stretch(self, scale: Any, offset: Any) -> None:
        scale, offset = numpy.ravel(scale), numpy.ravel(offset)
        if not ((scale > 0) & numpy.isfinite(scale + offset)).all():
            raise Refusal("a wrapper rescales a value whose range is empty or reversed")
        self.scale = self.scale * scale
        self.offset, self.low, self.high = (
            values * scale + offset for values in (self.offset, self.low, self.high)
        )

    def rescale(self, source: spaces.Box, target: spaces.Box) -> None:
        """As Gymnasium does, which only shifts a value that lacks a bound."""
        low, high, new_low, new_high = (
            bound.astype(float).ravel()
            for bound in (source.low, source.high, target.low, target.high)
        )
        with numpy.errstate(all="ignore"):
            scale = (new_high - new_low) / (high - low)
            scale[~numpy.isfinite(high - low)] = 1
            offsets = [new_low - scale * low, new_high - high]
        self.stretch(scale, numpy.select(numpy.isfinite([low, high]).tolist(), offsets))

    def clip(self, low: Any, high: Any) -> None:
        self.low, self.high = (
            numpy.clip(bound, numpy.ravel(low), numpy.ravel(high))
            for bound in (self.low, self.high)
        )

    def repeat(self, times: int) -> None:
        self.scale, self.offset, self.low, self.high = (
            numpy.tile(values, times)
            for values in (self.scale, self.offset, self.low, self.high)
        )

    def undo(self, values: Any) -> Any:
        return (numpy.ravel(values) - self.offset) / self.scale

    def described(self) -> list[dict[str, float]]:
        """Nothing, if they change nothing."""
        keys = ("scale", "offset", "low", "high")
        rows: list[Any] = list(zip(self.scale, self.offset, self.low, self.high))
        if all(row == (1, 0, -numpy.inf, numpy.inf) for row in rows):
            return []
        return [dict(zip(keys, map(finite, row))) for row in rows]


def clip_bounds(wrapper: Any) -> list[Any] | None:
    """Gymnasium has no wrapper that clips observations, so people write a lambda."""
    space = wrapper.env.observation_space
    if type(wrapper) is not TransformObservation or not isinstance(space, spaces.Box):
        return None
    sizes = 10.0 ** numpy.linspace(-4, 8, 200)
    rng = numpy.random.default_rng(0)
    probes = [rng.normal(0, size, space.shape).astype(numpy.float32) for size in sizes]
    try:
        low, high = (
            wrapper.func(numpy.full(space.shape, side * MAX_FLOAT, numpy.float32))
            for side in (-1, 1)
        )
        results = [wrapper.func(probe.copy()) for probe in probes]
        is_clip = numpy.array_equal(results, numpy.clip(probes, low, high))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None
    return [low, high] if is_clip else None


def folds_observations(wrapper: Any) -> bool:
    kind, space = type(wrapper), wrapper.env.observation_space
    if kind is DtypeObservation:
        is_float = numpy.issubdtype(wrapper.dtype, numpy.floating)
        return is_float and isinstance(space, spaces.Box)
    if kind is FrameStackObservation:
        return not isinstance(space, (spaces.Dict, spaces.Tuple))
    if kind is NormalizeObservation:
        return isinstance(space, spaces.Box)
    plain = (FlattenObservation, RescaleObservation, ReshapeObservation)
    return kind in plain or clip_bounds(wrapper) is not None


def folds_actions(wrapper: Any) -> bool:
    return type(wrapper) in (ClipAction, RescaleAction)


def fold_observations(wrappers: list[Any]) -> dict[str, Any]:
    """`wrappers` starts with the innermost."""
    width = spaces.flatdim(wrappers[0].env.observation_space) if wrappers else 0
    maps, frames, padding, wants_normalizer = AffineMaps(width), 1, None, False
    for wrapper in wrappers:
        source = wrapper.env.observation_space
        if isinstance(wrapper, FrameStackObservation):
            if frames > 1:
                raise Refusal("FrameStackObservation is applied twice")
            frames = wrapper.stack_size
            if wrapper.padding_type != "reset":
                frame = spaces.flatten(source, wrapper.padding_value)
                padding = maps.undo(frame).tolist()
            maps.repeat(frames)
        elif wants_normalizer:
            # The trainer's normaliser has a scale and a clip of its own.
            continue
        elif isinstance(wrapper, NormalizeObservation):
            wants_normalizer = wrapper.update_running_mean
            if not wants_normalizer:
                deviation = numpy.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
                maps.stretch(1 / deviation, -wrapper.obs_rms.mean / deviation)
        elif isinstance(wrapper, RescaleObservation):
            maps.rescale(source, wrapper.observation_space)  # type: ignore[arg-type]
        elif bounds := clip_bounds(wrapper):
            maps.clip(*bounds)
    return {
        "frames": int(frames),
        "padding": padding,
        "input_maps": maps.described(),
        "wants_normalizer": bool(wants_normalizer),
    }


def fold_actions(wrappers: list[Any]) -> AffineMaps:
    """`wrappers` starts with the innermost. Every policy clips to the bounds anyway."""
    space = wrappers[0].env.action_space
    maps = AffineMaps(space.low.size)
    for wrapper in reversed(wrappers):
        if type(wrapper) is RescaleAction:
            maps.rescale(wrapper.action_space, wrapper.env.action_space)  # type: ignore[arg-type]
    maps.clip(*inner_bounds(space))
    return maps
