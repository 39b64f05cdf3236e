/* Opens an ELF file's debug sections for libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

/** The caller ends it with dwarf_end, before freeing the file. NULL if there is none, or the file has changed. */
Dwarf *reel_elf_begin_dwarf(const struct reel_elf *file);
/** libdw reads and inflates every section that it knows, which takes longer than all else. This keeps one from it. */
void reel_elf_hide_section(const struct reel_elf *file, const char *name);
