import pytest
from PIL import Image

from tests.helpers import noise
from tvdata import sources


@pytest.fixture
def photos(tmp_path):
    """Smooth JPEG files without chroma subsampling, on which decoders agree closely, and one PNG."""
    for index in range(24):
        file = tmp_path / "photos" / "ab"[index % 2] / f"{index}.{'jpg' if index else 'png'}"
        file.parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(noise(4, 4, seed=index)).resize((64 + index, 56), Image.Resampling.BICUBIC)
        image.save(file, quality=95, subsampling=0)
    return sources.ImageFolder(tmp_path / "photos")
