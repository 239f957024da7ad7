"""Ops that a library computes: patterns, case, and decoding images."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.strings import Strings, require_strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import maximum
from ...dtypes import u64
from ...errors import ModelError
from ...runtime.libraries.texts import changed_case
from ..attributes import one_of
from ..tensor.compaction import take, true_positions
from .words import place_among_strings

# Pillow's mode for each pixel format, and its channels.
_MODES = {"RGB": ("RGB", 3), "BGR": ("RGB", 3), "Grayscale": ("L", 1)}


@built_in("", "RegexFullMatch")
@taking_strings_and_maps
def regex_full_match(b: Builder, x: Strings, *, pattern: str = "") -> Tensor:
    [matches] = b.call("full_match", [pattern], *require_strings(x).packed())
    return b.reshape(matches, x.shape)


@built_in("", "StringNormalizer")
@taking_strings_and_maps
def string_normalizer(
    b: Builder,
    x: Strings,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Strings:
    one_of("case_change_action", case_change_action, ("LOWER", "UPPER", "NONE"))
    if require_strings(x).rank not in (1, 2):
        raise ModelError(f"the input must have rank 1 or 2, not {x.rank}")
    if x.rank == 2:
        b.require_equal(x.shape[0], 1, "the input must have one row, not {}")
    if locale[:2].lower() in ("tr", "az"):
        raise ModelError(
            f"the locale {locale!r} has its own rules of case, which are not supported"
        )

    def in_case(words: Strings, action: str) -> Strings:
        return Strings.from_call(b, words.shape, "change_case", [action], *words.packed())

    if stopwords:
        compared = x if is_case_sensitive else in_case(x, "LOWER")
        stops = stopwords if is_case_sensitive else [changed_case(s, "LOWER") for s in stopwords]
        kept = take(
            b, x.flat().spans, 0, true_positions(b, place_among_strings(b, compared, stops) < 0)
        )
        shape = [*x.shape[:-1], maximum(kept.count, 1)]  # if none is kept, one empty string
        x = x.with_spans(b.map(shape, u64, lambda *at: kept.read(at[-1:], 0)))
    return x if case_change_action == "NONE" else in_case(x, case_change_action)


@built_in("", "ImageDecoder")
def image_decoder(b: Builder, data: Tensor, *, pixel_format: str = "RGB") -> Tensor:
    one_of("pixel_format", pixel_format, _MODES)
    mode, channels = _MODES[pixel_format]
    pixels, sizes = b.call("decode_image", [mode], data)
    sides = b.reshape(sizes, [2])
    height, width = b.sizes_from(lambda: sides[0], lambda: sides[1])
    image = b.reshape(pixels, [height, width, channels])
    return b.slice(image, 2, 2, 3, -1) if pixel_format == "BGR" else image
