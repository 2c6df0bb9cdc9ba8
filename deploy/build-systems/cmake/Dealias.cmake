# dealias_compile(NAME INPUT in.pt2 OUTPUT out.pte [DELEGATE xnnpack] [KERNELS VARIABLE] [FLAGS ...])
# dealias_compile(NAME INPUT in.pt2 OUTPUT out.pt2 [TARGET opaque] [FLAGS ...])
#
# Adds the build target NAME. If $DEALIAS_URL names a daemon that is down, and a dealias binary was
# found (or given with -DDEALIAS=...), the binary compiles.
#
# KERNELS sets VARIABLE to the kernels that the .pte calls, as EXECUTORCH_SELECT_OPS_LIST takes them.
# ExecuTorch reads that while it is configured, so INPUT must exist by then, and a change of it
# configures the project again.

find_program(DEALIAS_CLIENT dealias-client REQUIRED)
find_program(DEALIAS dealias)

function(dealias_compile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "INPUT;OUTPUT;TARGET;DELEGATE;KERNELS" "FLAGS")
  if(NOT arg_INPUT OR NOT arg_OUTPUT OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: dealias_compile(NAME INPUT in OUTPUT out [TARGET t] [DELEGATE d] "
                        "[KERNELS variable] [FLAGS ...])")
  endif()
  cmake_path(ABSOLUTE_PATH arg_INPUT BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")

  set(command "${DEALIAS_CLIENT}" "${arg_INPUT}" -o "${arg_OUTPUT}" ${arg_FLAGS})
  if(arg_TARGET)
    list(APPEND command "--target=${arg_TARGET}")
  endif()
  if(arg_DELEGATE)
    list(APPEND command "--delegate=${arg_DELEGATE}")
  endif()
  if(DEALIAS)
    list(APPEND command "--fallback=${DEALIAS}")
  endif()

  if(arg_KERNELS)
    cmake_path(REPLACE_EXTENSION arg_OUTPUT LAST_ONLY .kernels OUTPUT_VARIABLE list_file)
    list(APPEND command "--kernels=${list_file}")
    execute_process(COMMAND ${command} COMMAND_ERROR_IS_FATAL ANY)
    file(STRINGS "${list_file}" kernels)
    set("${arg_KERNELS}" "${kernels}" PARENT_SCOPE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${arg_INPUT}")
  endif()

  add_custom_command(OUTPUT "${arg_OUTPUT}" COMMAND ${command} DEPENDS "${arg_INPUT}" VERBATIM)
  add_custom_target("${name}" ALL DEPENDS "${arg_OUTPUT}")
endfunction()
