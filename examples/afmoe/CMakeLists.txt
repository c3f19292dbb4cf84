# cuBLAS's headers include <nv/target>, which is a part of CCCL.
find_path(MOEGEN_CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${roots} PATH_SUFFIXES include)
find_path(MOEGEN_CCCL_INCLUDE_DIR nv/target HINTS ${roots} PATH_SUFFIXES include include/cccl)
find_path(MOEGEN_NVRTC_INCLUDE_DIR nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
find_library(MOEGEN_CUBLAS NAMES cublas libcublas.so.13 libcublas.so.12 NAMES_PER_DIR
             HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(MOEGEN_NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR
             HINTS ${roots} PATH_SUFFIXES lib64 lib)
file(STRINGS ${MOEGEN_CUDART_INCLUDE_DIR}/cuda_runtime_api.h loads_cubins REGEX cudaLibraryLoadData LIMIT_COUNT 1)
if(NOT MOEGEN_CUBLAS_INCLUDE_DIR OR NOT MOEGEN_CCCL_INCLUDE_DIR OR NOT MOEGEN_NVRTC_INCLUDE_DIR OR NOT MOEGEN_CUBLAS
   OR NOT MOEGEN_NVRTC_LIBRARY OR NOT loads_cubins)
  message(STATUS "The AfMoE example will not be built, since it needs cuBLAS, NVRTC and the runtime of CUDA 12.8 or "
                 "later. Set CUDA_HOME to such a toolkit, or install the wheels nvidia-cublas, nvidia-cuda-cccl and "
                 "nvidia-cuda-nvrtc in ${PROJECT_BINARY_DIR}/venv")
  return()
endif()

moegen_user_program(moegen-example-afmoe main.cpp moegen_cudart ${MOEGEN_CUBLAS} ${MOEGEN_NVRTC_LIBRARY}
                    nlohmann_json::nlohmann_json Threads::Threads)
target_sources(moegen-example-afmoe PRIVATE batch.cpp block.cpp glue.cpp model.cpp placement.cpp reference.cpp)
target_include_directories(moegen-example-afmoe SYSTEM PRIVATE ${MOEGEN_CUBLAS_INCLUDE_DIR} ${MOEGEN_CCCL_INCLUDE_DIR}
                           ${MOEGEN_NVRTC_INCLUDE_DIR})
# NVRTC opens its builtins by name. An RPATH, unlike a RUNPATH, lets it find them outside the system's folders.
target_link_options(moegen-example-afmoe PRIVATE LINKER:--disable-new-dtags)
