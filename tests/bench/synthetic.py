"""Requests that grow in one direction. They are written as JSON, since exporting takes minutes."""

import json
import math
from dataclasses import dataclass

ARGUMENT_KINDS = {int: "as_int", float: "as_float", list: "as_ints"}
OPEN_END = 2**63 - 1


@dataclass
class Tensor:
    name: str
    sizes: list
    strides: list


@dataclass
class Expression:
    text: str
    example: int


def encode_size(size):
    if isinstance(size, int):
        return {"as_int": size}
    return {"as_expr": {"expr_str": size.text, "hint": {"as_int": size.example}}}


def encode_argument(value):
    if isinstance(value, Tensor):
        return {"as_tensor": {"name": value.name}}
    if isinstance(value, list) and isinstance(value[0], Tensor):
        return {"as_tensors": [{"name": tensor.name} for tensor in value]}
    return {ARGUMENT_KINDS[type(value)]: value}


class Graph:
    """Float tensors, dense unless strides are given. Only a first size may be symbolic."""

    def __init__(self):
        self.inputs, self.nodes, self.records, self.ranges = [], [], {}, {}

    def tensor(self, sizes, strides=None, offset=0):
        strides = strides or [math.prod(sizes[d + 1 :]) for d in range(len(sizes))]
        tensor = Tensor(f"value_{len(self.records)}", sizes, strides)
        self.records[tensor.name] = {
            "dtype": 7,
            "sizes": [encode_size(size) for size in sizes],
            "requires_grad": False,
            "device": {"type": "cpu", "index": None},
            "strides": [encode_size(stride) for stride in strides],
            "storage_offset": encode_size(offset),
            "layout": 7,
        }
        return tensor

    def input(self, *sizes):
        self.inputs.append(self.tensor(sizes))
        return self.inputs[-1]

    def symbol(self):
        name = f"s{len(self.ranges)}"
        self.ranges[name] = {"min_val": 3, "max_val": 64}
        return Expression(f"Symbol('{name}', positive=True, integer=True)", 5)

    def call(self, operator, result, /, **arguments):
        inputs = [
            {"name": name, "arg": encode_argument(value), "kind": 1}
            for name, value in arguments.items()
        ]
        trace = f'File "model.py", line {len(self.nodes) + 1}, in forward\n    {operator}(...)'
        self.nodes.append(
            {
                "target": f"torch.ops.aten.{operator}{'' if '.' in operator else '.default'}",
                "inputs": inputs,
                "outputs": [encode_argument(result)],
                "metadata": {"stack_trace": trace},
                "name": f"node_{len(self.nodes)}" if isinstance(result, list) else result.name,
            }
        )
        return result

    def compute(self, operator, x, **arguments):
        return self.call(operator, self.tensor(x.sizes), self=x, **arguments)

    def write(self, operator, x, **arguments):
        result = self.call(operator, self.tensor(x.sizes), self=x, **arguments)
        self.records[result.name] = self.records[x.name]
        return result

    def row(self, x, index):
        result = self.tensor(x.sizes[1:], x.strides[1:], index * x.strides[0])
        return self.call("select.int", result, self=x, dim=0, index=index)

    def view(self, x, *sizes):
        return self.call("view", self.tensor(sizes), self=x, size=list(sizes))

    def transpose(self, x):
        return self.call("t", self.tensor(x.sizes[::-1], x.strides[::-1]), self=x)

    def request(self, output):
        inputs, outputs = [encode_argument(x) for x in self.inputs], [encode_argument(output)]
        module = {
            "graph": {
                "inputs": inputs,
                "outputs": outputs,
                "nodes": self.nodes,
                "tensor_values": self.records,
                "sym_int_values": {},
                "sym_bool_values": {},
            },
            "signature": {
                "input_specs": [{"user_input": {"arg": each}} for each in inputs],
                "output_specs": [{"user_output": {"arg": each}} for each in outputs],
            },
            "module_call_graph": [],
        }
        program = {
            "graph_module": module,
            "opset_version": {"aten": 10},
            "range_constraints": self.ranges,
            "schema_version": {"major": 8, "minor": 20},
            "verifiers": ["TRAINING"],
        }
        return json.dumps(program).encode()


def layers(count):
    """layers, each with a cache"""
    graph = Graph()
    x = graph.input(1, 8)
    for _ in range(count):
        weight, cache = graph.input(8, 8), graph.input(8, 8)
        key = graph.view(graph.compute("matmul", x, other=weight), 8)
        graph.write("copy_", graph.row(cache, 3), src=key)
        scores = graph.compute("matmul", x, other=graph.transpose(cache))
        scores = graph.compute("softmax.int", graph.write("mul_.Tensor", scores, other=0.5), dim=1)
        x = graph.write("add_.Tensor", graph.compute("matmul", scores, other=cache), other=x)
    return graph.request(x)


def writes_by_row(count):
    """writes to one tensor, by row"""
    graph = Graph()
    table, x = graph.compute("clone", graph.input(count, 8)), graph.input(8)
    for index in range(count):
        graph.write("add_.Tensor", graph.row(table, index), other=x)
    return graph.request(table)


def recurrence_by_row(count):
    """writes to one tensor, each reading the row before"""
    graph = Graph()
    table = graph.compute("clone", graph.input(count + 1, 8))
    for index in range(count):
        graph.write("add_.Tensor", graph.row(table, index + 1), other=graph.row(table, index))
    return graph.request(table)


def writes_through_unbind(count):
    """writes to one tensor, through one `unbind`"""
    graph = Graph()
    table, x = graph.compute("clone", graph.input(count, 8)), graph.input(8)
    rows = [graph.tensor([8], offset=8 * index) for index in range(count)]
    for row in graph.call("unbind.int", rows, self=table):
        graph.write("add_.Tensor", row, other=x)
    return graph.request(table)


def chain_of_views(count):
    """views in a chain, with a write at its end"""
    graph = Graph()
    x = base = graph.compute("clone", graph.input(4, 6))
    for _ in range(count // 4):
        x = graph.transpose(graph.transpose(graph.view(graph.view(x, 24), 4, 6)))
    graph.write("mul_.Tensor", graph.row(x, 1), other=2.0)
    return graph.request(base)


def symbolic_sizes(count):
    """symbolic sizes, of inputs that are written and joined"""
    graph = Graph()
    symbols = [graph.symbol() for _ in range(count)]
    parts = [graph.input(rows, 4) for rows in symbols]
    for part, rows in zip(parts, symbols):
        tail = graph.tensor([Expression(f"Add({rows.text}, Integer(-1))", 4), 4], offset=4)
        graph.call("slice.Tensor", tail, self=part, dim=0, start=1, end=OPEN_END)
        graph.write("mul_.Tensor", tail, other=2.0)
    total = Expression(f"Add({', '.join(rows.text for rows in symbols)})", 5 * count)
    return graph.request(graph.call("cat", graph.tensor([total, 4]), tensors=parts))


# With the smaller of the two counts.
SHAPES = {
    layers: 200,
    writes_by_row: 1000,
    recurrence_by_row: 1000,
    writes_through_unbind: 1000,
    chain_of_views: 2000,
    symbolic_sizes: 500,
}
