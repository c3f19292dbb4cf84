# cuBLAS's headers include <nv/target>, which is a part of CCCL.
find_path(MOEGEN_CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${roots} PATH_SUFFIXES include)
find_path(MOEGEN_CCCL_INCLUDE_DIR nv/target HINTS ${roots} PATH_SUFFIXES include include/cccl)
find_library(MOEGEN_CUBLAS NAMES cublas libcublas.so.13 libcublas.so.12 NAMES_PER_DIR
             HINTS ${roots} PATH_SUFFIXES lib64 lib)
if(NOT MOEGEN_CUBLAS_INCLUDE_DIR OR NOT MOEGEN_CCCL_INCLUDE_DIR OR NOT MOEGEN_CUBLAS)
  message(STATUS "The AfMoE example will not be built, since it needs cuBLAS. Set CUDA_HOME to a toolkit that has it, "
                 "or install the wheels nvidia-cublas and nvidia-cuda-cccl in ${PROJECT_BINARY_DIR}/venv")
  return()
endif()

moegen_user_program(moegen-example-afmoe main.cpp moegen_cudart ${MOEGEN_CUBLAS} nlohmann_json::nlohmann_json
                    Threads::Threads)
target_sources(moegen-example-afmoe PRIVATE batch.cpp block.cpp model.cpp placement.cpp reference.cpp)
target_include_directories(moegen-example-afmoe SYSTEM PRIVATE ${MOEGEN_CUBLAS_INCLUDE_DIR} ${MOEGEN_CCCL_INCLUDE_DIR})
