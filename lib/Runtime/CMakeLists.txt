moegen_library(runtime moegen_cache)
