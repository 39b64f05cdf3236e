# Sets reel_libraries. scripts/packages names the Debian packages.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET
  libelf libdw libzstd zlib liblzma libxxhash sqlite3 libseccomp)
find_library(iberty_library iberty REQUIRED)
find_library(zydis_library Zydis REQUIRED)

set(reel_libraries PkgConfig::libraries ${iberty_library} ${zydis_library} Threads::Threads m ${CMAKE_DL_LIBS})
