"""Build an ONNX graph with Python's operators. Tensors are doubles, with rows first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from kccadaml.core.errors import InputError

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 3}, 9
ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
DOUBLE, FLOAT, STRING = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.STRING
INT64 = TensorProto.INT64


def _operator(name: str, is_reflected: bool = False) -> Any:
    return lambda a, b: a.graph.node(name, *((b, a) if is_reflected else (a, b)))


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that `array * tensor` comes here too
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reflected=True)
    __pow__, __matmul__ = _operator("Pow"), _operator("MatMul")
    __gt__, __le__ = _operator("Greater"), _operator("LessOrEqual")

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def cast(self, to: int = DOUBLE) -> "Tensor":
        return self.apply("Cast", to=to)

    def columns(self, indices: Any) -> "Tensor":
        return self.apply("Gather", np.array(indices, np.int64), axis=1)

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.apply("Unsqueeze", np.array([axis]))

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.apply("ReduceSum", np.array([axis]), keepdims=int(keepdims))

    def any(self) -> "Tensor":
        """Of each row's truth values, (rows, 1)."""
        return self.cast().sum() > 0  # type: ignore[no-any-return]

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.apply("Max", low).apply("Min", high)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.apply("Where", if_true, if_false)

    def filled(self, value: Any) -> "Tensor":
        """With this in place of NaN."""
        return self.apply("IsNaN").where(value, self)

    def times(self, weights: Any) -> "Tensor":
        """(rows, outputs), by weights of (outputs, features)."""
        return self.apply("MatMul", np.asarray(weights, np.float64).T)

    def squared_distances(self, points: Any) -> "Tensor":
        """(rows, points)."""
        points = np.asarray(points, np.float64)
        squares: Tensor = (self * self).sum() + (points**2).sum(axis=1) - self.times(2 * points)
        return squares.apply("Max", 0)


class Graph:
    """Equal nodes and constants are stored once, so members share their preprocessing."""

    def __init__(self) -> None:
        self.inputs: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []
        self._names: dict[Any, str] = {}

    def input(self, name: str, kind: int, *width: int) -> Tensor:
        if self.inputs.setdefault(name, (kind, width)) != (kind, width):
            raise InputError(
                f"Column {name!r} is of one kind for the model and of another for the model that "
                "it updates, and a graph takes only one. Fit again without stating its kind."
            )
        return Tensor(self, name)

    def node(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Tensor:
        """Its first output. An input may be an array or a number."""
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        node = helper.make_node(operator, map(self._name, inputs), [], domain=domain, **attributes)
        if (key := node.SerializeToString()) not in self._names:
            name = self._names[key] = f"/{operator}/{len(self._names)}"
            node.output.extend([name, *(f"{name}/{n}" for n in range(1, n_outputs))])
            self._nodes.append(node)
        return Tensor(self, self._names[key])

    def _name(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        is_exact = isinstance(value, np.ndarray) and value.dtype.kind in "iO"  # indices or text
        tensor = numpy_helper.from_array(value if is_exact else np.asarray(value, np.float64))
        if (key := tensor.SerializeToString()) not in self._names:
            tensor.name = self._names[key] = f"/constant/{len(self._names)}"
            self._constants.append(tensor)
        return self._names[key]

    def finish(self, outputs: dict[str, tuple[Tensor, int, tuple[int, ...]]]) -> ModelProto:
        """Each output is a tensor, its type and its width."""
        nodes = [
            helper.make_node("Identity", [t.name], [name]) for name, (t, *_) in outputs.items()
        ]
        needed = {name for node in nodes for name in node.input}
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)

        def described(name: str, kind: int, width: tuple[int, ...]) -> Any:
            return helper.make_tensor_value_info(name, kind, ["rows", *width])

        graph = helper.make_graph(
            nodes[::-1],
            "kccadaml",
            [described(name, *form) for name, form in self.inputs.items()],
            [described(name, kind, width) for name, (_, kind, width) in outputs.items()],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].apply("Concat", *tensors[1:], axis=1) if tensors[1:] else tensors[0]
