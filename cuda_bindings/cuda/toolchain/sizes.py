"""Sizes as people write them in settings."""

import re


def parse_size(text: str) -> int | None:
    """Return the bytes in a size such as ``4096``, ``500M``, ``1.5 GiB`` or ``2tb``, or None if it is not a size."""
    size = re.fullmatch(r"([0-9]{1,30})(?:\.([0-9]{1,30}))? *([KMGT]?)I?B?", text.strip().upper())
    if size is None:
        return None
    whole, fraction, unit = size.groups("")
    scaled = int(whole + fraction) << 10 * " KMGT".index(unit or " ")
    return int(scaled // 10 ** len(fraction))
