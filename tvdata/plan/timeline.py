"""Which frames of each sample's clip a plan has chosen."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """The frames that stand in each clip, as numbers in the sample's video.

    Attributes:
        lengths: (B,) how many each clip has.
        frames: (B, T) their numbers. A row's entries beyond its length mean nothing.
    """

    lengths: np.ndarray
    frames: np.ndarray

    @classmethod
    def whole(cls, lengths: np.ndarray) -> "Timeline":
        return cls(lengths, np.broadcast_to(np.arange(longest := lengths.max()), (len(lengths), longest)))

    def selected(self, places: np.ndarray, mask: np.ndarray) -> "Timeline":
        """Return the timeline in which the samples under `mask` keep their frames at `(B, T)` `places`."""
        count, lengths = places.shape[1], np.where(mask, places.shape[1], self.lengths)
        frames = np.zeros((len(mask), max(count, lengths.max())), np.int64)
        kept = min(frames.shape[1], self.frames.shape[1])
        frames[:, :kept] = self.frames[:, :kept]
        frames[mask, :count] = np.take_along_axis(self.frames, places * mask[:, None], 1)[mask]
        return Timeline(lengths, frames)

    def batched(self, indices: np.ndarray) -> np.ndarray:
        """Return the `(B, T)` frames, or raise if the samples that `indices` names differ in length."""
        for odd in np.flatnonzero(self.lengths != self.lengths[0])[:1]:
            raise ValueError(
                f"A batch needs clips of one length, but sample {indices[0]} has {self.lengths[0]} frames "
                f"and sample {indices[odd]} has {self.lengths[odd]}. Start the transforms with "
                "RandomClip(frames) or CenterClip(frames)."
            )
        return self.frames[:, : self.lengths[0]]
