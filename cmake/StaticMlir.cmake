# MLIR is linked statically: GPU hosts have no LLVM, and processes that hold Triton already have another.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "moe-gen needs MLIR 22, and found ${LLVM_PACKAGE_VERSION}: set MLIR_DIR")
endif()

# Debian's targets name libLLVM.so, where they need LLVMSupport alone.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
  if(needs)
    list(TRANSFORM needs REPLACE "^LLVM$" LLVMSupport)
    set_property(TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES ${needs})
  endif()
endforeach()
set_property(TARGET LLVMSupport PROPERTY INTERFACE_LINK_LIBRARIES LLVMDemangle ${CMAKE_DL_LIBS} m)

# For hashes, strings, floats and pages. Its headers are slow to compile, so only source files include them.
add_library(moegen_llvm INTERFACE)
target_include_directories(moegen_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(moegen_llvm INTERFACE LLVMSupport)

# moegen_tablegen(OUTPUT GENERATOR INPUT) writes OUTPUT in the current build folder.
function(moegen_tablegen output generator input)
  file(GLOB definitions ${CMAKE_CURRENT_SOURCE_DIR}/*.td)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${generator} -I${CMAKE_CURRENT_SOURCE_DIR} ${includes}
            ${CMAKE_CURRENT_SOURCE_DIR}/${input} -o ${output}
    DEPENDS ${definitions})
endfunction()
