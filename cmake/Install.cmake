# `cmake --install`: the tool, the library and its headers, and the files through which other builds find them.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS moe-gen)
install(TARGETS moegen EXPORT moegen INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/moegen TYPE INCLUDE)

# The library needs no other package, so its exported target is the whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/moegen)
install(EXPORT moegen NAMESPACE moegen:: FILE moegenConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(moegenConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/moegenConfigVersion.cmake DESTINATION ${package_folder})

# Its paths are relative to itself, so that `--prefix` works and the folder can be moved.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/moegen.pc.in moegen.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/moegen.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
