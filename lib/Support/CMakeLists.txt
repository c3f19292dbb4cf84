moegen_library(support nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(moegen_support PRIVATE moegen_llvm)
target_include_directories(moegen_support SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
