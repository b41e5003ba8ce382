import math
from typing import Any

from texelflow.kernels.gather import GatherV2
from texelflow.kernels.sort import Search, TopK
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.target import TARGET, lanes, texel_count
from texelflow_webgl._ir.values import Value, shader, webgl
from texelflow_webgl._kernels.gather import gather

_FIRST_RUN = 16
#: The columns between guides, and the length of the runs for which they repay their pass.
_GUIDED, _WORTH_GUIDES = 32, 1024


def sorted_pairs(x: Value, count: int, key: str = "ascending_key", apart: int = 0) -> Value:
    """The first `count` keys of each sorted row of x, and their positions: (rows, 2, count).

    No run keeps more than `count`, so for a small one each merge halves the work. Runs that are
    `apart` long, a power of two, are taken to be in order with each other.
    """
    *outer, length = x.shape
    tile, most = min(2, TARGET.get().largest_tile), texel_count(count) * lanes()

    def shape(span: int) -> tuple[int, int, int]:
        """With each run standing for `span` elements."""
        earlier = ceil_div(length, span) - 1
        return math.prod(outer), 2, earlier * min(span, most) + min(count, length - earlier * span)

    span = _FIRST_RUN
    pairs = shader(
        "first_runs",
        shape(span),
        "int32",
        {"x": x},
        tile=tile,
        kept=min(span, most),
        KEY=key,
        RUN=span,
        RUN_TEXELS=texel_count(span),
    )
    while span < (apart or length):
        given, span = min(span, most), 2 * span
        sizes: dict[str, Any] = {"given": given, "kept": min(span, most), "GUIDED": 0}
        inputs, (planes, _, columns) = {"pairs": pairs}, shape(span)
        if given >= _WORTH_GUIDES and sizes["kept"] % _GUIDED == 0:
            sizes["GUIDED"], guides = _GUIDED, (planes, 1, ceil_div(columns, _GUIDED))
            inputs = inputs | {"guides": shader("merge_guides", guides, "int32", inputs, **sizes)}
        pairs = shader("merge_runs", shape(span), "int32", inputs, tile=tile, **sizes)
    return pairs


def first_stride(sequence: Value) -> int:
    """Where `count_before` starts: the highest bit of the length."""
    return 1 << sequence.shape[-1].bit_length() >> 1


@webgl.register(TopK)
def topk(k: TopK, x: Value) -> tuple[Value, Value]:
    pairs = sorted_pairs(x, k.k, "descending_key")
    indices = shader("sorted_positions", (*x.shape[:-1], k.k), "int32", {"pairs": pairs})
    return gather(GatherV2(-1, x.ndim - 1), x, indices), indices


@webgl.register(Search)
def search(k: Search, sequence: Value, values: Value) -> Value:
    return shader(
        "search_sorted",
        values.shape,
        "int32",
        {"sequence": sequence, "values": values},
        first_stride=first_stride(sequence),
        after_equals=int(k.after_equals),
    )
