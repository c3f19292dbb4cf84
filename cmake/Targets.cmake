add_library(moegen_options INTERFACE)
target_compile_options(moegen_options INTERFACE -Wall -Wextra -Wno-missing-designated-field-initializers
                                                -ffunction-sections -fdata-sections)
target_link_options(moegen_options INTERFACE -fuse-ld=lld LINKER:--gc-sections)
target_include_directories(moegen_options INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(moegen_options INTERFACE MOEGEN_VERSION="${PROJECT_VERSION}")

# moegen_library(NAME DEPENDENCIES...) makes the static library moegen_NAME of the current folder's sources.
function(moegen_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(moegen_${name} STATIC ${sources})
  target_link_libraries(moegen_${name} PUBLIC moegen_options ${ARGN})
endfunction()

# moegen_embed(TARGET FUNCTION PATTERNS...) defines `EmbeddedFiles FUNCTION()`, which holds those files' text.
function(moegen_embed target function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  add_custom_command(
    OUTPUT ${function}.cpp
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} "-DFILES=${files}" -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${function}.cpp)
endfunction()
