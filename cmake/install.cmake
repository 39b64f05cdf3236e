# cmake --install, in three components that cpack -G DEB makes into three packages.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS perfreel COMPONENT command)
install(FILES packaging/completion/perfreel.bash RENAME perfreel
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT command)
install(FILES packaging/completion/_perfreel
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions COMPONENT command)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT command)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT command)
install(DIRECTORY packaging/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT command
  FILES_MATCHING PATTERN *.conf PATTERN man EXCLUDE PATTERN completion EXCLUDE)

# The unit names the program by its full path, and the prefix is known only when installing.
install(CODE "
  file(READ \"${PROJECT_SOURCE_DIR}/packaging/perfreel.service\" unit)
  string(REPLACE /usr/bin/perfreel \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/perfreel\" unit \"\${unit}\")
  file(WRITE \"${generated_dir}/perfreel.service\" \"\${unit}\")" COMPONENT command)
install(FILES ${generated_dir}/perfreel.service DESTINATION lib/systemd/system COMPONENT command)

install(TARGETS perfreel_shared perfreel_static EXPORT perfreel
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
install(FILES include/perfreel.h DESTINATION include COMPONENT development)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libperfreel-dev COMPONENT development)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/perfreel)
install(EXPORT perfreel FILE perfreel-config.cmake NAMESPACE perfreel:: DESTINATION ${package_dir} COMPONENT development)
write_basic_package_version_file(${generated_dir}/perfreel-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated_dir}/perfreel-config-version.cmake DESTINATION ${package_dir} COMPONENT development)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
list(TRANSFORM static_needs PREPEND -l OUTPUT_VARIABLE static_flags)
list(JOIN static_flags " " static_flags)
configure_file(packaging/perfreel.pc.in ${generated_dir}/perfreel.pc @ONLY)
install(FILES ${generated_dir}/perfreel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

# A command's page is made from its help, so that the two cannot differ.
find_program(SCDOC scdoc)
if(SCDOC AND NOT CMAKE_CROSSCOMPILING AND NOT PERFREEL_SANITIZE)
  set(man_dir ${PROJECT_BINARY_DIR}/man)
  file(GLOB man_sources CONFIGURE_DEPENDS packaging/man/*)
  add_custom_command(OUTPUT ${man_dir}/man1/perfreel.1
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/man/make-pages $<TARGET_FILE:perfreel> ${man_dir}
    DEPENDS perfreel ${man_sources} VERBATIM)
  add_custom_target(manual ALL DEPENDS ${man_dir}/man1/perfreel.1)
  install(DIRECTORY ${man_dir}/man1 DESTINATION ${CMAKE_INSTALL_MANDIR} COMPONENT command)
  install(DIRECTORY ${man_dir}/man3 DESTINATION ${CMAKE_INSTALL_MANDIR} COMPONENT development)
else()
  message(STATUS "No manual pages: they need scdoc, and a plain build for this machine")
  if(NOT CMAKE_CROSSCOMPILING AND NOT PERFREEL_SANITIZE)
    # cpack runs this script before it packs anything.
    set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/no_manual.cmake)
    file(WRITE ${CPACK_PROJECT_CONFIG_FILE}
      "message(FATAL_ERROR \"The packages would have no manual pages: install scdoc, and run cmake again\")\n")
  endif()
  install(CODE "message(WARNING \"No manual pages are installed: they need scdoc, and a plain build for this machine\")"
    COMPONENT command)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The perfreel authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "flight recorder for Linux perf events, and a fast reader of perf.data")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_COMMAND_PACKAGE_NAME perfreel)
set(CPACK_DEBIAN_COMMAND_DESCRIPTION "The perfreel command, its manual and its systemd unit.")
set(CPACK_DEBIAN_COMMAND_PACKAGE_SUGGESTS "linux-perf, libdebuginfod1")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libperfreel0)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The shared library.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libperfreel-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The header, the static library, and files for pkg-config and CMake.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libperfreel0 (= ${PROJECT_VERSION}), libc6-dev, libdw-dev, libelf-dev, \
libzstd-dev, zlib1g-dev, liblzma-dev, libxxhash-dev, libseccomp-dev, libzydis-dev")
foreach(component command library development)
  string(TOUPPER ${component} name)
  install(FILES LICENSE RENAME copyright COMPONENT ${component}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${CPACK_DEBIAN_${name}_PACKAGE_NAME})
endforeach()
include(CPack)
