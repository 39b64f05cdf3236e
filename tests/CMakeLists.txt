# Programs to record, and tools. They are never built with sanitizers, which would change their stacks and timing.
set(CMAKE_C_VISIBILITY_PRESET default)
set(workload_dir ${PROJECT_BINARY_DIR}/workloads)
file(GLOB workloads CONFIGURE_DEPENDS workloads/*.c)
foreach(source ${workloads})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^lib")
    add_library(workload_${name} MODULE ${source})
  else()
    add_executable(workload_${name} ${source})
  endif()
  set_target_properties(workload_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY ${workload_dir} LIBRARY_OUTPUT_DIRECTORY ${workload_dir})
  target_compile_options(workload_${name} PRIVATE -O1 -g -fno-omit-frame-pointer -fno-optimize-sibling-calls)
  target_link_options(workload_${name} PRIVATE -Wl,--build-id)
  target_link_libraries(workload_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
add_executable(mkrec tools/mkrec.c)
set_target_properties(mkrec PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(mkrec PRIVATE -O2)

pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(WARNING "cmocka is missing, so no tests are built. scripts/test installs what they need.")
  return()
endif()

# A test whose source has the words "Threaded test" also runs under ThreadSanitizer.
function(reel_describe_test name source)
  file(STRINGS ${source} threaded REGEX "Threaded test")
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
  if(threaded)
    set_tests_properties(${name} PROPERTIES LABELS threaded)
  endif()
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC reel_core PkgConfig::cmocka)

add_executable(simrec tools/simrec.c)
set_target_properties(simrec PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(simrec PRIVATE test_support)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME unit/${name} COMMAND ${name})
  reel_describe_test(unit/${name} ${source})
endforeach()

# Debian's pytest belongs to the system's Python, which need not be the first on PATH.
find_program(PERFREEL_PYTEST NAMES pytest-3 pytest)
file(GLOB e2e_tests CONFIGURE_DEPENDS e2e/test_*.py)
foreach(source ${e2e_tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME e2e/${name} COMMAND ${PERFREEL_PYTEST} ${source} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  reel_describe_test(e2e/${name} ${source})
  set_tests_properties(e2e/${name} PROPERTIES
    ENVIRONMENT "PERFREEL_BUILD=${PROJECT_BINARY_DIR};PERFREEL_SANITIZE=${PERFREEL_SANITIZE};PYTHONDONTWRITEBYTECODE=1")
endforeach()

# scripts/demo compiles the demo itself. This gives the linter its compile command.
file(GLOB demo_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/demo/*.c)
add_executable(demo_server EXCLUDE_FROM_ALL tools/mkrec.c ${demo_sources})
