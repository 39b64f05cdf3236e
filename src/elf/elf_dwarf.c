/* Both functions change only libelf's copy of the section headers, which is why they take the file as const. */
#include "elf/elf_dwarf.h"

#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2
// Debug information shrinks to a fifth or so. A section that claims far more is meant to exhaust memory.
#define MAX_RATIO 1024

/** libelf knows zstd only from version 0.189 on, and only if it was built with it. A bad section stays compressed. */
static void decompress_zstd(struct reel_elf *file, Elf_Scn *section, GElf_Shdr *header)
{
	GElf_Chdr compression;
	size_t skipped = gelf_fsize(file->handle, ELF_T_CHDR, 1, EV_CURRENT);
	if (!gelf_getchdr(section, &compression) || compression.ch_type != COMPRESSED_WITH_ZSTD)
		return;
	struct reel_bytes packed = reel_elf_section_bytes(section);
	Elf_Data *data = elf_getdata(section, NULL);
	if (!data || packed.size <= skipped || compression.ch_size / MAX_RATIO > packed.size)
		return;
	void *plain = malloc(compression.ch_size);
	if (!plain ||
	    ZSTD_decompress(plain, compression.ch_size, packed.data + skipped, packed.size - skipped) !=
		    compression.ch_size ||
	    !reel_vec_push(&file->buffers, plain)) {
		free(plain);
		return;
	}
	data->d_buf = plain;
	data->d_size = compression.ch_size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section, header);
}

Dwarf *reel_elf_begin_dwarf(const struct reel_elf *file)
{
	// By name, so that a file with thousands of sections over the same bytes costs no more than one.
	static const char *const names[] = { ".debug_info",   ".debug_types",	 ".debug_abbrev", ".debug_addr",
					     ".debug_line",   ".debug_line_str", ".debug_str",	  ".debug_str_offsets",
					     ".debug_ranges", ".debug_rnglists", ".debug_frame" };
	for (size_t i = 0; i < REEL_COUNT(names); i++) {
		GElf_Shdr header;
		Elf_Scn *section = reel_elf_section(file, names[i], &header);
		if (section && header.sh_flags & SHF_COMPRESSED)
			decompress_zstd((struct reel_elf *)file, section, &header);
	}
	Dwarf *dwarf = dwarf_begin_elf(file->handle, DWARF_C_READ, NULL);
	if (reel_elf_is_unchanged(file))
		return dwarf;
	dwarf_end(dwarf);
	return NULL;
}

void reel_elf_hide_section(const struct reel_elf *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = reel_elf_section(file, name, &header);
	if (!section)
		return;
	header.sh_type = SHT_NOBITS;
	gelf_update_shdr(section, &header);
}
