"""Finding the breaths in a curve that rises with air."""

from dataclasses import dataclass, replace

import numpy as np
from eitprocessing.datahandling.continuousdata import ContinuousData
from eitprocessing.features.breath_detection import BreathDetection
from scipy import signal

_WINDOW = 30  # Seconds, as in eitprocessing's detection of rates.
_SHALLOWEST = 0.25  # Of the typical breath; eitprocessing's share.
_ROUNDING = 1e-6
_ONSET = 0.05  # Of a breath's height: where its inspiration is under way.
_ABOVE_NOISE = 25  # A power over the spectrum's median. Noise passes it once in 2²⁵ rates.
_SHARPEST, _HARMONICS = 220 / 60, 8  # Rates above both these Hz and harmonics are noise.


def spectrum(values: np.ndarray, frame_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Rates in Hz, and the power of values (frames, …) at each."""
    frames = int(np.clip(_WINDOW * frame_rate, 2, len(values)))
    return signal.welch(values, frame_rate, nperseg=frames, detrend="linear", axis=0)


def pace(curve: np.ndarray, frame_rate: float) -> float:
    """The curve's strongest rhythm, in Hz. Slow ones count for less, since levels drift."""
    rates, power = spectrum(curve, frame_rate)
    return float(rates[1 + (np.sqrt(rates) * power)[1:].argmax()])


@dataclass(frozen=True, eq=False)
class Breaths:
    """The numbers of the frames at which each breath starts, is fullest and ends.

    Attributes:
        whole: False for one inspiration that the recording's end cuts short.
    """

    curve: np.ndarray
    start: np.ndarray
    peak: np.ndarray
    end: np.ndarray
    whole: bool = True

    def __len__(self) -> int:
        return len(self.start)

    @property
    def heights(self) -> np.ndarray:
        return self.curve[self.peak] - self.level

    @property
    def level(self) -> np.ndarray:
        """The curve at the end of the expiration before each breath."""
        return self.curve[self.start]

    def clear_of(self, marked: np.ndarray) -> "Breaths":
        """Those that have none of the marked frames."""
        before = np.r_[0, np.cumsum(marked)]
        kept = before[self.start] == before[self.end + 1]
        return replace(self, start=self.start[kept], peak=self.peak[kept], end=self.end[kept])

    def passing(self, share: float) -> np.ndarray:
        """When each inspiration last rises through this share of its height, in frames."""
        times = []
        for start, peak, height in zip(self.start, self.peak, self.heights, strict=True):
            rise = self.curve[start : peak + 1] - self.curve[start] - share * height
            last = np.flatnonzero(rise < 0)[-1]
            times.append(start + last + rise[last] / (rise[last] - rise[last + 1]))
        return np.array(times)

    @property
    def onset(self) -> np.ndarray:
        """The last frame of each pause before an inspiration."""
        return self.passing(_ONSET).astype(int)

    @property
    def _followed(self) -> np.ndarray:
        """The numbers of the breaths whose end is the start of another."""
        return np.flatnonzero(self.end[:-1] >= self.start[1:])

    @property
    def periods(self) -> np.ndarray:
        """In frames, from half-way up each inspiration to half-way up the next.

        A pause has no sharp lowest point, and a quick breath has few frames, so start and end are
        less exact. They serve for a breath that no other follows.
        """
        periods = np.where(self.whole, self.end - self.start, np.nan)
        periods[self._followed] = np.diff(self.passing(0.5))[self._followed]
        return periods

    @property
    def usual_period(self) -> float:
        """The mean of the periods that are near the middle one, which leaves pauses out."""
        periods = np.sort(self.periods[self._followed] if len(self._followed) else self.periods)
        middle = periods[(len(periods) - 1) // 2]
        return float(periods[np.abs(periods / middle - 1) < 0.5].mean()) if self.whole else np.nan


def _detected(curve: np.ndarray, frame_rate: float, detection: BreathDetection) -> Breaths:
    """The curve is mirrored at its ends, where a breath can then start or end."""
    last = len(curve) - 1
    margin = min(last, int(detection.averaging_window_duration * frame_rate))
    values = np.pad(curve, margin, "reflect")
    time = np.arange(len(values)) / frame_rate
    data = ContinuousData(
        "curve", "curve", "", "impedance", time=time, values=values, sample_frequency=frame_rate
    )
    try:
        times = [tuple(breath) for breath in detection.find_breaths(data).values or ()]
    except IndexError:  # It finds no valley that is clear of the ends.
        times = []
    frames = np.rint(np.reshape(times, (-1, 3)) * frame_rate).astype(int) - margin
    frames = frames[(frames[:, 1] > 0) & (frames[:, 1] < last)]
    start, peak, end = (last - np.abs(last - np.abs(frames))).T

    # A breath is cut short if its outer end is neither a valley nor as low as its other end.
    low, top = np.minimum(curve[start], curve[end]), curve[peak]
    kept = (start < peak) & (peak < end) & (top > curve[start])
    for ends, beyond in (
        (start, np.maximum.accumulate(curve)),
        (end, np.maximum.accumulate(curve[::-1])[::-1]),
    ):
        kept &= (beyond[ends] - curve[ends] > _SHALLOWEST * (top - low)) | (
            curve[ends] - low <= _ONSET * (top - low)
        )
    return Breaths(curve, start[kept], peak[kept], end[kept])


def find_breaths(curve: np.ndarray, frame_rate: float, *, checked: bool = True) -> Breaths | None:
    """By eitprocessing, with its times scaled to the curve's own pace. None if it is all noise.

    Args:
        checked: Whether faulty frames are gone already. If not, breaths that reach far beyond the
            rest of the curve are left out, and sighs with them.

    Example:
        Oscillation at 10 Hz, which eitprocessing's own settings miss:

        >>> breaths = find_breaths(np.cos(2 * np.pi * 10 * np.arange(440) / 44), 44)
        >>> print(len(breaths), round(44 / breaths.usual_period, 1))
        99 10.0
    """
    power = spectrum(curve, frame_rate)[1]
    is_flat = np.ptp(curve) <= _ROUNDING * np.abs(curve).max()
    if is_flat or power.max() <= _ABOVE_NOISE * np.median(power):
        return None
    period, usual = 1 / pace(curve, frame_rate), BreathDetection()
    if (highest := max(_SHARPEST, _HARMONICS / period)) < frame_rate / 2:
        low_pass = signal.butter(2, highest, fs=frame_rate, output="sos")
        curve = signal.sosfiltfilt(low_pass, curve, padlen=min(len(curve) - 1, int(frame_rate)))
    detection = BreathDetection(
        minimum_duration=min(usual.minimum_duration, period / 2),
        averaging_window_duration=4 * period,
        amplitude_cutoff_fraction=None,
        invalid_data_removal_percentile=0 if checked else usual.invalid_data_removal_percentile,
    )
    if len(breaths := _detected(curve, frame_rate, detection)):
        # Its cut-off is a share of the median height, which in a held breath is that of a ripple.
        heights = breaths.heights
        typical = np.quantile(heights, 0.5, weights=heights, method="inverted_cdf")
        cutoff = float(_SHALLOWEST * typical / np.median(heights))
        breaths = _detected(curve, frame_rate, replace(detection, amplitude_cutoff_fraction=cutoff))
    peak = int((curve - np.minimum.accumulate(curve)).argmax())
    start = int(curve[: peak + 1].argmin())
    if len(breaths) or start == peak:
        return breaths or None
    return Breaths(curve, np.r_[start], np.r_[peak], np.r_[len(curve) - 1], whole=False)
