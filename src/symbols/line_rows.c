#include "symbols/line_rows.h"

#include <dwarf.h>

struct header {
	uint8_t instruction_size, line_range, first_special;
	int line_base;
	struct reel_bytes operand_counts; // Of the standard opcodes, from 1.
};

struct machine {
	struct reel_line_rows *rows; // Borrowed.
	uint64_t first_code;
	uint64_t address;
	uint32_t file, line;
	struct reel_line_row open; // The latest row, whose end the next one gives.
	enum { SEQUENCE_NEW, SEQUENCE_LIVE, SEQUENCE_DISCARDED } sequence;
};

static uint64_t read_leb128(struct reel_cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;
	do {
		byte = reel_cursor_u8(cursor);
		value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
		shift = REEL_MIN(shift + 7, 64);
	} while (byte & 0x80);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static struct reel_cursor take_part(struct reel_cursor *cursor, uint64_t size)
{
	struct reel_bytes bytes = reel_cursor_bytes(cursor, size);
	return reel_cursor_make(bytes.data, bytes.size, cursor->swap);
}

/** Leaves `program` with the unit's opcodes alone. */
static bool read_header(struct reel_cursor *program, struct header *header)
{
	uint64_t length = reel_cursor_u32(program);
	bool is_wide = length == UINT32_MAX;
	*program = take_part(program, is_wide ? reel_cursor_u64(program) : length);
	unsigned version = reel_cursor_u16(program);
	reel_cursor_bytes(program, version >= 5 ? 2 : 0); // The sizes of an address and of a segment selector.
	struct reel_cursor fields = take_part(program, is_wide ? reel_cursor_u64(program) : reel_cursor_u32(program));
	header->instruction_size = reel_cursor_u8(&fields);
	reel_cursor_bytes(&fields, version >= 4 ? 2 : 1); // Operations in an instruction, and the default of is_stmt.
	header->line_base = (reel_cursor_u8(&fields) ^ 0x80) - 0x80;
	header->line_range = reel_cursor_u8(&fields);
	header->first_special = reel_cursor_u8(&fields);
	header->operand_counts = reel_cursor_bytes(&fields, (uint64_t)header->first_special - 1);
	return !fields.failed && header->line_range;
}

static bool add_row(struct machine *machine)
{
	machine->open.end = machine->address;
	if (machine->sequence == SEQUENCE_LIVE && machine->open.start < machine->open.end &&
	    !reel_vec_push(machine->rows, machine->open))
		return false;
	if (machine->sequence == SEQUENCE_NEW)
		machine->sequence = machine->address < machine->first_code ? SEQUENCE_DISCARDED : SEQUENCE_LIVE;
	machine->open = (struct reel_line_row){ machine->address, .file = machine->file, .line = machine->line };
	return true;
}

static bool run_extended(struct machine *machine, struct reel_cursor operation)
{
	unsigned opcode = reel_cursor_u8(&operation);
	if (opcode == DW_LNE_set_address)
		machine->address =
			operation.left == sizeof(uint32_t) ? reel_cursor_u32(&operation) : reel_cursor_u64(&operation);
	if (opcode != DW_LNE_end_sequence)
		return true;
	bool has_memory = add_row(machine);
	*machine = (struct machine){ machine->rows, machine->first_code, .file = 1, .line = 1 };
	return has_memory;
}

static bool run_opcode(struct machine *machine, const struct header *header, struct reel_cursor *program)
{
	unsigned opcode = reel_cursor_u8(program);
	if (opcode >= header->first_special) {
		unsigned step = opcode - header->first_special;
		machine->address += (uint64_t)(step / header->line_range) * header->instruction_size;
		machine->line += header->line_base + step % header->line_range;
		return add_row(machine);
	}
	switch (opcode) {
	case 0:
		return run_extended(machine, take_part(program, read_leb128(program, false)));
	case DW_LNS_copy:
		return add_row(machine);
	case DW_LNS_advance_pc:
		machine->address += read_leb128(program, false) * header->instruction_size;
		break;
	case DW_LNS_advance_line:
		machine->line += read_leb128(program, true);
		break;
	case DW_LNS_set_file:
		machine->file = read_leb128(program, false);
		break;
	case DW_LNS_const_add_pc:
		machine->address +=
			(uint64_t)((UINT8_MAX - header->first_special) / header->line_range) * header->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		machine->address += reel_cursor_u16(program);
		break;
	default:
		for (unsigned i = 0; i < header->operand_counts.data[opcode - 1]; i++)
			read_leb128(program, false);
	}
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct reel_line_row *)left)->start, ((const struct reel_line_row *)right)->start);
}

bool reel_line_rows_decode(struct reel_line_rows *rows, struct reel_cursor program, uint64_t first_code)
{
	struct header header;
	struct machine machine = { rows, first_code, .file = 1, .line = 1 };
	if (!read_header(&program, &header))
		return true;
	bool has_memory = true;
	while (program.left && has_memory)
		has_memory = run_opcode(&machine, &header, &program);
	reel_vec_sort(rows, compare_rows);
	return has_memory;
}

const struct reel_line_row *reel_line_rows_find(const struct reel_line_rows *rows, uint64_t address)
{
	size_t low = 0, high = rows->count; // Becomes the first row that starts above the address.
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (rows->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address < rows->items[low - 1].end ? &rows->items[low - 1] : NULL;
}
