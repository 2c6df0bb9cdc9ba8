"""How many work groups ExecuTorch's Vulkan backend dispatches for a graph, at its largest sizes.

The backend picks a grid of threads and the shape of a group for each shader. Where that depends on
the device, every choice is listed.
"""

import math

MOST_GROUPS = 65535
LINE = (64, 1, 1)


def up(count, step):
    return -(-count // step)


def padded(sizes, rank=4):
    return [1] * (rank - len(sizes)) + list(sizes)


def usual_group(grid):
    """Longer axes are meant to get more threads, but the backend inverts the permutation."""
    order = sorted(range(3), key=lambda axis: -grid[axis])
    _, second, third = (grid[axis] for axis in order)
    if third > 1:
        threads = (8, min(second, 4), 2)
    else:
        threads = LINE if second == 1 else (32, 2, 1) if second % 4 else (16, 4, 1)
    return tuple(threads[axis] for axis in order)


def square_group(grid):
    return (4, 16, 1) if grid[0] < 6 else (16, 4, 1) if grid[1] < 6 else (8, 8, 1)


def usual(*grid):
    return grid, usual_group(grid)


def square(*grid):
    return grid, square_group(grid)


def each_element(tensor):
    return (math.prod(tensor["dims"]), 1, 1), LINE


def each_place(tensor):
    if tensor["storage_type"] == "BUFFER":
        return each_element(tensor)
    batch, channels, height, width = padded(tensor["dims"])
    return usual(width, height, batch * up(channels, 4))


def each_lane(tensor):
    if tensor["storage_type"] == "BUFFER":
        return each_element(tensor)
    texels, _ = each_place(tensor)
    return (4 * math.prod(texels), 1, 1), LINE


def each_row(tensor):
    return (1, math.prod(tensor["dims"][:-1]), 1), LINE


def product(x, other, result):
    batch, rows, columns = padded(result["dims"], 3)
    yield square(up(columns, 4), up(rows, 4), batch)
    if other["constant_id"] >= 0:
        yield usual(up(columns, 4), up(x["dims"][-1], 4), padded(other["dims"], 3)[0])


def quantized_product(x, levels, scales, *others):
    """In 4 bits, a single row of inputs has a shader of its own."""
    _, rows, columns = padded(others[-1]["dims"], 3)
    depth, blocks = x["dims"][-1] // 4, up(columns, 8)
    yield from map(each_element, [scales, *(o for o in others[:-1] if "dims" in o)])
    if levels["datatype"] == "INT8":
        yield from (square(columns // 4, up(rows, 4), 1), usual(columns // 4, depth, 1))
    else:
        yield (blocks, up(rows, 4), 1), (8, 8, 1)
        yield (blocks, 1, 1), (1 if columns <= 1024 else 4 if columns <= 4096 else 8, 1, 1)
        yield usual(depth, blocks, 1)


def convolution(weight, is_transposed, groups, result):
    _, channels, height, width = result["dims"]
    filters, inputs, *kernel = weight["dims"]
    pixels, texels = height * width, up(channels, 4)
    if is_transposed:
        yield each_place(result)
    elif filters == groups and inputs == 1:
        yield ((pixels, texels, 1) if kernel in ([3, 3], [5, 5]) else (pixels * texels, 1, 1)), LINE
    elif kernel == [1, 1]:
        yield square(texels, up(pixels, 4), 1)
    else:
        yield each_place(result)
        window = math.prod(kernel) * up(inputs, 4) * 4
        unfolded = min(max(2**22 // (width * window), 1), height) * width
        yield (window // 4, unfolded, 1), (16, 4, 1)


def softmax(x, dim):
    batch, channels, height, width = padded(x["dims"])
    grid = [width, height, batch * channels]
    grid[len(x["dims"]) - 1 - dim] = 1
    return grid, (1, 1, 1)


def cache_update(rows):
    _, count, heads, features = rows["dims"]
    return usual(features // 4, count, heads)


def dispatches_of(name, arguments):
    """Pairs of a grid and a group."""
    x, *_, result = arguments
    match name.removeprefix("aten.").removeprefix("et_vk.").partition(".")[0]:
        case "mm" | "bmm" | "linear":
            yield from product(x, arguments[1], result)
        case "linear_q8csw" | "linear_q4gsw":
            yield from quantized_product(*arguments)
        case "convolution" | "conv_with_clamp":
            is_transposed, groups = arguments[6]["bool_val"], arguments[8]["int_val"]
            yield from convolution(arguments[1], is_transposed, groups, result)
        case "_softmax":
            yield softmax(x, arguments[1]["int_val"])
        case "native_layer_norm" | "rms_norm":
            yield from (each_row(x), ((x["dims"][-1], 1, 1), LINE))
        case "argmax" | "argmin":
            yield each_row(x)
        case "embedding":
            yield from (each_element(x), each_element(result))
        case "update_cache":
            yield cache_update(x)
        case "llama":
            _, count, heads, features = x["dims"]
            yield (up(max(arguments[1]["dims"][1], features), 4), count, heads), (1, 1, 1)
        case "cat" if result["storage_type"] != "BUFFER":
            _, channels, height, width = padded(result["dims"])
            yield ((up(channels, 4) + 1) * height * width, 1, 1), LINE
        case "clone" if x["storage_type"] != "BUFFER":
            yield each_place(x)
        case _ if "dims" in result:
            yield each_place(result)


def most_groups(graph):
    """By the name of a call. A discrete GPU reads even a texture back lane by lane."""
    found = [("upload", each_place(t)) for t in graph.tensors(*graph.inputs).values()]
    found += [("download", each_lane(t)) for t in graph.tensors(*graph.outputs).values()]
    for call in graph.calls:
        found += [(call["name"], d) for d in dispatches_of(call["name"], graph.arguments(call))]
    most = {}
    for name, (grid, group) in found:
        most[name] = max(most.get(name, 0), *map(up, grid, group))
    return most
