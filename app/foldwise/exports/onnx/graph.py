"""An ONNX graph, written as arithmetic on its values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

DOUBLE, INTEGER, STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.STRING
ML = "ai.onnx.ml"


class Graph:
    def __init__(self, names: Iterator[str]) -> None:
        """`names` yields unused names for values."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = names

    @classmethod
    def beside(cls, taken: Sequence[str]) -> Graph:
        used = set(taken)
        return cls(name for number in count() if (name := f"v{number}") not in used)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input that is no `Value` becomes a constant."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        given = [(own if isinstance(own, Value) else self.constant(own)).name for own in inputs]
        names = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return [Value(self, name) for name in names]

    def constant(self, values: Any) -> Value:
        self.constants.append(numpy_helper.from_array(np.asarray(values), next(self._names)))
        return Value(self, self.constants[-1].name)

    def join(self, parts: Sequence[Value]) -> Value:
        return self("Concat", *parts, axis=-1)

    def each_row(self, rows: Value, work: Callable[[Value], Value]) -> Value:
        """Apply `work` to one row of doubles at a time, so that memory does not grow with them."""
        body, name = Graph(self._names), next(self._names)
        result = work(Value(body, name))
        start, end = (helper.make_tensor_value_info(n, DOUBLE, None) for n in (name, result.name))
        subgraph = helper.make_graph(body.nodes, "row", [start], [end], body.constants)
        return self("Scan", rows, body=subgraph, num_scan_inputs=1)


@dataclass(frozen=True)
class Value:
    """ONNX converts no types, so a double's partner is 1.0 and an integer's is 1."""

    graph: Graph
    name: str

    def __add__(self, other: Any) -> Value:
        return self.then("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.then("Div", other)

    def __mod__(self, other: int) -> Value:
        return self.then("Mod", other)

    def __matmul__(self, other: Any) -> Value:
        return self.then("MatMul", other)

    def then(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.graph(operator, self, *inputs, **attributes)

    def to(self, kind: int) -> Value:
        return self.then("Cast", to=kind)

    def take(self, places: Any) -> Value:
        """Along the last axis."""
        return self.then("Gather", np.asarray(places, np.int64), axis=-1)

    def among(self, table: Any) -> Value:
        """Return the table's entries at these places; -1 is the last."""
        return self.graph("Gather", table, self)

    def reduce(self, how: str, keep: bool = False) -> Value:
        """Along the last axis."""
        return self.then(f"Reduce{how}", [-1], keepdims=int(keep))
