add_executable(moegen-bench-prepare ${PROJECT_SOURCE_DIR}/bench/prepare.cpp)
target_link_libraries(moegen-bench-prepare PRIVATE moegen::moegen ${CMAKE_DL_LIBS})
target_compile_options(moegen-bench-prepare PRIVATE -Wall -Wextra)
# So that bin/ and lib/ can be copied together to a machine with a GPU.
set_target_properties(moegen-bench-prepare PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
