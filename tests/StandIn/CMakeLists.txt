# The driver has the real one's name. A program that links to it has it loaded before libmoegen asks for that name.
add_library(stand_in_driver SHARED Libraries/Driver.cpp)
add_library(stand_in_nvrtc SHARED Libraries/Nvrtc.cpp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(stand_in_driver stand_in_nvrtc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
target_link_libraries(stand_in_driver PRIVATE moegen_options)
target_link_libraries(stand_in_nvrtc PRIVATE moegen_options)

# The same NVRTC under the real one's name, in a folder that only the tests of the search lead to.
add_library(stand_in_toolkit SHARED Libraries/Nvrtc.cpp)
set_target_properties(stand_in_toolkit PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in/toolkit/lib)
target_link_libraries(stand_in_toolkit PRIVATE moegen_options)

add_library(stand_ins INTERFACE)
target_link_libraries(stand_ins INTERFACE stand_in_driver stand_in_nvrtc)
target_compile_definitions(stand_ins INTERFACE MOEGEN_STAND_IN_NVRTC="$<TARGET_FILE:stand_in_nvrtc>")
# Unlike a RUNPATH, an RPATH goes before an LD_LIBRARY_PATH that leads to a real driver.
target_link_options(stand_ins INTERFACE LINKER:--disable-new-dtags)

moegen_tests(moegen-stand-in-tests FOLDERS ${CMAKE_CURRENT_SOURCE_DIR} LIBRARIES moegen_api stand_ins)
foreach(call open write fsync close rename)
  target_link_options(moegen-stand-in-tests PRIVATE LINKER:--wrap=${call})
endforeach()

# The sources that hold what threads share are built again with ThreadSanitizer, and take the libraries' place.
set(shared Cache/CubinCache Cache/Records Cuda/Context Cuda/Driver Cuda/Nvrtc Cuda/NvrtcLibrary
           Kernel/Signature Kinds/Router/Spec Runtime/CheckArguments Runtime/Gpu Runtime/Plan Support/Environment
           Support/Parallel)
list(TRANSFORM shared REPLACE .+ ${PROJECT_SOURCE_DIR}/lib/\\0.cpp)
moegen_tests(moegen-thread-tests FOLDERS Threads LIBRARIES moegen_api stand_ins)
target_sources(moegen-thread-tests PRIVATE ${shared})
target_compile_options(moegen-thread-tests PRIVATE -fsanitize=thread)
target_link_options(moegen-thread-tests PRIVATE -fsanitize=thread)
set_target_properties(moegen-thread-tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
