file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(moegen_api OBJECT ${sources})
target_link_libraries(moegen_api PUBLIC moegen_tuning)
moegen_use_precompiled(moegen_api standard)
# A C function that c_api.h does not declare would be hidden without a word.
target_compile_options(moegen_api PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Werror=missing-prototypes>)

add_library(moegen SHARED)
add_library(moegen::moegen ALIAS moegen)
target_link_libraries(moegen PRIVATE moegen_api)
target_include_directories(moegen INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(moegen INTERFACE cxx_std_20)
# nodelete: the modules that it loads, and what they point to, last as long as the process.
target_link_options(moegen PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                   LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(moegen PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                        LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

file(READ ${PROJECT_SOURCE_DIR}/include/moegen/moegen.h umbrella)
file(GLOB kind_specs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/Kinds/*/Spec.h)
foreach(spec ${kind_specs})
  string(REGEX REPLACE ".*/([^/]+)/Spec.h" "moegen/\\1.h" header ${spec})
  string(REGEX REPLACE "([a-z])([A-Z])" "\\1_\\2" header ${header})
  string(TOLOWER ${header} header)
  if(NOT umbrella MATCHES "#include \"${header}\"")
    message(FATAL_ERROR "include/moegen/moegen.h must include ${header}")
  endif()
endforeach()
