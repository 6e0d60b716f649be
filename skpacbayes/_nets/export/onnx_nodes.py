"""Build an ONNX graph over columns of numbers and text. All arithmetic is in double precision."""

from __future__ import annotations

from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ..._data.cells import Cells
from ..._data.table import Table

_OPSETS = {"": 20, "ai.onnx.ml": 3}
_DOUBLE, _TEXT = np.dtype(np.float64), np.dtype(object)
# onnxruntime prints any object that it is fed, so missing values arrive as these words.
_MISSING_WORDS = ("nan", "None", "<NA>", "NaT")
_NUMBER = r"\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:nan))\s*"
# Patterns for cells that onnxruntime cannot read as numbers, and what they stand for.
_SPECIAL_NUMBERS = {
    "|".join(("", *_MISSING_WORDS)): "NaN",
    "True": "1",
    r"False|-?[\d.]+e-3(0[89]|[12]\d)": "0",  # and numbers that are too small for it
}


class Column(NamedTuple):
    tensor: str
    place: int
    width: int  # of the tensor


class Output(NamedTuple):
    name: str
    tensor: str
    shape: list[int]  # of one row's output
    dtype: np.dtype[Any] = _DOUBLE


def columns_of(tensor: str, width: int) -> list[Column]:
    return [Column(tensor, place, width) for place in range(width)]


class Graph:
    """The nodes of a graph that is being built, and its inputs.

    An array is one input. A frame has one for each column, typed by how the model reads it.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.nodes, self.constants = table, list[Any](), list[Any]()
        self.inputs = [str(name) for name in table.names] or ["X"]
        if "" in self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise ValueError("X's columns name the graph's inputs, so give each its own name.")
        self.width = table.n_columns // len(self.inputs)
        self.columns = [column for name in self.inputs for column in columns_of(name, self.width)]
        self.types: dict[str, np.dtype[Any]] = {}
        if not table.names:
            dtype = table.data.dtype if table.is_numeric_array else _TEXT
            self.types["X"] = dtype if dtype.isnative and dtype != np.longdouble else _DOUBLE

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and name its output. An operand is a tensor's name, or else a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        outputs = [self._free(f"{operator}:{len(self.nodes)}")]
        if operator == "StringSplit":
            outputs.append(self._free(f"counts:{len(self.nodes)}"))
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), self._free(f"constant:{len(self.constants)}")
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def _free(self, name: str) -> str:
        return self._free(f"{name}_") if name in self.inputs else name

    def as_double(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def numbers(self, columns: list[Column]) -> str:
        """Return the columns side by side, with NaN for what is missing."""
        blocks = []
        for tensor, run in groupby(columns, attrgetter("tensor")):
            block, dtype = self.take(list(run)), self._type(tensor, _DOUBLE)
            read = self._parsed if dtype == _TEXT else self.as_double
            blocks.append(block if dtype == _DOUBLE else read(block))
        return self.add("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0]

    def _parsed(self, text: str) -> str:
        """Read text as numbers. The graph fails on a cell that is no number, as the model does."""
        for pattern, number in _SPECIAL_NUMBERS.items():
            text = self.add(
                "Where", self.add("RegexFullMatch", text, pattern=pattern), [number], text
            )
        # Cast would read the 0 of "0,9" and drop the rest. Its error shows the node's name.
        text = self.add("Where", self.add("RegexFullMatch", text, pattern=_NUMBER), text, ["?"])
        name = f"every cell among the numbers must be a number or missing ({len(self.nodes)})"
        return self.add("Cast", text, to=TensorProto.DOUBLE, name=name)

    def is_text(self, column: Column, if_undecided: bool) -> bool:
        return self._type(column.tensor, _TEXT if if_undecided else _DOUBLE) == _TEXT

    def _type(self, tensor: str, wanted: np.dtype[Any]) -> np.dtype[Any]:
        return self.types.setdefault(tensor, wanted) if tensor in self.inputs else _DOUBLE

    def take(self, run: list[Column]) -> str:
        places = [column.place for column in run]
        is_whole = places == list(range(run[0].width))
        return run[0].tensor if is_whole else self.add("Gather", run[0].tensor, places, axis=1)

    def _trimmed(self, text: str) -> str:
        """Strip spaces from a column, by a split into at most one word."""
        # The extra row keeps the words' axis from vanishing when every cell is blank.
        words = self.add("StringSplit", self.add("Concat", text, [["x"]], axis=0), maxsplit=0)
        return self.add("Squeeze", self.add("Slice", words, [0], [-1]), [2])

    def one_hot(
        self, column: Column, positions: dict[str, int], width: int, trim: bool = False
    ) -> list[Column]:
        """One-hot encode a column of text.

        A word such as "None" is missing, like "", unless the column holds that word as a category.
        """
        text = self._trimmed(self.take([column])) if trim else self.take([column])
        if "" in positions:
            words = set(map(str.strip, self.table.texts(self.columns.index(column))[0]))
            missing = [word for word in _MISSING_WORDS if word not in words]
            positions = dict.fromkeys(missing, positions[""]) | positions
        found = self.add(
            "LabelEncoder",
            text,
            domain="ai.onnx.ml",
            keys_strings=list(positions),
            values_int64s=list(positions.values()),
            default_int64=-1,
        )
        return columns_of(self.as_double(self.add("Equal", found, np.arange(width))), width)

    def finish(self, outputs: list[Output]) -> ModelProto:
        """Return the graph as an ONNX model with these outputs."""
        for column, name in enumerate(self.inputs):
            if name not in self.types:  # the model never reads it
                is_text = isinstance(self.table.column(column), Cells)
                self.types[name] = _TEXT if is_text else _DOUBLE
        declared = []
        for name, tensor, shape, dtype in outputs:
            self.nodes.append(helper.make_node("Identity", [tensor], [self._free(name)]))
            declared.append(_declare(self._free(name), dtype, shape))
        inputs = [_declare(name, self.types[name], [self.width]) for name in self.inputs]
        return helper.make_model_gen_version(
            helper.make_graph(self.nodes, "skpacbayes", inputs, declared, self.constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            producer_name="skpacbayes",
        )


def _declare(name: str, dtype: np.dtype[Any], shape: list[int]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(_TEXT if dtype.kind == "U" else dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])
