"""dealias.h in ctypes, which releases the GIL during each call."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any


class Failure(ctypes.Structure):
    _fields_ = (
        ("cause", c_int),
        ("code", c_char_p),
        ("title", c_char_p),
        ("detail", c_char_p),
        ("node", c_char_p),
        ("source", c_char_p),
        ("pointer", c_char_p),
        ("offset", c_int64),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_uint32),
        ("sizes", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("storage_offset", c_int64),
        ("storage", c_void_p),
        ("storage_size", c_size_t),
    )


ProgressCallback = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_uint64)

# `enum dealias_cause`: the status with which a daemon reports each, and the one that has none.
STATUS_OF_CAUSE = {0: 400, 1: 422, 2: 413, 3: 503, 4: 500}
CAUSE_IO = 5

# The result's type, then the parameters'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "compiler_create": (c_void_p,),
    "job_create": (c_void_p, c_void_p, c_size_t),
    "job_destroy": (None, c_void_p),
    "error": (POINTER(Failure), c_void_p),
    "set_option": (c_bool, c_void_p, c_char_p, c_char_p),
    "add_op_schema": (c_bool, c_void_p, c_char_p),
    "cancel": (None, c_void_p),
    "set_progress": (None, c_void_p, ProgressCallback, c_void_p),
    "set_input": (None, c_void_p, c_char_p, c_size_t),
    "set_input_file": (None, c_void_p, c_int),
    "add_program": (c_bool, c_void_p, c_char_p, c_char_p, c_size_t),
    "add_weight": (c_bool, c_void_p, c_char_p, POINTER(Tensor)),
    "compile": (c_bool, c_void_p),
    "result_size": (c_uint64, c_void_p),
    "read": (c_size_t, c_void_p, c_char_p, c_size_t),
    "write_file": (c_bool, c_void_p, c_int),
    "write_external_file": (c_bool, c_void_p, c_int),
    "diagnostics": (c_char_p, c_void_p),
}


def load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, f"dealias_{name}")
        function.restype, function.argtypes = result, parameters
    return library
