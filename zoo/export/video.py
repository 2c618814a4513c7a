"""Episodes as an MP4 or a GIF. Frames stream to ffmpeg, so a long one takes no more memory."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from zoo.envs.making import Env
from zoo.errors import EnvError, RunError
from zoo.seam import Array
from zoo.system.extras import needs
from zoo.system.files import written_whole
from zoo.system.importing import install_hint

DEFAULT_FPS = 30
ENCODINGS = {
    # Video players need even dimensions and 4:2:0 colour.
    ".mp4": "-f mp4 -c:v libx264 -pix_fmt yuv420p -vf pad=ceil(iw/2)*2:ceil(ih/2)*2",
    # Browsers slow down a GIF of over 50 fps. A palette per frame needs no second pass, but
    # frames must be stored whole: ffmpeg assumes an unchanged index is an unchanged colour.
    ".gif": "-f gif -gifflags 0 -vf fps=min(source_fps\\,50),split[a][b];"
    "[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
}


def render_without_a_screen() -> None:
    """Call before making the environment. The user's own settings take precedence."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # pygame's banner goes to stdout
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def _frame(env: Env) -> Array:
    try:
        drawn: Any = env.render()
    except Exception as error:
        hint = install_hint(error)
        if "pygame" in str(error):
            hint = " Run: pip install 'parity-zoo[video]'"
        elif hasattr(env.unwrapped, "mujoco_renderer"):
            hint = " MuJoCo needs EGL (Debian: libegl1), or OSMesa with MUJOCO_GL=osmesa."
        raise EnvError(f"render() raised {type(error).__name__}: {error}.{hint}") from error
    frame = np.asarray(drawn)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        found = f"{frame.dtype} {frame.shape}" if frame.ndim else repr(drawn)
        raise EnvError(
            f"render() gave {found}. For a video, make the environment with "
            "render_mode='rgb_array', and have it give uint8 [height, width, 3]."
        )
    return frame


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Env], None]]:
    """Yields a function that adds the environment's picture to the video."""
    with written_whole(path, *ENCODINGS) as partial, ExitStack() as stack:
        program = needs("imageio_ffmpeg", "video").get_ffmpeg_exe()
        encoder: Any = None
        shape: tuple[int, ...] = ()

        def finish() -> None:
            said = encoder.communicate()[1].decode(errors="replace").strip()
            if encoder.returncode:
                reason = said.splitlines()[0] if said else f"status {encoder.returncode}"
                raise RunError(f"Cannot write {path}: ffmpeg failed ({reason}).")

        def add(env: Env) -> None:
            nonlocal encoder, shape
            frame = _frame(env)
            if encoder is None:
                shape, fps = frame.shape, float(env.metadata.get("render_fps") or DEFAULT_FPS)
                source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {fps} -i -"
                words = f"-y -v error {source} {ENCODINGS[path.suffix.lower()]}".split()
                encoder = subprocess.Popen(
                    [program, *words, str(partial)], stdin=subprocess.PIPE, stderr=subprocess.PIPE
                )
                stack.callback(_stop, encoder)
            if frame.shape != shape:
                raise EnvError(f"render() gave {shape}, then {frame.shape}. Keep to one size.")
            try:
                encoder.stdin.write(frame.tobytes())
            except BrokenPipeError:
                finish()

        yield add
        finish()


def _stop(encoder: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), encoder:
        encoder.kill()
