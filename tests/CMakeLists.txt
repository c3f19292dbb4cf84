find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS Common/*.cpp)
add_library(moegen_test_common STATIC ${sources})
target_include_directories(moegen_test_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(moegen_test_common PUBLIC moegen_tuning GTest::gtest)
# Optimising the tests would take longer than running them.
target_compile_options(moegen_test_common PUBLIC -O0)

# moegen_tests(TARGET FOLDERS folder... LIBRARIES library...) makes a GoogleTest program of those folders' sources.
function(moegen_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM given_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${given_FOLDERS})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE moegen_test_common ${given_LIBRARIES})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

# It holds the API's own objects, so that it can be copied alone to a machine with a GPU.
moegen_tests(moegen-gpu-tests FOLDERS Gpu LIBRARIES moegen_api)
