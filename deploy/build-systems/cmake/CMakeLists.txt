# Put a model.pt2 from torch.export.save beside this file, and run
#   cmake -B build && cmake --build build

cmake_minimum_required(VERSION 3.20)
project(example LANGUAGES NONE)

include(Dealias.cmake)

# An add_subdirectory(executorch) after this builds just the kernels that the model calls.
dealias_compile(model INPUT model.pt2 OUTPUT model.pte KERNELS EXECUTORCH_SELECT_OPS_LIST)
message(STATUS "Kernels: ${EXECUTORCH_SELECT_OPS_LIST}")

dealias_compile(graph INPUT model.pt2 OUTPUT model.opaque.pt2 TARGET opaque)
