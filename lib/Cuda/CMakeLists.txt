moegen_library(cuda moegen_support)
