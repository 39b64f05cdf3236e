#include "symbols/go_frames.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define ENTRY_SIZE 8
#define MAX_FRAME_SIZE (1 << 30)

enum { NAME_AT = 4, SIZES_AT = 16, FLAGS_AT = 37, TOP_FRAME = 1, WRITES_SP = 2 }; // In the description of a function.

static struct reel_bytes from_offset(struct reel_bytes bytes, uint64_t offset)
{
	return offset < bytes.size ? (struct reel_bytes){ bytes.data + offset, bytes.size - offset } :
				     (struct reel_bytes){ 0 };
}

struct reel_go_frames reel_go_frames_read(const struct reel_elf *file)
{
	struct reel_bytes all = reel_elf_section_bytes(reel_elf_section(file, ".gopclntab", NULL) ?:
							       reel_elf_section(file, ".data.rel.ro.gopclntab", NULL));
	struct reel_cursor header = reel_cursor_make(all.data, all.size, file->swap);
	uint32_t magic = reel_cursor_u32(&header);
	reel_cursor_u16(&header);
	struct reel_go_frames table = { .instruction_size = reel_cursor_u8(&header),
					.has_start_lines = magic == MAGIC_1_20,
					.swap = file->swap };
	bool is_known = reel_cursor_u8(&header) == sizeof(uint64_t) && (magic == MAGIC_1_18 || magic == MAGIC_1_20);
	table.count = reel_cursor_u64(&header);
	reel_cursor_u64(&header); // The number of source files.
	table.text = reel_cursor_u64(&header);
	table.names = from_offset(all, reel_cursor_u64(&header));
	reel_cursor_array(&header, 2, sizeof(uint64_t)); // Where the units and the source files are.
	table.values = from_offset(all, reel_cursor_u64(&header));
	table.functions = from_offset(all, reel_cursor_u64(&header));
	// Where the loader or the runtime is to fill that address in, only a file without C code tells it.
	GElf_Shdr text;
	if (is_known && !table.text && !reel_elf_section(file, ".eh_frame", NULL) &&
	    reel_elf_section(file, ".text", &text))
		table.text = text.sh_addr;
	is_known &= !header.failed && table.text && table.count < table.functions.size / ENTRY_SIZE;
	return is_known ? table : (struct reel_go_frames){ 0 };
}

static uint32_t read_varint(struct reel_cursor *cursor)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32; shift += 7) {
		uint8_t byte = reel_cursor_u8(cursor);
		value |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

/** The table is a run of pairs: the change of the value in zigzag form, and how many instructions that holds for. */
static bool value_at(const struct reel_go_frames *table, uint32_t offset, uint64_t distance, uint32_t *value)
{
	struct reel_bytes pairs = from_offset(table->values, offset);
	struct reel_cursor cursor = reel_cursor_make(pairs.data, pairs.size, false);
	*value = UINT32_MAX;
	for (uint64_t end = 0; end <= distance;) {
		uint32_t change = read_varint(&cursor);
		if (!offset || cursor.failed || (!change && end))
			return false;
		*value += -(change & 1) ^ change >> 1;
		end += (uint64_t)read_varint(&cursor) * table->instruction_size;
	}
	return true;
}

static uint32_t entry_word(const struct reel_go_frames *table, uint64_t index, unsigned half)
{
	return reel_load32(table->functions.data + index * ENTRY_SIZE + half * sizeof(uint32_t), table->swap);
}

bool reel_go_frames_find(const struct reel_go_frames *table, uint64_t address, struct reel_go_frame *frame)
{
	uint64_t offset = address - table->text, low = 0;
	if (!table->count || offset < entry_word(table, 0, 0) || offset >= entry_word(table, table->count, 0))
		return false;
	for (uint64_t high = table->count; high - low > 1;) {
		uint64_t middle = low + (high - low) / 2;
		*(entry_word(table, middle, 0) <= offset ? &low : &high) = middle;
	}
	struct reel_bytes function = from_offset(table->functions, entry_word(table, low, 1));
	size_t flags_at = FLAGS_AT + (table->has_start_lines ? sizeof(uint32_t) : 0);
	if (function.size <= flags_at)
		return false;
	frame->name = from_offset(table->names, reel_load32(function.data + NAME_AT, table->swap));
	frame->is_outermost = function.data[flags_at] & TOP_FRAME;
	frame->switches_stacks = function.data[flags_at] & WRITES_SP;
	return value_at(table, reel_load32(function.data + SIZES_AT, table->swap), offset - entry_word(table, low, 0),
			&frame->size) &&
	       frame->size < MAX_FRAME_SIZE;
}
