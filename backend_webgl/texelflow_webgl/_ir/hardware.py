"""Tells what a device is from its GL_VENDOR and GL_RENDERER strings, as GL has no query for it."""

import re
from typing import Literal, NamedTuple

Vendor = Literal["amd", "intel", "nvidia", "apple", "other"]


class Hardware(NamedTuple):
    vendor: Vendor
    kind: Literal["discrete", "integrated", "software"]


SOFTWARE = r"llvmpipe|softpipe|lavapipe|swiftshader|software|basic render|gdi generic|^swr\b"
_VENDORS: dict[Vendor, str] = {
    "nvidia": r"nvidia|geforce|quadro|tegra|nouveau|^nv[0-9a-f]{2,3}\b",
    "amd": r"\b(amd|ati|radv)\b|radeon|firepro",
    "intel": r"\bintel\b",
    "apple": r"\bapple\b",
}
# Mesa names the chip, which settles it: it calls a card that it does not know "Radeon Graphics".
_AMD_CARD_CHIPS = r"\b(navi\d|polaris\d|vega(10|12|20|m)\b|gfx1[12]0[0-2]\b)"
_AMD_INTEGRATED = (
    r"\b(palm|sumo|aruba|kaveri|kabini|mullins|carrizo|stoney|raven|picasso|renoir|vangogh"
    r"|rembrandt|yellow_carp|raphael|mendocino|phoenix|gfx103[3567]|gfx1103|gfx115\d)"
    r"|radeon (r\d |(rx )?vega \d+ (mobile )?)?graphics"
    r"|radeon (\d{3}m|\d{4}s|hd \d{4}[dg])\b|custom gpu"
)
# The B300 series is part of a processor, as are the Arcs with no letter before their number.
_INTEL_CARDS = r"\barc (a\d{3}|b[5-9]\d\d|pro [ab]\d\d(?!\d))|\b(dg[12]|bmg|xe max|data center)\b"
_NVIDIA_INTEGRATED = r"tegra|\b(orin|xavier|gb10|ion|geforce (9400m|320m)|nv(1[2357]b|ea|a[acf]))\b"


def recognised(vendor: str, renderer: str) -> Hardware:
    """A GPU that is not known to be a card counts as integrated, which is the weaker kind."""
    name = " ".join(re.sub(r"\((r|tm)\)|[®™]", " ", renderer.lower()).split())
    if re.search(SOFTWARE, name):
        return Hardware("other", "software")
    # A layer such as Zink or D3D12 gives its own maker as the vendor, and the GPU's in the name.
    maker = _maker(name) or _maker(vendor.lower()) or "other"
    return Hardware(maker, "discrete" if _is_card(maker, name) else "integrated")


def _maker(text: str) -> Vendor | None:
    return next((maker for maker, words in _VENDORS.items() if re.search(words, text)), None)


def _is_card(maker: Vendor, name: str) -> bool:
    match maker:
        case "amd":
            return bool(re.search(_AMD_CARD_CHIPS, name) or not re.search(_AMD_INTEGRATED, name))
        case "intel":
            return bool(re.search(_INTEL_CARDS, name))
        case "nvidia":
            return not re.search(_NVIDIA_INTEGRATED, name)
        case _:
            return False
