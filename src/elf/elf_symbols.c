#include "elf/elf_symbols.h"

#include <errno.h>

struct reel_elf_table reel_elf_table_open(const struct reel_elf *file, Elf_Scn *section)
{
	GElf_Shdr header;
	Elf_Data *entries = section && gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
	if (!entries || !entries->d_buf || entries->d_type != ELF_T_SYM)
		return (struct reel_elf_table){ 0 };
	struct reel_bytes strings = reel_elf_section_bytes(elf_getscn(file->handle, header.sh_link));
	while (strings.size && strings.data[strings.size - 1])
		strings.size--;
	size_t count = entries->d_size / gelf_fsize(file->handle, ELF_T_SYM, 1, EV_CURRENT);
	return (struct reel_elf_table){ entries, REEL_MIN(count, INT32_MAX), strings };
}

const char *reel_elf_table_get(const struct reel_elf_table *table, size_t index, GElf_Sym *symbol)
{
	if (index >= table->count || !gelf_getsym(table->entries, (int)index, symbol) ||
	    symbol->st_name >= table->strings.size || !table->strings.data[symbol->st_name])
		return NULL;
	return (const char *)table->strings.data + symbol->st_name;
}

/** What a section means for its symbols. They are left out if `end` is 0. */
struct placement {
	uint64_t end;
	bool has_labels;
};

struct placements {
	REEL_VEC(struct placement) by_section;
};

static void placements_release(struct placements *placements)
{
	reel_vec_release(&placements->by_section);
}

/**
 * The loader lays out a module's executable sections in their order, so .text is at the start if none comes before
 * it. Where later ones go depends on the kernel's version and on whether it can unload modules.
 */
static bool is_start_of_module(const GElf_Shdr *header, const char *name, bool *passed_start)
{
	if (*passed_start || !(header->sh_flags & SHF_EXECINSTR) || !header->sh_size)
		return false;
	*passed_start = true;
	return !strcmp(name, ".text");
}

static bool place_sections(const struct reel_elf *file, struct placements *placements)
{
	bool passed_start = false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->handle, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) || header.sh_flags & SHF_TLS)
			continue;
		const char *name = reel_elf_section_name(file, &header);
		if (file->header.e_type == ET_REL && !is_start_of_module(&header, name, &passed_start))
			continue;
		if (!reel_vec_resize(&placements->by_section, elf_ndxscn(section) + 1))
			return false;
		*reel_vec_last(&placements->by_section) = (struct placement){
			.end = reel_add_saturating(header.sh_addr, header.sh_size),
			.has_labels = strstr(name, "text") || strstr(name, "data"),
		};
	}
	return true;
}

static bool is_wanted(const GElf_Sym *symbol, const char *name, const struct placement *placement)
{
	unsigned visibility = GELF_ST_VISIBILITY(symbol->st_other);
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
	case STT_GNU_IFUNC:
	case STT_OBJECT:
		return true;
	case STT_NOTYPE: // Arm and RISC-V mark where code and data alternate with names such as $x and $d.
		return placement->has_labels && visibility != STV_HIDDEN && visibility != STV_INTERNAL && *name != '$';
	default:
		return false;
	}
}

static enum reel_binding binding_of(const GElf_Sym *symbol)
{
	unsigned binding = GELF_ST_BIND(symbol->st_info);
	if (binding == STB_WEAK)
		return REEL_BINDING_WEAK;
	return binding == STB_GLOBAL ? REEL_BINDING_GLOBAL : REEL_BINDING_LOCAL;
}

bool reel_elf_add_symbols(const struct reel_elf *file, uint32_t type, struct reel_symtab *table)
{
	errno = 0; // Only errno tells libelf's lack of memory from a file's lack of symbols.
	struct reel_elf_table source = reel_elf_table_open(file, reel_elf_section_of_type(file, type, NULL));
	if (!source.strings.size && errno == ENOMEM)
		return false;
	REEL_LOCAL(placements) placements = { 0 };
	if (!place_sections(file, &placements) ||
	    !reel_vec_reserve(&table->symbols, table->symbols.count + source.count))
		return false;
	for (size_t i = 0; i < source.count; i++) {
		GElf_Sym entry;
		const char *name = reel_elf_table_get(&source, i, &entry);
		if (!name || entry.st_shndx >= REEL_MIN(placements.by_section.count, SHN_LORESERVE))
			continue;
		const struct placement *placement = &placements.by_section.items[entry.st_shndx];
		if (!placement->end || !is_wanted(&entry, name, placement))
			continue;
		if (file->header.e_machine == EM_ARM && GELF_ST_TYPE(entry.st_info) == STT_FUNC)
			entry.st_value &= ~UINT64_C(1); // That bit only says that the code is Thumb.
		struct reel_symbol symbol = {
			.start = entry.st_value,
			.end = entry.st_size ? entry.st_value + entry.st_size : placement->end,
			.name = name,
			.binding = binding_of(&entry),
			.is_unsized = !entry.st_size,
			.is_label = GELF_ST_TYPE(entry.st_info) == STT_NOTYPE,
		};
		if (!reel_symtab_add(table, symbol))
			return false;
	}
	return true;
}

bool reel_elf_add_signal_return(const struct reel_elf *file, struct reel_symtab *table)
{
	// Only on x86-64 is it the library's. Elsewhere the kernel supplies it, by name, in the vdso.
	static const uint8_t call_rt_sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	const struct reel_symbol *user =
		file->header.e_machine == EM_X86_64 ? reel_symtab_named(table, "sigaction") : NULL;
	REEL_EACH(segment, &file->segments) {
		uint8_t code[REEL_KIB(8)]; // It is linked close to the function that installs it.
		if (!user || user->start - segment->address >= segment->file_size)
			continue;
		uint64_t from = reel_sub_saturating(user->start - segment->address, sizeof code / 2);
		size_t size = REEL_MIN(sizeof code, segment->file_size - from);
		const uint8_t *found = reel_elf_read(file, segment->offset + from, code, size) ?
					       memmem(code, size, call_rt_sigreturn, sizeof call_rt_sigreturn) :
					       NULL;
		if (!found)
			break;
		uint64_t start = segment->address + from + (found - code);
		return reel_symtab_add(
			table, (struct reel_symbol){ start, start + sizeof call_rt_sigreturn, .name = "__restore_rt" });
	}
	return true;
}
