"""Programs that call torch.vmap."""

import torch
import torch.nn.functional as F
from catalog import N, program
from torch import vmap
from torch._higher_order_ops.associative_scan import associative_scan

PICKS = torch.tensor([[0, 2], [1, -1], [2, 0]])


@program((2, N), (2, N))
def attention_mask(x, padding):
    """A predicate on four indices is mapped over each of them, as transformers does."""
    kept = padding > 0

    def allowed(batch, head, query, key):
        result = query.new_ones((), dtype=torch.bool)
        for part in (key <= query, key > query - 3, torch.ops.aten.index(kept, [batch, key])):
            result = result & part.to(result.device)
        return result

    for position in reversed(range(4)):
        allowed = vmap(allowed, tuple(0 if i == position else None for i in range(4)))
    steps = torch.arange(x.shape[1])
    return allowed(torch.arange(x.shape[0]), torch.arange(1), steps, steps)


@program((3, 4, 5), (5,), strict=True)
def other_dimensions(x, y):
    def f(x, y):
        return x * y, y, x.sum(0)

    return vmap(f, in_dims=(1, None), out_dims=(1, 0, -1))(x, y)


@program((2, 3, 4), (5, 4))
def nested(x, y):
    def outer(rows):
        alone = vmap(torch.cos)(y).flip(0)
        return vmap(lambda a: vmap(lambda b: (a * b).sum() + rows[0, 0])(alone))(rows)

    return vmap(outer)(x)


@program((3, 4, 6))
def views(x):
    def f(x):
        first, second = x.t().chunk(2)
        parts = [first.reshape(-1), second[1:, ::2].flatten(), x.diagonal(1), x[-1].flip(0)]
        return (
            torch.cat(parts),
            x.unfold(1, 3, 2),
            x[0].expand(2, 6),
            x.repeat(2, 1, 2),
            torch.stack([x, x * 2], -1),
        )

    return vmap(f)(x)


@program((N, N, 4))
def dynamic_views(x):
    return vmap(lambda x: (x[1:].t() * x.shape[0], x.reshape(-1) + x[-1, 0]))(x)


@program((3, N, 4))
def reductions(x):
    def f(x):
        whole = x.sum(), x.mean(), x.max(), x.argmax(), (x > 1).any(), x.std(), x.norm()
        kept = x.sum((0, 1), keepdim=True), x.argmin(keepdim=True), x[0, 0].sum(0)
        along = *x.max(0), x.amin(-1), x.softmax(0), x.cumsum(1), *x.topk(2), (x > 0).all(1)
        return *whole, *kept, *along, x.sum(dtype=torch.float64), x.prod(-1), x.logsumexp(0)

    return vmap(f)(x)


@program((3, 4, 5), (3, 5), (2, 5, 4), strict=True)
def products(x, v, w):
    def f(x, v):
        plain = x @ v, v @ v, v @ w, x @ w, w @ x, w[0].t() @ v, torch.outer(v, v)
        layers = F.linear(x, w[0].t(), w[0, 0]), F.linear(w[0].t(), x, v[:4]), F.layer_norm(x, [5])
        attended = F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True)
        added = torch.addmm(v[:4], x, w[0], beta=2, alpha=3)
        return *plain, *layers, attended, added, torch.einsum("ij,kji->k", x, w)

    return vmap(f)(x, v)


@program((3, 3, 4, 5), PICKS, (3, 2))
def indexing(x, picks, table):
    def f(x, i):
        picked = x[i], x[:, i], x[i, :, i], x[:, i, i[:, None]], table[i], x[:, picks[0]]
        i = i.abs()
        return *picked, x.index_select(1, i), F.embedding(i, table), x[0, 0].gather(0, i)

    return vmap(f)(x, picks)


@program((3, 3, 4), PICKS)
def writes(x, picks):
    def f(x, i):
        y = x * 2
        row = y[0]
        y.t()[1:3].add_(x[:, 0])
        y[i] = x[1:]
        y[:, picks[0]] = x[:, :2]
        z = x.new_zeros(2, 4)
        z[1] = row
        z.diagonal().fill_(7)
        return y, z

    y, z = vmap(f)(x, picks)
    y.view(-1)[::2].neg_()
    return y, z


@program((3,), (4,))
def promotion(scalars, vector):
    def f(s):
        wide = s.double()
        return wide * vector, s + vector[0].double(), wide < vector, torch.where(s > 0, s, vector)

    return vmap(f)(scalars)


@program((3, 4))
def inside_a_branch(x):
    return torch.cond(x.sum() > 0, vmap(lambda r: r * r[0]), vmap(lambda r: r - r.max()), (x,))


@program((7, 3))
def generic_scan(x):
    return associative_scan(lambda a, b: a * b + 1, x, 0, combine_mode="generic")
