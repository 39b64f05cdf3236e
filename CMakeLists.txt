cmake_minimum_required(VERSION 3.18)
project(perfreel VERSION 0.1.0 LANGUAGES C DESCRIPTION "A flight recorder for Linux perf events")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(PERFREEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(PERFREEL_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla $<$<BOOL:${PERFREEL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

include(CTest)
include(cmake/dependencies.cmake)
include(cmake/generate.cmake)

# Everything below the command line. The command and the tests link it.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.c)
list(REMOVE_ITEM core_sources ${cli_sources} ${api_sources})
add_library(reel_core STATIC ${core_sources})
target_include_directories(reel_core PUBLIC src ${generated_dir})
target_compile_definitions(reel_core PUBLIC REEL_VERSION="${PROJECT_VERSION}")
target_compile_options(reel_core PUBLIC -fstack-protector-strong)
target_link_libraries(reel_core PUBLIC ${reel_libraries})
if(PERFREEL_SANITIZE)
  target_compile_options(reel_core PUBLIC
    -fsanitize=${PERFREEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  target_link_options(reel_core PUBLIC -fsanitize=${PERFREEL_SANITIZE})
endif()

include(cmake/web.cmake)

list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(reel_cli STATIC ${cli_sources})
target_link_libraries(reel_cli PUBLIC reel_core)

add_executable(perfreel src/cli/main.c)
target_link_libraries(perfreel PRIVATE reel_cli)
if(PERFREEL_SANITIZE MATCHES "^address") # The tests start it thousands of times, and it has 280,000 relocations.
  target_link_options(perfreel PRIVATE -no-pie)
endif()

include(cmake/library.cmake)
include(cmake/install.cmake)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
