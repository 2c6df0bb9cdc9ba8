"""The output grows no faster than the program."""

import json

import torch
from catalog import N, Program
from comparison import assert_compiles_rightly, post, saved_graph


def chain_of_written_views(length):
    def peel(x):
        view, sums = x, []
        for _ in range(length):
            view = view[:, 1:]
            view.add_(1)
            sums.append(x.sum())
        return sums

    return Program(peel, ((N, length + 1),))


def test_long_chain_with_a_dynamic_batch(url):
    def nodes(length):
        text = saved_graph(chain_of_written_views(length).export())
        return json.loads(post(url, text, [], "opaque", "diagnostics"))["after"]["nodes"]

    assert nodes(200) < 6 * nodes(50)
    program = chain_of_written_views(40)
    others = [(torch.randn(size, 41),) for size in (1, 9)]
    assert_compiles_rightly(url, program.export(), others, true_types=False)
