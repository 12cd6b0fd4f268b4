# Install the C API: the library, its header, a CMake package and a pkg-config file. Both of those
# find their folders from their own place, so that an installation can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# plait.h needs a newer dlpack.h than distributions have. It goes in a folder of Plait's own, where
# it replaces nobody's.
set(dlpack_folder "${CMAKE_INSTALL_INCLUDEDIR}/plait/third_party")
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h" DESTINATION "${dlpack_folder}/dlpack")
install(TARGETS plait EXPORT plait
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" "${dlpack_folder}")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/plait")
install(EXPORT plait NAMESPACE plait:: FILE plait-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/plait-config-version.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH pc_to_includes
  "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/plait.pc.in plait.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/plait.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
