#!/usr/bin/env python3
"""Times attention on a GPU as one kernel, beside its three parts with the libraries."""

from dataclasses import replace

from contractions import Case, compare, make_parser


def attention(batch: int, heads: int, queries: int, keys: int, size: int) -> Case:
    """The weight serves as both keys and values."""
    name = f"{batch} x {heads} heads of {size}, {queries} queries, {keys} keys"
    weights = f"nn.softmax(multiply(nn.matmul(%x, %w, transpose_b=True), {size**-0.5}f))"
    body = f"%0 = {weights}; %1 = nn.matmul(%0, %w); %1"
    shapes = (batch, heads, queries, size), (batch, heads, keys, size)
    return Case(name, *shapes, body, 2 * batch * heads * queries * keys * size)


def apart(case: Case) -> Case:
    """Returning the weights too keeps the parts separate, and costs them nothing."""
    return replace(case, body=case.body.removesuffix("%1") + "(%1, %0)")


def main() -> None:
    parser = make_parser(__doc__, "cuda:0")
    parser.add_argument("--tf32", action="store_true", help="which only the libraries use")
    options = parser.parse_args()
    print("GFLOP/s as one kernel and as three, and the ratio of the times")
    for shape in ((1, 12, 128, 128, 32), (32, 12, 128, 128, 32), (8, 12, 512, 512, 64)):
        case = replace(attention(*shape), tf32=options.tf32)
        compare(case, apart(case), options)


if __name__ == "__main__":
    main()
