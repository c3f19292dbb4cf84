moegen_library(support nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(moegen_support PRIVATE ${XXHASH_INCLUDE_DIR})
