/*
 * One ELF file, held in memory without a descriptor. Its content is untrusted: libelf checks the headers, and whatever
 * is malformed reads as absent. libelf has no locks, so one thread at a time may use a file.
 */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/vec.h"
#include "elf/elf_id.h"

struct reel_elf_segment {
	uint64_t offset, file_size;
	uint64_t address, memory_size;
	bool is_executable, is_writable;
};

struct reel_elf {
	Elf *handle; // Owned.
	GElf_Ehdr header;
	struct reel_build_id build_id;
	REEL_VEC(struct reel_elf_segment) segments; // The loadable ones.
	size_t section_names;
	bool swap;
	bool has_code; // It is what was loaded, and not a file of debug information alone.
};

/**
 * Both give NULL for what is no ELF file. The caller keeps `fd`. A file that `may_change` is copied unless it is very
 * large, since a mapping would show the new content, or fault where the file was cut short.
 */
struct reel_elf *reel_elf_open(int fd, bool may_change);
struct reel_elf *reel_elf_from_bytes(struct reel_bytes bytes);
void reel_elf_free(struct reel_elf *file);
REEL_DEFINE_AUTO(reel_elf)

/** The first section of that name or type that has content, or NULL. `header` may be NULL. */
Elf_Scn *reel_elf_section(const struct reel_elf *file, const char *name, GElf_Shdr *header);
Elf_Scn *reel_elf_section_of_type(const struct reel_elf *file, uint32_t type, GElf_Shdr *header);
/** "" if it has none. */
const char *reel_elf_section_name(const struct reel_elf *file, const GElf_Shdr *header);
/** As stored in the file. Empty if `section` is NULL or malformed. */
struct reel_bytes reel_elf_section_bytes(Elf_Scn *section);
struct reel_bytes reel_elf_bytes(const struct reel_elf *file);

bool reel_elf_has_code(const struct reel_elf *file);
bool reel_elf_has_symtab(const struct reel_elf *file);
bool reel_elf_has_dwarf(const struct reel_elf *file);

/** The file name in .gnu_debuglink, and that file's CRC-32; or NULL. */
const char *reel_elf_debug_link(const struct reel_elf *file, uint32_t *crc);
/** The MiniDebugInfo in .gnu_debugdata, or NULL. */
struct reel_elf *reel_elf_mini_debug_info(const struct reel_elf *file);
/** A copy of the vdso that the running kernel gave this process, or NULL. */
struct reel_elf *reel_elf_own_vdso(void);
