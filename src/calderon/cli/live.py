"""`calderon reconstruct -`: frames from standard input, and a line of JSON for each."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

import calderon
from calderon.data.image import Image
from calderon.data.lazy import in_file
from calderon.data.readers.arriving import arriving_frames
from calderon.inverse.live import live_options
from calderon.runtime.files import note_input
from calderon.runtime.words import counted


def _as_json(values: np.ndarray) -> str:
    """One formatting call for a whole image, which is several times quicker than `json`."""
    template = "%.4g"
    for length in values.shape[::-1]:
        template = f"[{','.join([template] * length)}]"
    return (template % tuple(values.ravel().tolist())).replace("nan", "null")


def _line(number: int, image: Image, *, pixels: bool) -> str:
    arrays = {"misfit": image.misfit, "noise": image.noise, "curve": image.curve}
    if pixels:
        name = "change" if image.difference else "conductivity"
        arrays[name] = getattr(image, name)
    fields = ", ".join(f'"{name}": {_as_json(array[0])}' for name, array in arrays.items())
    return f'{{"frame": {number}, "model": {json.dumps(image.model[0])}, {fields}}}'


def _print_each(images: Iterable[Image], *, pixels: bool) -> None:
    """Until the images end, the user stops, or whoever reads the output has seen enough."""
    told: set[str] = set()
    try:
        for number, image in enumerate(images):
            # A fault is told when it starts, and not again while it lasts.
            notes = {re.sub(r" in frame \d+", "", note): note for note in image.notes}
            for fault, note in notes.items():
                if fault not in told:
                    print(note, file=sys.stderr)
            told = set(notes)
            print(_line(number, image, pixels=pixels), flush=True)
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:  # Python would fail again when it flushes at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Spool:
    """Keeps frames in a file as they go by, so that a long run takes no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._last, self.count = file, np.empty(0), 0

    def keep(self, frame: np.ndarray) -> np.ndarray:
        self._file.write(frame.tobytes())
        self._last, self.count = frame, self.count + 1
        return frame

    def frames(self) -> Any:
        self._file.flush()
        return in_file(self._file, self._last.dtype, (self.count, len(self._last)))


def follow(output: Path | None, progress: object, **options: Any) -> str:
    """Print images until the input ends or the user stops. With an output, save them all then."""
    note_input("/dev/stdin")  # It may be a file, and the output too.
    instrument = options.get("instrument") and calderon.load_instrument(options["instrument"])
    skipped: Counter[str] = Counter()
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # type: ignore[union-attr]
    frames = arriving_frames(sys.stdin, instrument, skipped)
    with TemporaryFile() as file:
        spool = _Spool(file)
        images = calderon.live(map(spool.keep, frames) if output else frames, **options)
        _print_each(images, pixels=not output)
        if skipped:
            print(f"{counted(skipped.total(), 'damaged line')} gave blank frames.", file=sys.stderr)
        if output and spool.count:
            calderon.stream(spool.frames(), **live_options(options)).save(output)
            print(f"Wrote {output}: {counted(spool.count, 'frame')}.", file=sys.stderr)
    return ""
