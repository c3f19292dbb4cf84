moegen_library(tensor moegen_spec)
