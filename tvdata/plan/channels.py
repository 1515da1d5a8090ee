"""Changes of an image's number of channels."""

from dataclasses import dataclass

from tvdata.plan.steps import Keys


@dataclass(frozen=True)
class Channels:
    """A request for three channels as `segment` reads, or for one as it writes."""

    count: int
    keys: Keys
    segment: int
    drops_alpha: bool = False

    def colours(self, key: str, channels: int) -> int:
        """Return how many of the field's `channels` make up its three: one grey, or red, green and blue."""
        colours = channels - (self.drops_alpha and channels in (2, 4))
        if colours not in (1, 3):
            raise ValueError(
                f"Only grey and RGB images convert into each other, and {key!r} has {channels} channels. "
                "Drop an alpha channel with RGB() first, or limit the step with keys=."
            )
        return colours
