file(GLOB sources CONFIGURE_DEPENDS moe-gen/*.cpp)
add_executable(moe-gen ${sources})
target_link_libraries(moe-gen PRIVATE moegen_tuning moegen_emulator CLI11::CLI11)
# Parsing flags is not worth the minutes that optimising CLI11 takes.
target_compile_options(moe-gen PRIVATE -O0)
moegen_precompile(tool HEADERS CLI/App.hpp PACKAGES CLI11::CLI11 OPTIONS -O0)
moegen_use_precompiled(moe-gen tool)

if(MOEGEN_BUILD_TESTS)
  add_executable(moe-opt moe-opt/main.cpp)
  target_link_libraries(moe-opt PRIVATE moegen_compiler moegen_mlir MLIROptLib LLVMRemarks)
  moegen_use_precompiled(moe-opt mlir)
endif()
