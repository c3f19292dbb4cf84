moegen_library(cache moegen_kinds)
moegen_embed(moegen_cache embedded_records ${PROJECT_SOURCE_DIR}/tuning/*.json)
