/*
 * Names the stubs through which a file calls other libraries. Linkers need not put the stubs in the order of their
 * relocations, so we read from each stub's instructions which slot it jumps through.
 */
#include "base/table.h"
#include "elf/elf_symbols.h"

#define STUB_SIZE 16

struct stubs {
	const struct reel_elf *file; // Borrowed.
	struct reel_symtab *table;   // Borrowed.
	struct reel_table names;     // By slot address.
	struct reel_table indirect;  // For the address of an indirect function's resolver, its best symbol's name.
};

static void stubs_release(struct stubs *stubs)
{
	reel_table_release(&stubs->names);
	reel_table_release(&stubs->indirect);
}

static bool is_indirect(const struct reel_elf *file, const GElf_Rela *relocation)
{
	unsigned type = GELF_R_TYPE(relocation->r_info);
	return type == (file->header.e_machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE);
}

static bool put_name(struct reel_table *table, uint64_t key, const char *name)
{
	union reel_value *value = reel_table_put(table, key);
	if (value)
		value->pointer = (void *)name;
	return value;
}

typedef bool relocation_fn(struct stubs *stubs, const GElf_Rela *relocation, const struct reel_elf_table *symbols);

static bool each_relocation(struct stubs *stubs, const char *section_name, relocation_fn *visit)
{
	GElf_Shdr header;
	Elf_Scn *section = reel_elf_section(stubs->file, section_name, &header);
	Elf_Data *data = section && header.sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
	if (!data || !data->d_buf)
		return true;
	struct reel_elf_table symbols =
		reel_elf_table_open(stubs->file, elf_getscn(stubs->file->handle, header.sh_link));
	GElf_Rela relocation;
	for (int i = 0; i < INT32_MAX && gelf_getrela(data, i, &relocation); i++) {
		if (!visit(stubs, &relocation, &symbols))
			return false;
	}
	return true;
}

static bool note_resolver(struct stubs *stubs, const GElf_Rela *relocation, const struct reel_elf_table *symbols)
{
	(void)symbols;
	return !is_indirect(stubs->file, relocation) || put_name(&stubs->indirect, relocation->r_addend, NULL);
}

/** Prefers the name that a program would call: strlen, and not __GI_strlen or strlen_ifunc. */
static void name_resolvers(struct stubs *stubs)
{
	REEL_EACH(symbol, &stubs->table->symbols) {
		union reel_value *best = reel_table_find(&stubs->indirect, symbol->start);
		if (best && (!best->pointer || strlen(symbol->name) < strlen(best->pointer)))
			best->pointer = (void *)symbol->name;
	}
}

static bool name_slot(struct stubs *stubs, const GElf_Rela *relocation, const struct reel_elf_table *symbols)
{
	GElf_Sym symbol;
	const char *name = is_indirect(stubs->file, relocation) ?
				   reel_table_get(&stubs->indirect, relocation->r_addend) :
				   reel_elf_table_get(symbols, GELF_R_SYM(relocation->r_info), &symbol);
	return !name || put_name(&stubs->names, relocation->r_offset, name);
}

static bool add_stub(struct stubs *stubs, uint64_t start, uint64_t size, const char *name)
{
	struct reel_symbol symbol = { start, start + size, name, .binding = REEL_BINDING_GLOBAL, .is_plt = true };
	return !name || reel_symtab_add(stubs->table, symbol);
}

/** A stub is [endbr64] [bnd] jmp *slot(%rip). Gives 0 for anything else. */
static uint64_t x86_slot(struct reel_bytes stub, uint64_t address)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa }, jump[] = { 0xff, 0x25 };
	enum { BND_PREFIX = 0xf2, JUMP_SIZE = 6 };
	size_t at = memcmp(stub.data, endbr64, sizeof endbr64) ? 0 : sizeof endbr64;
	at += stub.data[at] == BND_PREFIX;
	if (at + JUMP_SIZE > stub.size || memcmp(stub.data + at, jump, sizeof jump) != 0)
		return 0;
	return address + at + JUMP_SIZE + (int32_t)reel_load32(stub.data + at + sizeof jump, REEL_HOST_BIG_ENDIAN);
}

static bool add_x86_stubs(struct stubs *stubs, struct reel_bytes code, const GElf_Shdr *header)
{
	size_t size = header->sh_entsize == STUB_SIZE / 2 ? STUB_SIZE / 2 : STUB_SIZE;
	for (size_t at = 0; at + size <= code.size; at += size) {
		uint64_t slot = x86_slot((struct reel_bytes){ code.data + at, size }, header->sh_addr + at);
		if (slot && !add_stub(stubs, header->sh_addr + at, size, reel_table_get(&stubs->names, slot)))
			return false;
	}
	return true;
}

/** A stub has adrp x16, page; ldr x17, [x16, offset]. Gives 0 for anything else. */
static uint64_t arm64_slot(uint32_t adrp, uint32_t ldr, uint64_t address)
{
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	pages = (pages ^ 0x100000) - 0x100000;
	return (address & ~UINT64_C(0xfff)) + (pages << 12) + (ldr >> 10 & 0xfff) * 8;
}

static bool add_arm64_stubs(struct stubs *stubs, struct reel_bytes code, const GElf_Shdr *header)
{
	const uint32_t bti = 0xd503245f;
	const size_t word = sizeof bti;
	for (size_t at = 0; at + STUB_SIZE <= code.size; at += word) {
		uint64_t slot =
			arm64_slot(reel_load32(code.data + at, REEL_HOST_BIG_ENDIAN),
				   reel_load32(code.data + at + word, REEL_HOST_BIG_ENDIAN), header->sh_addr + at);
		size_t lead = at && reel_load32(code.data + at - word, REEL_HOST_BIG_ENDIAN) == bti ? word : 0;
		if (slot && !add_stub(stubs, header->sh_addr + at - lead, STUB_SIZE + lead,
				      reel_table_get(&stubs->names, slot)))
			return false;
	}
	return true;
}

/** Elsewhere, trust the order of the relocations, where the layout is known and the sizes bear it out. */
static bool add_stubs_in_order(struct stubs *stubs)
{
	static const struct {
		uint16_t machine, header, entry;
	} layouts[] = { { EM_386, 16, 16 }, { EM_ARM, 20, 12 }, { EM_S390, 32, 32 }, { EM_RISCV, 32, 16 } };
	const struct reel_elf *file = stubs->file;
	GElf_Shdr plt, header;
	Elf_Scn *section = reel_elf_section(file, ".rela.plt", &header);
	section = section ? section : reel_elf_section(file, ".rel.plt", &header);
	Elf_Data *data = section && reel_elf_section(file, ".plt", &plt) ? elf_getdata(section, NULL) : NULL;
	size_t layout = 0;
	while (layout < REEL_COUNT(layouts) && layouts[layout].machine != file->header.e_machine)
		layout++;
	if (!data || !data->d_buf || !header.sh_entsize || layout == REEL_COUNT(layouts))
		return true;
	uint64_t count = data->d_size / header.sh_entsize, size = layouts[layout].entry;
	if (count > INT32_MAX || plt.sh_size != layouts[layout].header + count * size)
		return true;
	struct reel_elf_table symbols = reel_elf_table_open(file, elf_getscn(file->handle, header.sh_link));
	for (int i = 0; i < (int)count; i++) {
		GElf_Rela with_addend;
		GElf_Rel plain = { 0 };
		GElf_Sym symbol;
		if (!gelf_getrel(data, i, &plain) && gelf_getrela(data, i, &with_addend))
			plain.r_info = with_addend.r_info;
		if (!add_stub(stubs, plt.sh_addr + layouts[layout].header + i * size, size,
			      reel_elf_table_get(&symbols, GELF_R_SYM(plain.r_info), &symbol)))
			return false;
	}
	return true;
}

bool reel_elf_add_plt(const struct reel_elf *file, struct reel_symtab *table)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	REEL_LOCAL(stubs) stubs = { .file = file, .table = table };
	bool is_x86 = file->header.e_machine == EM_X86_64;
	if (!is_x86 && file->header.e_machine != EM_AARCH64)
		return add_stubs_in_order(&stubs);
	if (!each_relocation(&stubs, ".rela.plt", note_resolver))
		return false;
	name_resolvers(&stubs);
	if (!each_relocation(&stubs, ".rela.plt", name_slot) ||
	    (reel_elf_section(file, ".plt.got", NULL) && !each_relocation(&stubs, ".rela.dyn", name_slot)))
		return false;
	for (size_t i = 0; i < REEL_COUNT(sections); i++) {
		GElf_Shdr header;
		struct reel_bytes code = reel_elf_section_bytes(reel_elf_section(file, sections[i], &header));
		if (code.size && !(is_x86 ? add_x86_stubs : add_arm64_stubs)(&stubs, code, &header))
			return false;
	}
	return true;
}
