/*
 * Go's table of functions, which its runtime needs for stack traces. After a header comes a list of each function's
 * start and the offset of its description, and then the end of the last. A description has the start once more, and
 * the offset of the name.
 */
#include "elf/elf_symbols.h"

#define MAGIC_1_2 0xfffffffb
#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FIXED_HEADER_SIZE 8
// Where the runtime's description of the module has the start of its text, in words.
#define MODULE_TEXT 22

struct go_table {
	bool swap;
	size_t field_size; // Of a function's start, and of the offset of its description.
	uint64_t count;
	uint64_t text; // What the starts count from.
	struct reel_bytes names, list, descriptions;
};

static struct reel_cursor cursor_at(struct reel_bytes bytes, uint64_t offset, bool swap)
{
	struct reel_cursor cursor = reel_cursor_make(bytes.data, bytes.size, swap);
	reel_cursor_bytes(&cursor, offset);
	return cursor;
}

static uint64_t read_word(struct reel_cursor *cursor, size_t size)
{
	return size == sizeof(uint32_t) ? reel_cursor_u32(cursor) : reel_cursor_u64(cursor);
}

static struct reel_bytes bytes_from(struct reel_bytes bytes, uint64_t offset)
{
	struct reel_cursor cursor = cursor_at(bytes, offset, false);
	return (struct reel_bytes){ cursor.at, cursor.left };
}

/** A linker may leave a pointer in a position-independent file 0, and give its value in the relocation alone. */
static uint64_t relocated_value(const struct reel_elf *file, uint64_t address)
{
	Elf_Data *data = elf_getdata(reel_elf_section(file, ".rela.dyn", NULL), NULL);
	GElf_Rela relocation;
	for (int i = 0; data && data->d_buf && i < INT32_MAX && gelf_getrela(data, i, &relocation); i++) {
		if (relocation.r_offset == address)
			return relocation.r_addend;
	}
	return 0;
}

static uint64_t pointer_at(const struct reel_elf *file, struct reel_bytes bytes, uint64_t address, size_t offset,
			   size_t word)
{
	struct reel_cursor cursor = cursor_at(bytes, offset, file->swap);
	uint64_t value = read_word(&cursor, word);
	return value || cursor.failed ? value : relocated_value(file, address + offset);
}

/** The newest versions no longer have it in the table's header. 0 if it is not known. */
static uint64_t find_text(const struct reel_elf *file, struct reel_bytes bytes, uint64_t address, size_t word)
{
	uint64_t text = pointer_at(file, bytes, address, FIXED_HEADER_SIZE + 2 * word, word);
	GElf_Shdr header = { 0 };
	struct reel_bytes module = reel_elf_section_bytes(reel_elf_section(file, ".go.module", &header));
	if (text || pointer_at(file, module, header.sh_addr, 0, word) != address)
		return text;
	return pointer_at(file, module, header.sh_addr, MODULE_TEXT * word, word);
}

static bool is_header(struct reel_bytes bytes, bool swap)
{
	if (bytes.size < FIXED_HEADER_SIZE)
		return false;
	uint32_t magic = reel_load32(bytes.data, swap);
	const uint8_t *rest = bytes.data + sizeof magic; // Two zeros, the size of an instruction, and that of a word.
	return (magic == MAGIC_1_2 || magic == MAGIC_1_16 || magic == MAGIC_1_18 || magic == MAGIC_1_20) && !rest[0] &&
	       !rest[1] && rest[2] && rest[2] <= 4 && (rest[3] == 4 || rest[3] == 8);
}

static bool read_header(const struct reel_elf *file, struct reel_bytes bytes, uint64_t address, struct go_table *table)
{
	uint32_t magic = reel_load32(bytes.data, file->swap);
	size_t word = bytes.data[FIXED_HEADER_SIZE - 1];
	struct reel_cursor header = cursor_at(bytes, FIXED_HEADER_SIZE, file->swap);
	*table = (struct go_table){ file->swap, word,  read_word(&header, word),
				    0,		bytes, bytes_from(bytes, FIXED_HEADER_SIZE + word),
				    bytes };
	if (magic == MAGIC_1_2)
		return true;
	read_word(&header, word); // The number of source files.
	if (magic != MAGIC_1_16) {
		read_word(&header, word);
		table->field_size = sizeof(uint32_t);
		if (!(table->text = find_text(file, bytes, address, word)))
			return false;
	}
	table->names = bytes_from(bytes, read_word(&header, word));
	reel_cursor_bytes(&header, 3 * word); // The offsets of units, files and tables by address.
	table->list = table->descriptions = bytes_from(bytes, read_word(&header, word));
	return !header.failed;
}

/** With cgo, the table of a position-independent program can be part of another section. */
static bool find_table(const struct reel_elf *file, struct go_table *table)
{
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro" };
	size_t count = REEL_COUNT(sections) - !reel_elf_section(file, ".go.buildinfo", NULL);
	for (size_t i = 0; i < count; i++) {
		GElf_Shdr header;
		struct reel_bytes bytes = reel_elf_section_bytes(reel_elf_section(file, sections[i], &header));
		for (size_t at = 0; at < bytes.size; at += sizeof(uint32_t)) {
			if (is_header(bytes_from(bytes, at), file->swap))
				return read_header(file, bytes_from(bytes, at), header.sh_addr + at, table);
		}
	}
	return false;
}

bool reel_elf_add_go_symbols(const struct reel_elf *file, struct reel_symtab *symbols)
{
	struct go_table table;
	if (!find_table(file, &table))
		return true;
	while (table.names.size && table.names.data[table.names.size - 1])
		table.names.size--;
	struct reel_cursor list = cursor_at(table.list, 0, table.swap);
	uint64_t start = read_word(&list, table.field_size);
	for (uint64_t i = 0, end; i < table.count && !list.failed; i++, start = end) {
		struct reel_cursor description =
			cursor_at(table.descriptions, read_word(&list, table.field_size), table.swap);
		end = read_word(&list, table.field_size);
		bool is_consistent = read_word(&description, table.field_size) == start;
		uint32_t name = reel_cursor_u32(&description);
		if (!is_consistent || description.failed || name >= table.names.size || !table.names.data[name])
			continue;
		struct reel_symbol symbol = { table.text + start, table.text + end,
					      (const char *)table.names.data + name, .binding = REEL_BINDING_LOCAL };
		if (!reel_symtab_add(symbols, symbol))
			return false;
	}
	return true;
}
