# moegen_user_program(TARGET SOURCE LIBRARIES...) makes a program that sees only libmoegen's public interface.
function(moegen_user_program target source)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE moegen::moegen ${ARGN})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wno-missing-designated-field-initializers)
  # So that bin/ and lib/ can be copied together to a machine with a GPU.
  set_target_properties(${target} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
endfunction()

moegen_user_program(moegen-bench-prepare ${PROJECT_SOURCE_DIR}/bench/prepare.cpp ${CMAKE_DL_LIBS})

# The CUDA runtime of a toolkit, or else of NVIDIA's wheels, which have no unversioned libcudart.so. CUDA 12's
# wheels keep its headers in two folders.
file(GLOB wheels ${PROJECT_BINARY_DIR}/venv/lib/python3*/site-packages/nvidia/cu*)
set(roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda ${wheels})
find_path(MOEGEN_CUDART_INCLUDE_DIR cuda_runtime_api.h HINTS ${roots} PATH_SUFFIXES include)
find_path(MOEGEN_CUDA_CRT_INCLUDE_DIR crt/host_defines.h HINTS ${roots} PATH_SUFFIXES include)
find_library(MOEGEN_CUDART NAMES cudart libcudart.so.13 libcudart.so.12 NAMES_PER_DIR
             HINTS ${roots} PATH_SUFFIXES lib64 lib)
if(NOT MOEGEN_CUDART_INCLUDE_DIR OR NOT MOEGEN_CUDA_CRT_INCLUDE_DIR OR NOT MOEGEN_CUDART)
  message(WARNING "The examples will not be built, since the CUDA runtime was not found. Set CUDA_HOME to a toolkit, "
                  "or install the wheels nvidia-cuda-runtime and nvidia-cuda-crt in ${PROJECT_BINARY_DIR}/venv")
  return()
endif()
add_library(moegen_cudart INTERFACE)
target_include_directories(moegen_cudart SYSTEM INTERFACE ${MOEGEN_CUDART_INCLUDE_DIR} ${MOEGEN_CUDA_CRT_INCLUDE_DIR})
target_link_libraries(moegen_cudart INTERFACE ${MOEGEN_CUDART})

moegen_user_program(moegen-example-cpp route.cpp moegen_cudart)
moegen_user_program(moegen-example-c route.c moegen_cudart m)
moegen_user_program(moegen-example-distributions distributions.cpp moegen_cudart)

add_subdirectory(afmoe)
