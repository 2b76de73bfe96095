"""From an image file's bytes to its picture, the right way up."""

import io
import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.quiet import quiet
from sdnlab.io.table import choose_numbered

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


class DecodedImage(NamedTuple):
    image: "Image"
    is_lossy: bool
    warnings: list[str]


def decode(data: bytes, part: str | None, limits: Limits) -> DecodedImage:
    """Return the picture, or the page of it that `part` names. The content decides the format."""
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
        return _decode_heif(data, limits)
    return _decode_with_pillow(data, part, limits)


def block_for(image: "Image", most: int) -> int:
    """Return the side of the square blocks that leave at most about so many pixels."""
    return math.ceil(math.sqrt(image.width * image.height / most))


def _decode_heif(data: bytes, limits: Limits) -> DecodedImage:
    try:
        import pi_heif
    except ImportError:
        raise InputError("reading HEIC files needs an extra: pip install 'sdnlab[heic]'") from None

    file = pi_heif.open_heif(io.BytesIO(data))  # it turns the picture upright itself
    limits.check_values(math.prod(file.size), "pixels")
    return DecodedImage(file.to_pillow(), True, [])


def _decode_with_pillow(data: bytes, part: str | None, limits: Limits) -> DecodedImage:
    """Call the format's own decoder, since `Image.open` applies Pillow's limit and not ours."""
    from PIL import Image, ImageOps

    Image.init()
    decoders = (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN)
    decoder = next((make for make, accepts in decoders if accepts and accepts(data[:16])), None)
    if decoder is None:
        raise InputError("the file is not a PNG, JPEG, WebP, TIFF, BMP or HEIC image")
    with quiet("PIL"):
        image, warnings = decoder(io.BytesIO(data), ""), list[str]()
        if image.format in ("TIFF", "WEBP"):
            page, warnings = choose_numbered(getattr(image, "n_frames", 1), part, "page")
            image.seek(page)
        limits.check_values(image.width * image.height, "pixels")
        if image.format == "PNG":
            decoder(io.BytesIO(data), "").verify()  # decoding alone skips the checksums
    with quiet("PIL") if image.format == "TIFF" else nullcontext():
        image.load()
    lossy = (
        image.format in ("JPEG", "MPO")
        or (image.format == "WEBP" and b"VP8L" not in data[:4096])
        or "jpeg" in str(image.info.get("compression"))
    )
    with quiet("PIL"):
        ImageOps.exif_transpose(image, in_place=True)
    return DecodedImage(image, lossy, warnings)
