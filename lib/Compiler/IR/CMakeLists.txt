moegen_tablegen(MoeDialect.h.inc -gen-dialect-decls MoeDialect.td)
moegen_tablegen(MoeDialect.cpp.inc -gen-dialect-defs MoeDialect.td)
moegen_tablegen(MoeTypes.h.inc -gen-typedef-decls MoeDialect.td)
moegen_tablegen(MoeTypes.cpp.inc -gen-typedef-defs MoeDialect.td)
moegen_tablegen(MoeAttributes.h.inc -gen-attrdef-decls MoeDialect.td)
moegen_tablegen(MoeAttributes.cpp.inc -gen-attrdef-defs MoeDialect.td)
moegen_tablegen(MoeTraits.h.inc -gen-op-interface-decls MoeTraits.td)
moegen_tablegen(MoeTraits.cpp.inc -gen-op-interface-defs MoeTraits.td)
moegen_tablegen(MoeOps.h.inc -gen-op-decls MoeOps.td)
moegen_tablegen(MoeOps.cpp.inc -gen-op-defs MoeOps.td)
add_custom_target(
  moegen_dialect
  DEPENDS MoeDialect.h.inc MoeDialect.cpp.inc MoeTypes.h.inc MoeTypes.cpp.inc MoeAttributes.h.inc MoeAttributes.cpp.inc
          MoeTraits.h.inc MoeTraits.cpp.inc MoeOps.h.inc MoeOps.cpp.inc)
