# What keeps builds short: precompiled headers, and ccache if it is installed.

find_program(MOEGEN_CCACHE ccache)
if(MOEGEN_CCACHE AND "${CMAKE_CXX_COMPILER_LAUNCHER}" MATCHES "(^|ccache)$")
  # ccache takes precompiled headers only with this sloppiness. The base folder lets checkouts share their results.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  ${MOEGEN_CCACHE})
endif()

get_target_property(folders nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
find_file(MOEGEN_JSON_HEADER nlohmann/json.hpp HINTS ${folders} REQUIRED)

# Builds every precompiled header, as clang-tidy needs them.
add_custom_target(moegen_precompiled)

# moegen_precompile(NAME [HEADERS header...] [PACKAGES imported-target...] [FOLDERS folder...] [OPTIONS option...])
# precompiles the standard library, nlohmann and those headers. The project's own stay out, or an edit of one would
# rebuild everything.
#
# target_precompile_headers() would put the build folder's path in the result, and then no two checkouts could share an
# object through ccache. This reads only installed files, and gives the same bytes in all of them.
function(moegen_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "HEADERS;PACKAGES;FOLDERS;OPTIONS")
  string(TOUPPER ${CMAKE_BUILD_TYPE} type)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  list(APPEND flags -std=c++${CMAKE_CXX_STANDARD} -fPIC -fvisibility=hidden -fvisibility-inlines-hidden ${given_OPTIONS})

  foreach(package IN ITEMS nlohmann_json::nlohmann_json ${given_PACKAGES})
    list(APPEND flags $<TARGET_PROPERTY:${package},INTERFACE_COMPILE_OPTIONS>)
    get_target_property(folders ${package} INTERFACE_INCLUDE_DIRECTORIES)
    list(APPEND given_FOLDERS ${folders})
  endforeach()
  list(REMOVE_ITEM given_FOLDERS folders-NOTFOUND ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM given_FOLDERS PREPEND -isystem)

  set(headers algorithm array atomic bit charconv chrono cmath cstdint cstdio cstring filesystem functional map memory
              mutex numeric optional random set span sstream string string_view thread variant vector
              nlohmann/json.hpp ${given_HEADERS})
  list(TRANSFORM headers PREPEND --include=)

  set(output ${PROJECT_BINARY_DIR}/${name}.pch)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_CXX_COMPILER} "${flags}" ${given_FOLDERS} ${headers} -fpch-instantiate-templates
            -Xclang -fno-pch-timestamp -MD -MF ${output}.d -o ${output} -x c++-header ${MOEGEN_JSON_HEADER}
    DEPENDS ${CMAKE_CXX_COMPILER}
    DEPFILE ${output}.d
    COMMENT "Precompiling ${name}.pch"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(moegen_precompiled_${name} DEPENDS ${output})
  add_dependencies(moegen_precompiled moegen_precompiled_${name})
endfunction()

# moegen_use_precompiled(TARGET NAME). Both must be optimised alike. A target that is built with a sanitizer must set
# DISABLE_PRECOMPILE_HEADERS.
function(moegen_use_precompiled target name)
  add_dependencies(${target} moegen_precompiled_${name})
  set(wanted $<NOT:$<BOOL:$<TARGET_PROPERTY:DISABLE_PRECOMPILE_HEADERS>>>)
  # A program would get -fPIE, which clang does not mix with the header's -fPIC.
  target_compile_options(${target} PRIVATE -fPIC "$<${wanted}:SHELL:-include-pch '${PROJECT_BINARY_DIR}/${name}.pch'>")
endfunction()

moegen_precompile(standard)
