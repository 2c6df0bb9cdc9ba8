# dealias_compile(NAME INPUT in.pt2 OUTPUT out.pt2 [TARGET opaque] [FLAGS ...])
#
# Adds the build target NAME, which compiles INPUT through the daemon at $DEALIAS_URL. If that is
# down and a dealias binary was found (or given with -DDEALIAS=...), the binary compiles.

find_program(DEALIAS_CLIENT dealias-client REQUIRED)
find_program(DEALIAS dealias)

function(dealias_compile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "INPUT;OUTPUT;TARGET" "FLAGS")
  if(NOT arg_INPUT OR NOT arg_OUTPUT OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: dealias_compile(NAME INPUT in OUTPUT out [TARGET t] [FLAGS ...])")
  endif()
  cmake_path(ABSOLUTE_PATH arg_INPUT BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  if(arg_TARGET)
    list(APPEND arg_FLAGS "--target=${arg_TARGET}")
  endif()
  if(DEALIAS)
    list(APPEND arg_FLAGS "--fallback=${DEALIAS}")
  endif()
  add_custom_command(
    OUTPUT "${arg_OUTPUT}"
    COMMAND "${DEALIAS_CLIENT}" "${arg_INPUT}" -o "${arg_OUTPUT}" ${arg_FLAGS}
    DEPENDS "${arg_INPUT}"
    VERBATIM)
  add_custom_target("${name}" ALL DEPENDS "${arg_OUTPUT}")
endfunction()
