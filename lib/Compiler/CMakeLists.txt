moegen_tablegen(MoeDialect.h.inc -gen-dialect-decls MoeDialect.td)
moegen_tablegen(MoeDialect.cpp.inc -gen-dialect-defs MoeDialect.td)
moegen_tablegen(MoeTypes.h.inc -gen-typedef-decls MoeDialect.td)
moegen_tablegen(MoeTypes.cpp.inc -gen-typedef-defs MoeDialect.td)
moegen_tablegen(MoeOps.h.inc -gen-op-decls MoeOps.td)
moegen_tablegen(MoeOps.cpp.inc -gen-op-defs MoeOps.td)

# Only the compiler and moe-opt see MLIR's headers.
add_library(moegen_mlir INTERFACE)
target_include_directories(moegen_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(moegen_mlir INTERFACE MLIRArithDialect MLIRMathDialect MLIREmitCDialect MLIRTargetCpp
                                            MLIRParser MLIRTransformUtils MLIRPass)

moegen_library(compiler moegen_spec)
target_link_libraries(moegen_compiler PRIVATE moegen_mlir)
target_sources(moegen_compiler PRIVATE MoeDialect.h.inc MoeDialect.cpp.inc MoeTypes.h.inc MoeTypes.cpp.inc
                                       MoeOps.h.inc MoeOps.cpp.inc)
moegen_embed(moegen_compiler embedded_templates ${PROJECT_SOURCE_DIR}/templates/*.cuh)
