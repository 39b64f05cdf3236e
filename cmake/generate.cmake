# Generated headers, under generated_dir.
set(generated_dir ${PROJECT_BINARY_DIR}/generated)

# Each src/cli/cmd_NAME.c defines reel_command_NAME.
file(GLOB command_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src/cli src/cli/cmd_*.c)
list(TRANSFORM command_files REPLACE "^cmd_(.*)\\.c$" "REEL_COMMAND(\\1)\n")
string(JOIN "" command_list ${command_files})
file(CONFIGURE OUTPUT ${generated_dir}/commands.inc CONTENT "${command_list}")
