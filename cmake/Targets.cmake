add_library(moegen_options INTERFACE)
target_compile_options(moegen_options INTERFACE -Wall -Wextra -Wno-missing-designated-field-initializers
                                                -ffunction-sections -fdata-sections)
target_link_options(moegen_options INTERFACE -fuse-ld=lld LINKER:--gc-sections)
target_include_directories(moegen_options INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(moegen_options INTERFACE MOEGEN_VERSION="${PROJECT_VERSION}")

# moegen_library(NAME DEPENDENCIES... [PRECOMPILED HEADER]) makes the static library moegen_NAME of the current folder's
# sources.
function(moegen_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" PRECOMPILED "")
  if(NOT given_PRECOMPILED)
    set(given_PRECOMPILED standard)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(moegen_${name} STATIC ${sources})
  target_link_libraries(moegen_${name} PUBLIC moegen_options ${given_UNPARSED_ARGUMENTS})
  moegen_use_precompiled(moegen_${name} ${given_PRECOMPILED})
endfunction()

# moegen_embed(TARGET FUNCTION [UNDER FOLDER] PATTERNS...) defines `EmbeddedFiles FUNCTION()`, which holds those files'
# text. With a folder, they are found at any depth under it, and named by their paths from there.
function(moegen_embed target function)
  cmake_parse_arguments(PARSE_ARGV 2 given "" UNDER "")
  if(given_UNDER)
    list(TRANSFORM given_UNPARSED_ARGUMENTS PREPEND ${given_UNDER}/)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${given_UNPARSED_ARGUMENTS})
  else()
    file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  endif()
  add_custom_command(
    OUTPUT ${function}.cpp
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} "-DFILES=${files}" -DUNDER=${given_UNDER}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${function}.cpp)
endfunction()
