"""The Open Inference Protocol's tensors, as JSON or in its binary extension, to and from tables."""

import math
import re
import struct
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import orjson
import simdjson
from msgspec import Meta
from numpy.typing import NDArray

from foldwise.core.tasks import Label
from foldwise.errors import InvalidInput, quoted
from foldwise.serving.results import Results
from foldwise.tables import Column, Limits, decode_json

Size = Annotated[int, Meta(ge=0, le=2**31)]
Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip

COLUMN_DATATYPES: dict[str, Datatype] = {"number": "FP64", "boolean": "BOOL"}
_LABEL_DATATYPES: dict[type, Datatype] = {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}
_LENGTH = struct.Struct("<I")
_DATA = re.compile(rb'"data"\s*+:\s*+(?=\[)')
# Stands in for a list that was cut out, and shows that it was the first input's.
_MARK = uuid.uuid4().hex


class InputParameters(msgspec.Struct):
    binary_data_size: Annotated[Size | None, Meta(description="Its bytes, after the JSON.")] = None


class Input(msgspec.Struct):
    name: Annotated[str, Meta(description="A feature, or any name for one matrix.")]
    shape: Annotated[list[Size], Meta(max_length=2), Meta(description="Rows, then columns.")]
    datatype: Annotated[Datatype, Meta(description="Of its values.")]
    data: Annotated[list[Any] | None, Meta(description="Its values, row by row.")] = None
    parameters: Annotated[InputParameters | None, Meta(description="For binary data.")] = None


class OutputParameters(msgspec.Struct):
    binary_data: Annotated[bool | None, Meta(description="Send it as bytes.")] = None


class RequestedOutput(msgspec.Struct):
    name: Annotated[str, Meta(description="As the model's metadata lists it.")]
    parameters: Annotated[OutputParameters | None, Meta(description="For binary data.")] = None


class RequestParameters(msgspec.Struct):
    interval: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(description="Adds bounds that hold this share of rows."),
    ] = None
    threshold: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="For two classes: overrides the model's."),
    ] = None
    binary_data_output: Annotated[bool, Meta(description="Send every output as bytes.")] = False


class InferenceRequest(msgspec.Struct):
    """One matrix with the model's features as its columns, or one tensor for each feature."""

    inputs: Annotated[list[Input], Meta(min_length=1), Meta(description="The rows to predict.")]
    id: Annotated[str | None, Meta(description="Comes back in the answer.")] = None
    parameters: Annotated[
        RequestParameters | None, Meta(description="Options for the request.")
    ] = None
    outputs: Annotated[
        list[RequestedOutput] | None, Meta(description="Those to send; else all.")
    ] = None


def read_request(
    body: bytes, json_bytes: int | None, columns: Sequence[Column], limits: Limits
) -> tuple[InferenceRequest, Any]:
    """Return the request, and its inputs as a JSON table or a matrix of numbers."""
    split = len(body) if json_bytes is None else json_bytes
    numbers_only = json_bytes is None and {column.type for column in columns} == {"number"}
    if numbers_only and (found := _one_matrix(body, limits)):
        request, numbers = found
        first = request.inputs[0]
        if _is_matrix(request, columns) and len(numbers) == math.prod(first.shape):
            return request, _from_matrix(first, numbers, columns)
    request = _decoded(body[:split], limits)
    cells, rest = {}, memoryview(body)[split:]
    for tensor in request.inputs:
        if tensor.name in cells:
            raise _invalid(f"Two inputs are named {quoted([tensor.name])}.")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        cells[tensor.name] = _flat(tensor, None if size is None else rest[:size])
        rest = rest[size or 0 :]
    if len(rest):
        raise _invalid(f"The body ends with {len(rest):,} bytes that belong to no input.")
    if _is_matrix(request, columns):
        first = request.inputs[0]
        return request, _from_matrix(first, cells[first.name], columns)
    return request, {"columns": {t.name: _column(t, cells[t.name]) for t in request.inputs}}


def write_response(
    head: dict[str, str], request: InferenceRequest, results: Results
) -> tuple[bytes, list[bytes]]:
    """Return the JSON, and the binary outputs that follow it."""
    wanted = request.outputs or [RequestedOutput(name) for name in results.outputs]
    all_binary = request.parameters is not None and request.parameters.binary_data_output
    outputs, binaries = [], []
    for name, parameters in {output.name: output.parameters for output in wanted}.items():
        if name not in results.outputs:
            raise _invalid(
                f"There is no output {quoted([name])}, but {quoted([*results.outputs])}."
            )
        datatype, data = output_datatype(name, results.classes), results.plain(name)
        tensor = {"name": name, "datatype": datatype, "shape": results.outputs[name].shape}
        binary = parameters and parameters.binary_data
        # A class that could not be predicted is null, which only JSON can say.
        if (all_binary if binary is None else binary) and not (type(data) is list and None in data):
            binaries.append(_packed(data, datatype))
            outputs.append({**tensor, "parameters": {"binary_data_size": len(binaries[-1])}})
        else:
            outputs.append({**tensor, "data": data if type(data) is list else data.ravel()})
    parameters_ = {"model": results.model}
    if results.warnings:  # A parameter's value cannot be a list.
        parameters_["warnings"] = orjson.dumps(results.warnings).decode()
    response = {**head, "parameters": parameters_, "outputs": outputs}
    return orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY), binaries


def output_datatype(name: str, classes: Sequence[Label]) -> Datatype:
    return _LABEL_DATATYPES[type(classes[-1])] if name == "predictions" and classes else "FP64"


def _is_matrix(request: InferenceRequest, columns: Sequence[Column]) -> bool:
    first, *others = request.inputs
    return not others and (len(columns) == 1 or first.name not in [c.name for c in columns])


def _one_matrix(text: bytes, limits: Limits) -> tuple[InferenceRequest, NDArray[Any]] | None:
    """Read the commonest request, one flat list of numbers, with no Python object for each.

    That halves the time of a large request. Only the list goes to simdjson: the rest is judged
    by the decoder that judges every request.
    """
    if not (found := _DATA.search(text)) or len(text) > limits.json_bytes:
        return None
    start, end = found.end(), text.find(b"]", found.end()) + 1
    if text.find(b"[", start + 1, end) < 0:
        with suppress(InvalidInput, ValueError, TypeError, RuntimeError):
            request = _decoded(b'%s["%s"]%s' % (text[:start], _MARK.encode(), text[end:]), limits)
            if request.inputs[0].data == [_MARK]:
                data: Any = simdjson.Parser().parse(text[start:end])
                return request, np.frombuffer(data.as_buffer(of_type="d"))
    return None


def _decoded(text: bytes, limits: Limits) -> InferenceRequest:
    try:  # This way also takes the NaN that Python's clients write for a gap.
        return msgspec.convert(decode_json(text, limits), InferenceRequest)
    except msgspec.ValidationError as error:
        raise _invalid(f"The body is no inference request: {error!s:.300}. See /docs.") from None


def _flat(tensor: Input, binary: memoryview | None) -> list[Any] | NDArray[Any]:
    cells = (tensor.data or []) if binary is None else _unpacked(tensor, binary)
    if len(tensor.shape) == 2 and len(cells) and type(cells[0]) is list:
        if any(type(row) is not list or len(row) != tensor.shape[1] for row in cells):
            raise _invalid(f"Each row of {_named(tensor)} must have {tensor.shape[1]} values.")
        cells = list(chain.from_iterable(cells))
    if len(cells) != math.prod(tensor.shape):
        raise _invalid(f"The data of {_named(tensor)} has {len(cells):,} values.")
    return cells


def _from_matrix(tensor: Input, cells: list[Any] | NDArray[Any], columns: Sequence[Column]) -> Any:
    width = len(columns)
    if tensor.shape[-1:] != [width] and (width > 1 or len(tensor.shape) == 2):
        raise _invalid(
            f"The model reads {width} columns, {quoted([c.name for c in columns])}, but was given "
            f"{_named(tensor)}. Send shape [rows, {width}], or one input named for each column."
        )
    if isinstance(cells, np.ndarray):
        return cells.reshape(-1, width)
    return {"columns": {column.name: cells[j::width] for j, column in enumerate(columns)}}


def _column(tensor: Input, cells: list[Any] | NDArray[Any]) -> list[Any]:
    if tensor.shape[1:] not in ([], [1]):
        raise _invalid(f"One column has shape [rows] or [rows, 1], unlike {_named(tensor)}.")
    return cells if isinstance(cells, list) else cells.tolist()


def _unpacked(tensor: Input, binary: memoryview) -> list[Any] | NDArray[Any]:
    try:
        if tensor.datatype != "BYTES":
            numbers = np.frombuffer(binary, _dtype(tensor.datatype))
            return numbers.tolist() if tensor.datatype == "BOOL" else numbers
        texts, start = [], 0
        while start < len(binary):
            end = start + _LENGTH.size + _LENGTH.unpack_from(binary, start)[0]
            if end > len(binary):
                raise ValueError("a string runs past its end")
            texts.append(str(binary[start + _LENGTH.size : end], "utf-8"))
            start = end
    except (ValueError, struct.error) as error:
        raise _invalid(f"The binary data of {_named(tensor)} is malformed: {error}.") from None
    return texts


def _packed(data: list[Any] | NDArray[Any], datatype: Datatype) -> bytes:
    if datatype == "BYTES":
        return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, data))
    return np.asarray(data, _dtype(datatype)).tobytes()


def _dtype(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def _named(tensor: Input) -> str:
    return f"the input {quoted([tensor.name])}, of shape {tensor.shape}"


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_tensor", detail)
