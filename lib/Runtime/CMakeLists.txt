moegen_library(runtime moegen_compiler moegen_cuda)
moegen_embed(moegen_runtime embedded_records ${PROJECT_SOURCE_DIR}/tuning/*.json)
