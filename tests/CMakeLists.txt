find_package(GTest REQUIRED)
include(GoogleTest)
moegen_precompile(tests HEADERS gtest/gtest.h PACKAGES GTest::gtest OPTIONS -O0)

file(GLOB sources CONFIGURE_DEPENDS Common/*.cpp)
add_library(moegen_test_common STATIC ${sources})
target_include_directories(moegen_test_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(moegen_test_common PUBLIC moegen_tuning GTest::gtest)
moegen_use_precompiled(moegen_test_common tests)
# Optimising the tests would take longer than running them.
target_compile_options(moegen_test_common PUBLIC -O0)

# Each kind's cases register themselves. Nothing refers to them, so from a static library they would be left out.
file(GLOB sources CONFIGURE_DEPENDS Kinds/*.cpp)
add_library(moegen_test_kinds OBJECT ${sources})
target_link_libraries(moegen_test_kinds PUBLIC moegen_test_common)

# moegen_tests(TARGET FOLDERS folder... LIBRARIES library...) makes a GoogleTest program of those folders' sources.
function(moegen_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM given_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${given_FOLDERS})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE moegen_test_common ${given_LIBRARIES})
  moegen_use_precompiled(${target} tests)
  # The label is the middle of the program's name, but for the two that make up the quick tier.
  string(REGEX REPLACE "^moegen-(.*)-tests$" "\\1" label ${target})
  string(REGEX REPLACE "^(unit|stand-in)$" quick label ${label})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES LABELS ${label})
endfunction()

# It holds the API's own objects, so that it can be copied alone to a machine with a GPU.
moegen_tests(moegen-gpu-tests FOLDERS Gpu LIBRARIES moegen_api moegen_test_kinds)

moegen_tests(moegen-unit-tests FOLDERS Api Cache Compiler Distributions Kernel Models Reference Runtime Support Tensor Tuning
             LIBRARIES moegen_api moegen_emulator moegen_test_kinds)
set_source_files_properties(Tuning/StoredFormatsTest.cpp PROPERTIES COMPILE_DEFINITIONS
                                                                    MOEGEN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The kernels are compiled with the same sanitizers, whose runtime they find in this program.
moegen_tests(moegen-emulator-tests FOLDERS Emulator LIBRARIES moegen_api moegen_emulator moegen_test_kinds)
set(sanitizers -fsanitize=address,undefined)
target_link_options(moegen-emulator-tests PRIVATE ${sanitizers})
target_compile_definitions(moegen-emulator-tests PRIVATE MOEGEN_TEST_CXX="${CMAKE_CXX_COMPILER}"
                                                         MOEGEN_TEST_SANITIZERS="${sanitizers}"
                                                         MOEGEN_TEST_CACHE="${PROJECT_BINARY_DIR}/test-cache")

add_subdirectory(Fuzz)
add_subdirectory(StandIn)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
file(GLOB scripts CONFIGURE_DEPENDS Tool/test_*.py)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  add_test(NAME Tool.${name} COMMAND Python3::Interpreter -B -m unittest -v ${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/Tool)
  # unittest's last line when tests were skipped and none failed.
  set_tests_properties(Tool.${name} PROPERTIES ENVIRONMENT "MOEGEN_BUILD_DIR=${PROJECT_BINARY_DIR};NM=${CMAKE_NM}"
                                               SKIP_REGULAR_EXPRESSION "\nOK \\(skipped=" LABELS tool)
endforeach()

find_program(MOEGEN_LIT NAMES lit-22 lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_test(NAME Dialect COMMAND ${MOEGEN_LIT} -v ${CMAKE_CURRENT_SOURCE_DIR}/Dialect -Dbuild=${PROJECT_BINARY_DIR}
                              -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR})
set_tests_properties(Dialect PROPERTIES LABELS quick)
