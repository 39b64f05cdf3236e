#include "elf/code_map.h"

#include <dwarf.h>
#include <inttypes.h>

#include "base/table.h"
#include "elf/elf_symbols.h"

#define VERSION_HIDDEN 0x8000
#define GO_INFO_FLAGS 15	 // The place of the flags in .go.buildinfo.
#define GO_INFO_INLINE_STRINGS 2 // Set from Go 1.18 on, which passes arguments in registers on x86-64 and arm64.

struct reel_error *reel_code_open(struct reel_code *code, int fd)
{
	code->file = reel_elf_open(fd);
	if (!code->file)
		return reel_error_new(REEL_ERR_USAGE,
				      "the file is no ELF program or library; for a script, probe its interpreter");
	struct reel_bytes go = reel_elf_section_bytes(reel_elf_section(code->file, ".go.buildinfo", NULL));
	code->is_go = go.size || reel_elf_section(code->file, ".gopclntab", NULL);
	code->go_uses_registers = go.size > GO_INFO_FLAGS && go.data[GO_INFO_FLAGS] & GO_INFO_INLINE_STRINGS &&
				  code->file->header.e_machine != EM_386;
	return NULL;
}

struct reel_error *reel_code_add_debug_file(struct reel_code *code, struct reel_elf *debug)
{
	if (!debug || reel_vec_push(&code->debug_files, debug))
		return NULL;
	reel_elf_free(debug);
	return reel_error_nomem();
}

void reel_code_release(struct reel_code *code)
{
	if (code->cfi)
		dwarf_cfi_end(code->cfi);
	for (size_t i = 0; i < code->debug_files.count; i++)
		reel_elf_free(code->debug_files.items[i]);
	reel_elf_free(code->file);
	reel_vec_release(&code->debug_files);
	reel_vec_release(&code->symbols);
	reel_vec_release(&code->unwound);
	reel_vec_release(&code->stubs);
	*code = (struct reel_code){ 0 };
}

static const struct reel_elf_segment *segment_at(const struct reel_code *code, uint64_t address)
{
	REEL_EACH(segment, &code->file->segments)
		if (address - segment->address < segment->file_size)
			return segment;
	return NULL;
}

struct reel_error *reel_code_offset(const struct reel_code *code, uint64_t address, bool is_code, uint64_t *offset)
{
	const struct reel_elf_segment *segment = segment_at(code, address);
	if (!segment || !(is_code ? segment->is_executable : segment->is_writable))
		return reel_error_new(REEL_ERR_USAGE, "the address %#" PRIx64 " is not in the file's %s", address,
				      is_code ? "code" : "data");
	*offset = address - segment->address + segment->offset;
	return NULL;
}

bool reel_code_read(const struct reel_code *code, uint64_t address, void *data, size_t size)
{
	const struct reel_elf_segment *segment = segment_at(code, address);
	if (!segment || size > segment->file_size - (address - segment->address))
		return false;
	return reel_elf_read(code->file, address - segment->address + segment->offset, data, size);
}

/* Symbols */

static bool add_symbol(struct reel_code *code, struct reel_code_symbol symbol)
{
	const struct reel_elf_segment *segment = segment_at(code, symbol.start);
	return !segment || !segment->is_executable || reel_vec_push(&code->symbols, symbol);
}

static bool add_table(struct reel_code *code, const struct reel_elf *file, uint32_t kind)
{
	struct reel_elf_table table = reel_elf_table_open(file, reel_elf_section_of_type(file, kind, NULL));
	Elf_Data *versions =
		kind == SHT_DYNSYM ? elf_getdata(reel_elf_section_of_type(file, SHT_GNU_versym, NULL), NULL) : NULL;
	for (size_t i = 0; i < table.count; i++) {
		GElf_Sym entry = { 0 };
		GElf_Versym version = 0;
		const char *name = reel_elf_table_get(&table, i, &entry);
		int type = GELF_ST_TYPE(entry.st_info);
		if (!name || *name == '$' || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS ||
		    (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
			continue;
		gelf_getversym(versions, (int)i, &version);
		if (!add_symbol(code, (struct reel_code_symbol){ .start = entry.st_value,
								 .size = entry.st_size,
								 .name = name,
								 .is_indirect = type == STT_GNU_IFUNC,
								 .is_outdated = version & VERSION_HIDDEN,
								 .is_label = type == STT_NOTYPE,
								 .other = entry.st_other }))
			return false;
	}
	return true;
}

/** Of the symbols at one address, the largest comes last. */
static int compare_symbols(const void *left, const void *right)
{
	const struct reel_code_symbol *a = left, *b = right;
	return a->start != b->start ? REEL_COMPARE(a->start, b->start) : REEL_COMPARE(a->size, b->size);
}

static bool add_symbols(struct reel_code *code)
{
	REEL_LOCAL(reel_symtab) others = { 0 };
	if (!add_table(code, code->file, SHT_SYMTAB) || !add_table(code, code->file, SHT_DYNSYM) ||
	    (!reel_elf_has_symtab(code->file) && !reel_elf_add_go_symbols(code->file, &others)) ||
	    !reel_elf_add_plt(code->file, &others))
		return false;
	for (size_t i = 0; i < code->debug_files.count; i++)
		if (!add_table(code, code->debug_files.items[i], SHT_SYMTAB))
			return false;
	REEL_EACH(other, &others.symbols)
		if (!add_symbol(code, (struct reel_code_symbol){ .start = other->start,
								 .size = other->end - other->start,
								 .name = other->name,
								 .is_plt = other->is_plt }))
			return false;
	reel_vec_sort(&code->symbols, compare_symbols);
	return true;
}

/* The unwind table */

/** What a common entry (CIE) says about the functions' entries (FDEs) that refer to it. */
struct common_entry {
	uint8_t address_encoding, handler_encoding;
};

/** Reads the number of an encoded pointer, without applying its base. */
static uint64_t read_encoded(struct reel_cursor *cursor, uint8_t encoding, bool is_wide)
{
	unsigned form = encoding & 0x0f;
	if (form == DW_EH_PE_udata8 || form == DW_EH_PE_sdata8 || (form == DW_EH_PE_absptr && is_wide))
		return reel_cursor_u64(cursor);
	cursor->failed |= form != DW_EH_PE_sdata4 && form != DW_EH_PE_udata4 && form != DW_EH_PE_absptr;
	uint32_t word = reel_cursor_u32(cursor);
	return form == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)word : word;
}

static struct common_entry read_common_entry(const Dwarf_CIE *cie, bool is_wide)
{
	struct common_entry common = { DW_EH_PE_absptr, DW_EH_PE_omit };
	struct reel_cursor cursor = reel_cursor_make(cie->augmentation_data, cie->augmentation_data_size, false);
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'P')
			read_encoded(&cursor, reel_cursor_u8(&cursor), is_wide);
		else if (*letter == 'L')
			common.handler_encoding = reel_cursor_u8(&cursor);
		else if (*letter == 'R')
			common.address_encoding = reel_cursor_u8(&cursor);
	}
	// The entry of a signal's return code ('S') starts a byte early, in the middle of an instruction.
	if (cursor.failed || strchr(cie->augmentation, 'S'))
		common.address_encoding = DW_EH_PE_omit;
	return common;
}

/** `address` is where the entry's first field is loaded. */
static bool add_unwound(struct reel_code *code, const Dwarf_FDE *fde, struct common_entry common, uint64_t address)
{
	bool is_wide = code->file->header.e_ident[EI_CLASS] == ELFCLASS64;
	unsigned base = common.address_encoding & 0xf0;
	struct reel_cursor cursor = reel_cursor_make(fde->start, (size_t)(fde->end - fde->start), code->file->swap);
	struct reel_code_range range = { .name = "" };
	range.start = read_encoded(&cursor, common.address_encoding, is_wide) + (base == DW_EH_PE_pcrel ? address : 0);
	range.end = range.start + read_encoded(&cursor, common.address_encoding, is_wide);
	if (cursor.failed || (base && base != DW_EH_PE_pcrel) || range.end <= range.start)
		return true;
	range.has_landing_pads = common.handler_encoding != DW_EH_PE_omit && reel_cursor_u8(&cursor) &&
				 read_encoded(&cursor, common.handler_encoding, is_wide);
	return reel_vec_push(&code->unwound, range);
}

static int compare_ranges(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct reel_code_range *)left)->start,
			    ((const struct reel_code_range *)right)->start);
}

static bool read_unwind_table(struct reel_code *code)
{
	GElf_Shdr header;
	const unsigned char *ident = code->file->header.e_ident;
	Elf_Scn *section = reel_elf_section(code->file, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	if (!data || !data->d_buf)
		return true;
	REEL_LOCAL(reel_table) commons = { 0 };
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next; !dwarf_next_cfi(ident, data, true, at, &next, &entry); at = next) {
		struct common_entry common;
		union reel_value *known = dwarf_cfi_cie_p(&entry) ? reel_table_put(&commons, at) :
								    reel_table_find(&commons, entry.fde.CIE_pointer);
		if (dwarf_cfi_cie_p(&entry)) {
			if (!known)
				return false;
			common = read_common_entry(&entry.cie, ident[EI_CLASS] == ELFCLASS64);
			memcpy(known, &common, sizeof common);
		} else if (known) {
			memcpy(&common, known, sizeof common);
			if (!add_unwound(code, &entry.fde, common,
					 header.sh_addr + (size_t)(entry.fde.start - (const uint8_t *)data->d_buf)))
				return false;
		}
	}
	reel_vec_sort(&code->unwound, compare_ranges);
	code->cfi = dwarf_getcfi_elf(code->file->handle);
	return true;
}

struct reel_error *reel_code_index(struct reel_code *code)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	REEL_TRY_ALLOC(add_symbols(code) && read_unwind_table(code));
	for (size_t i = 0; i < REEL_COUNT(sections); i++) {
		GElf_Shdr header;
		if (reel_elf_section(code->file, sections[i], &header))
			REEL_TRY_ALLOC(reel_vec_push(
				&code->stubs, (struct reel_code_range){ .start = header.sh_addr,
									.end = header.sh_addr + header.sh_size }));
	}
	return NULL;
}

/* Questions */

/** How many of the sorted items start at or before the address. Each item begins with its start. */
static size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (reel_load64((const uint8_t *)items + middle * item_size, false) <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/** The nearest symbol before the address that has a size, if it reaches that far. Labels may lie between. */
static const struct reel_code_symbol *symbol_around(const struct reel_code *code, uint64_t address)
{
	enum { MAX_LABELS = 256 };
	size_t after = count_up_to(code->symbols.items, code->symbols.count, sizeof *code->symbols.items, address);
	for (size_t i = after; i-- && after - i <= MAX_LABELS;) {
		const struct reel_code_symbol *symbol = &code->symbols.items[i];
		if (symbol->size)
			return address - symbol->start < symbol->size ? symbol : NULL;
	}
	return NULL;
}

bool reel_code_range_at(const struct reel_code *code, uint64_t address, struct reel_code_range *range)
{
	const struct reel_code_symbol *symbol = symbol_around(code, address);
	size_t after = count_up_to(code->unwound.items, code->unwound.count, sizeof *code->unwound.items, address);
	const struct reel_code_range *unwound = after ? &code->unwound.items[after - 1] : NULL;
	if (unwound && address >= unwound->end)
		unwound = NULL;
	if (!symbol && !unwound)
		return false;
	*range = !symbol ?
			 *unwound :
			 (struct reel_code_range){ .start = symbol->start,
						   .end = reel_add_saturating(symbol->start, symbol->size),
						   .name = symbol->name,
						   .has_landing_pads = unwound && unwound->has_landing_pads,
						   // The C code in a Go program has unwind entries; Go's own has none.
						   .is_go = code->is_go && !unwound };
	return true;
}

static bool find_variable(const struct reel_elf *file, uint32_t kind, struct reel_bytes name, uint64_t *address)
{
	struct reel_elf_table table = reel_elf_table_open(file, reel_elf_section_of_type(file, kind, NULL));
	size_t matches = 0;
	for (size_t i = 0; i < table.count; i++) {
		GElf_Sym entry;
		const char *own = reel_elf_table_get(&table, i, &entry);
		if (own && entry.st_shndx != SHN_UNDEF && strlen(own) == name.size &&
		    !memcmp(own, name.data, name.size)) {
			*address = entry.st_value;
			matches++;
		}
	}
	return matches == 1;
}

bool reel_code_find_variable(const struct reel_code *code, struct reel_bytes name, uint64_t *address)
{
	if (code->debug_files.count && find_variable(code->debug_files.items[0], SHT_SYMTAB, name, address))
		return true;
	return find_variable(code->file, reel_elf_has_symtab(code->file) ? SHT_SYMTAB : SHT_DYNSYM, name, address);
}

bool reel_code_is_stub(const struct reel_code *code, uint64_t address)
{
	REEL_EACH(stubs, &code->stubs)
		if (address >= stubs->start && address < stubs->end)
			return true;
	return false;
}

enum reel_frame_state reel_code_frame_at(const struct reel_code *code, uint64_t address)
{
	unsigned machine = code->file->header.e_machine;
	// DWARF's number of the stack pointer, and the bytes that a call pushes.
	const Dwarf_Word stack_pointer = machine == EM_X86_64 ? 7 : machine == EM_386 ? 4 : 31;
	const Dwarf_Word pushed = machine == EM_X86_64 ? 8 : machine == EM_386 ? 4 : 0;
	REEL_AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t count;
	if (!code->cfi || dwarf_cfi_addrframe(code->cfi, address, &frame) || dwarf_frame_cfa(frame, &rule, &count) ||
	    !count)
		return REEL_FRAME_UNKNOWN;
	return count == 1 && rule->atom == DW_OP_bregx && rule->number == stack_pointer && rule->number2 == pushed ?
		       REEL_FRAME_ABSENT :
		       REEL_FRAME_PRESENT;
}
