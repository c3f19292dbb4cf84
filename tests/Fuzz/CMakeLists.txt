add_executable(moegen-corpus-tests CorpusTest.cpp Targets.cpp)
target_link_libraries(moegen-corpus-tests PRIVATE moegen_test_common)
moegen_use_precompiled(moegen-corpus-tests tests)
target_compile_definitions(moegen-corpus-tests PRIVATE MOEGEN_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
gtest_discover_tests(moegen-corpus-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS quick)

option(MOEGEN_FUZZ "Build moegen-fuzz, which runs the parsers under libFuzzer" OFF)
if(MOEGEN_FUZZ)
  # It has its own, instrumented copy of the parsers. The libraries give only what these leave undefined.
  set(lib ${PROJECT_SOURCE_DIR}/lib)
  file(GLOB parsers CONFIGURE_DEPENDS ${lib}/Check/*.cpp ${lib}/Distributions/Distribution*.cpp ${lib}/Kernel/*.cpp
       ${lib}/Kinds/*/*.cpp ${lib}/Models/*.cpp ${lib}/Tensor/*.cpp)
  list(FILTER parsers EXCLUDE REGEX "/(Build|Lift)\\.cpp$")
  add_executable(moegen-fuzz Main.cpp Targets.cpp ${parsers} ${lib}/Cuda/Arch.cpp
                             ${lib}/Support/Csv.cpp ${lib}/Support/Files.cpp ${lib}/Support/Json.cpp
                             ${lib}/Support/Text.cpp ${lib}/Cache/CubinCache.cpp ${lib}/Cache/Export.cpp
                             ${lib}/Cache/Manifest.cpp ${lib}/Cache/Records.cpp)
  target_include_directories(moegen-fuzz PRIVATE ..)
  target_link_libraries(moegen-fuzz PRIVATE moegen_tuning)
  set(instrumented -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(moegen-fuzz PRIVATE -O0 -D_GLIBCXX_ASSERTIONS ${instrumented})
  target_link_options(moegen-fuzz PRIVATE ${instrumented} LINKER:--as-needed)
endif()
