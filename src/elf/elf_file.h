/*
 * One ELF file. Each section is read into memory when it is first asked for. The file is never mapped, as a mapping
 * faults when the file is cut short and shows the new bytes when it is written over. Its content is untrusted: libelf
 * checks the headers, and whatever is malformed reads as absent. libelf has no locks: one thread at a time.
 */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/vec.h"
#include "elf/elf_id.h"

struct reel_elf_segment {
	uint64_t offset, file_size;
	uint64_t address, memory_size;
	bool is_executable, is_writable;
};

struct reel_elf {
	Elf *handle;		  // Owned.
	int fd;			  // Owned; -1 if descriptors were short, so that the whole file has been read.
	struct stat status;	  // When it was opened.
	REEL_VEC(void *) buffers; // Owned; the content of sections that we decompressed.
	GElf_Ehdr header;
	struct reel_build_id build_id;
	REEL_VEC(struct reel_elf_segment) segments; // The loadable ones.
	size_t section_names;
	bool swap;
	bool has_code; // It is what was loaded, and not a file of debug information alone.
};

/** Both give NULL for what is no ELF file. The caller keeps `fd`. */
struct reel_elf *reel_elf_open(int fd);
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
/** Reads the whole file into memory, anew for each call. Empty if it has changed. */
struct reel_bytes reel_elf_bytes(const struct reel_elf *file);
/** False unless all of the bytes are in the file. */
bool reel_elf_read(const struct reel_elf *file, uint64_t offset, void *data, size_t size);
/** False once the file has been written to. Ask after reading: what was read may then be of another build. */
bool reel_elf_is_unchanged(const struct reel_elf *file);

bool reel_elf_has_code(const struct reel_elf *file);
bool reel_elf_has_symtab(const struct reel_elf *file);
bool reel_elf_has_dwarf(const struct reel_elf *file);

/** The file name in .gnu_debuglink, and that file's CRC-32; or NULL. */
const char *reel_elf_debug_link(const struct reel_elf *file, uint32_t *crc);
/** The MiniDebugInfo in .gnu_debugdata, or NULL. */
struct reel_elf *reel_elf_mini_debug_info(const struct reel_elf *file);
/** A copy of the vdso that the running kernel gave this process, or NULL. */
struct reel_elf *reel_elf_own_vdso(void);
