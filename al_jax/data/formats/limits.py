"""The largest image that is decoded. Each reader checks before it decodes."""

MAX_PIXELS = 500_000_000
MAX_BYTES = 4 * 10**9
MAX_DECODED_BYTES = 2 * 10**9


def check_size(pixels: int, bytes_per_pixel: float) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
    if pixels * bytes_per_pixel > MAX_DECODED_BYTES:
        raise ValueError(f"it would take more than {MAX_DECODED_BYTES // 10**9} GB once decoded")
