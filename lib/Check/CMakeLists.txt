moegen_library(check moegen_kernel)
