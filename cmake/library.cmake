# libperfreel, shared and static. Both show only the names of include/perfreel.h.
add_library(api_objects OBJECT ${api_sources})
target_include_directories(api_objects PRIVATE include)
target_link_libraries(api_objects PRIVATE reel_core)

set(version_script ${PROJECT_SOURCE_DIR}/packaging/perfreel.map)
add_library(perfreel_shared SHARED $<TARGET_OBJECTS:api_objects>)
target_link_libraries(perfreel_shared PRIVATE reel_core)
target_link_options(perfreel_shared PRIVATE
  LINKER:--version-script=${version_script} LINKER:--as-needed LINKER:--no-undefined)
set_target_properties(perfreel_shared PROPERTIES
  OUTPUT_NAME perfreel EXPORT_NAME perfreel VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})

# An archive has no version script, so all that it needs is linked into one object, whose other names are made local.
set(whole_object ${PROJECT_BINARY_DIR}/libperfreel.o)
add_custom_command(OUTPUT ${whole_object}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${whole_object}
    $<TARGET_OBJECTS:api_objects> $<TARGET_FILE:reel_core> ${iberty_library}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=perfreel_* ${whole_object}
  DEPENDS api_objects $<TARGET_OBJECTS:api_objects> reel_core COMMAND_EXPAND_LISTS VERBATIM)
add_library(perfreel_static STATIC ${whole_object})
set_target_properties(perfreel_static PROPERTIES OUTPUT_NAME perfreel EXPORT_NAME static LINKER_LANGUAGE C)
set(static_needs dw elf zstd z lzma xxhash seccomp Zydis pthread m dl)
target_link_libraries(perfreel_static INTERFACE ${static_needs})

foreach(library perfreel_shared perfreel_static)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endforeach()
