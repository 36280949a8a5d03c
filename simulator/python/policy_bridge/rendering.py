"""Gets an image of an environment, through Gymnasium's render mode `rgb_array`."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from policy_bridge.protocol import SUCCESS
from policy_bridge.spaces import Refusal, to_numpy

MODE = "rgb_array"
MAX_SIDE = 8192
SDL_DRIVER = "SDL_VIDEODRIVER"


def why_not_watched(env: Any, observes_image: bool, is_hosted: bool) -> str | None:
    """A report draws an episode unasked, so only where that is offered and is safe."""
    if not observes_image and MODE not in (env.metadata.get("render_modes") or ()):
        return f'the environment\'s metadata["render_modes"] does not list "{MODE}"'
    if is_hosted and sys.modules.keys() & {"mujoco", "OpenGL"}:
        return "a failure in OpenGL could end the Python program that holds the environment"
    pygame = sys.modules.get("pygame")
    if is_hosted and pygame and pygame.display.get_init():
        return "closing a copy of the environment would close the program's own pygame window"
    return None


def make_rendering(make: Callable[..., Any], **arguments: Any) -> Any:
    """Some environments prepare to draw when they are made, and some take no mode."""
    try:
        return make(render_mode=MODE, **arguments)
    except TypeError as error:
        if "render_mode" not in str(error):
            raise
    return make(**arguments)


@contextlib.contextmanager
def rendering_mode(env: Any) -> Iterator[None]:
    """The mode is put back, as the environment may be the caller's own object."""
    own = getattr(env, "unwrapped", env)
    before = getattr(own, "render_mode", None)
    if before == MODE:
        yield
        return
    own.render_mode = MODE
    try:
        yield
    finally:
        own.render_mode = before


@contextlib.contextmanager
def quiet_without_display() -> Iterator[None]:
    """SDL, which pygame draws with, prints errors while it looks for a screen."""
    names = {"DISPLAY", "WAYLAND_DISPLAY", SDL_DRIVER}
    if sys.platform != "linux" or os.environ.keys() & names:
        yield
        return
    os.environ[SDL_DRIVER] = "dummy"
    try:
        yield
    finally:
        del os.environ[SDL_DRIVER]


def rendered(env: Any, method: str = "render") -> Any:
    """What the environment draws, or None if it cannot."""
    with (
        rendering_mode(env),
        quiet_without_display(),
        contextlib.suppress(NotImplementedError),
    ):
        return getattr(env, method, lambda: None)()
    return None


def image_reply(image: Any) -> bytes:
    """Two replies: the columns and the rows, and then the pixels."""
    if image is None:
        raise Refusal(
            "it draws nothing. To be watched, its render() must return an array of rows, "
            f'columns and colours when its render_mode is "{MODE}"'
        )
    pixels = numpy.atleast_3d(to_numpy(image))
    rows, columns, colours, *others = pixels.shape
    is_sized = 0 < min(rows, columns) and max(rows, columns) <= MAX_SIDE
    if others or colours not in (1, 3, 4) or not is_sized:
        raise Refusal(
            f"its render() gave the shape {numpy.shape(image)}, and must give rows, "
            f"columns and 3 colours, with at most {MAX_SIDE} pixels on a side"
        )
    if pixels.dtype.kind in "fb" and pixels.max() <= 1:
        pixels = 255.0 * pixels
    rgb = numpy.broadcast_to(pixels[..., :3], (rows, columns, 3)).clip(0, 255)
    return struct.pack("=II", columns, rows) + SUCCESS + rgb.astype("u1").tobytes()
