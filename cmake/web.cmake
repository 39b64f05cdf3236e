# Embeds the viewer in reel_core. The scripts are joined in this order, so each comes after those it needs at load time.
set(web_scripts
  dom units data state cells activity profile search stack_view flame_tree flame table tables axis timeline heatmap
  histogram causes cases cause_lanes cause_view cause_card filters profile_bar thread_states case_detail thread_lanes
  cpu_lanes lanes header controls main)
list(TRANSFORM web_scripts REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/web/src/\\1.js")

add_custom_command(OUTPUT ${generated_dir}/viewer.inc
  COMMAND ${CMAKE_COMMAND} -D web=${PROJECT_SOURCE_DIR}/web -D "scripts=${web_scripts}"
    -D output=${generated_dir}/viewer.inc -P ${PROJECT_SOURCE_DIR}/cmake/embed-web.cmake
  DEPENDS ${web_scripts} web/page.html web/style.css cmake/embed-web.cmake
  COMMENT "Embedding the viewer"
  VERBATIM)
target_sources(reel_core PRIVATE ${generated_dir}/viewer.inc)
