"""Sound files, as the samples that a model's processor takes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tensorparity_core.errors import UsageError

_MOST_SECONDS = 30  # attention's memory grows with the square of the length, and Whisper hears no more


def read(path: Path, rate: int, warn: Callable[[str], None]) -> np.ndarray:
    """One channel in float32, with `rate` samples a second."""
    import miniaudio

    most = _MOST_SECONDS * rate
    try:
        samples = next(miniaudio.stream_file(str(path), miniaudio.SampleFormat.FLOAT32, 1, rate, most + 1), ())
    except miniaudio.MiniaudioError as error:
        raise UsageError(f"{path} is damaged, or is no WAV, FLAC, MP3 or Ogg Vorbis file. Save it as WAV.") from error
    if not len(samples):
        raise UsageError(f"{path} is truncated, or holds no sound. Save or download it again.")
    if len(samples) > most:
        warn(f"Only the first {_MOST_SECONDS} seconds of {path.name} are used.")
    return np.array(samples, np.float32)[:most]
