#include "symbols/interpreters/cpython_code.h"

#include "base/hash.h"

/* The same in all versions. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define BYTES_DATA 32
#define STRING_STATE 32
#define INSTRUCTION_SIZE 2

#define MAX_NAME 512 // Characters.
#define MAX_LINE_TABLE REEL_KIB(256)
#define MAX_KEPT REEL_MIB(2)
#define GENERATED_PREFIX "<"
#define FROZEN_PREFIX "<frozen "

struct code {
	uint64_t
		digest; // Of the members by which another object at its address would differ; 0 if it must not be kept.
	size_t name_size, table_size;
	char data[]; // The name, then the line table.
};

static void add_utf8(struct reel_buffer *out, uint32_t character)
{
	unsigned more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	reel_buffer_char(out, (char)(more ? (0xff80 >> more & 0xff) | character >> 6 * more : character));
	while (more--)
		reel_buffer_char(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/** A compact string, as the compiler makes them, has characters of 1, 2 or 4 bytes right behind its header. */
static bool read_string(struct reel_target_memory *memory, const struct reel_cpython_layout *layout, uint64_t address,
			struct reel_buffer *out)
{
	struct {
		unsigned interned : 2, width : 3, is_compact : 1, is_ascii : 1;
	} state; // As C lays out bit fields on this machine, which is the target's.
	uint64_t length = reel_target_memory_word(memory, address + OBJECT_LENGTH);
	length = REEL_MIN(length, MAX_NAME);
	if (!reel_target_memory_read(memory, address + STRING_STATE, &state, sizeof state) || !state.is_compact ||
	    (state.width != 1 && state.width != 2 && state.width != 4))
		return false;
	size_t header = layout->at[REEL_PY_ASCII_SIZE] + (state.is_ascii ? 0 : layout->minor == 11 ? 24 : 16);
	uint8_t text[MAX_NAME * sizeof(uint32_t)];
	if (!reel_target_memory_read(memory, address + header, text, length * state.width))
		return false;
	for (const uint8_t *at = text; at < text + length * state.width; at += state.width) {
		uint32_t character = state.width == 1 ? *at :
				     state.width == 2 ? reel_load16(at, false) :
							reel_load32(at, false);
		bool is_valid = character >= ' ' && character <= 0x10ffff && (character < 0xd800 || character > 0xdfff);
		add_utf8(out, is_valid ? character : '?');
	}
	return true;
}

/** Little-endian groups of 6 bits, each but the last with the next bit set. The lowest bit is the sign. */
static int64_t read_line_step(struct reel_cursor *table)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;
	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = reel_cursor_u8(table);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/** Each entry starts with a byte that has the top bit set, its kind, and how many instructions it covers, less one. */
static uint32_t find_line(struct reel_cursor table, int64_t line, uint64_t index)
{
	enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14, NO_PLACE = 15 };
	for (uint64_t end = 0; table.left;) {
		uint8_t first = reel_cursor_u8(&table);
		if (!(first & 0x80))
			continue; // Columns.
		unsigned kind = first >> 3 & 0xf;
		if (kind == NO_COLUMNS || kind == LONG_FORM)
			line += read_line_step(&table);
		else if (kind > SAME_LINE && kind <= TWO_LINES_ON)
			line += kind - SAME_LINE;
		end += (first & 7) + 1;
		if (index < end)
			return kind == NO_PLACE || line < 0 || line > INT32_MAX ? 0 : line;
	}
	return 0;
}

struct members {
	uint64_t file, name, lines, length, first_line;
};

static struct code *read_code(struct reel_target_memory *memory, const struct reel_cpython_layout *layout,
			      const struct members *members)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	if (!read_string(memory, layout, members->file, &name))
		return NULL;
	reel_buffer_char(&name, ':');
	size_t function = name.size;
	if (!read_string(memory, layout, members->name, &name))
		return NULL;
	reel_buffer_char(&name, '\0');
	for (size_t i = function; i < name.size; i++)
		name.data[i] = name.data[i] == ':' ? '_' : name.data[i];
	uint64_t size = reel_target_memory_word(memory, members->lines + OBJECT_LENGTH);
	size = REEL_MIN(size, MAX_LINE_TABLE);
	REEL_AUTO_FREE struct code *code = name.failed ? NULL : malloc(sizeof *code + name.size + size);
	if (!code || !reel_target_memory_read(memory, members->lines + BYTES_DATA, code->data + name.size, size))
		return NULL;
	memcpy(code->data, name.data, name.size);
	// Code that is compiled from a string comes and goes, and the next piece tends to get the very same addresses.
	bool is_passing = !strncmp(code->data, GENERATED_PREFIX, strlen(GENERATED_PREFIX)) &&
			  strncmp(code->data, FROZEN_PREFIX, strlen(FROZEN_PREFIX)) != 0;
	code->digest = is_passing ? 0 : reel_hash_bytes(members, sizeof *members) | 1;
	code->name_size = name.size;
	code->table_size = size;
	return REEL_TAKE(code);
}

static size_t size_of(const struct code *code)
{
	return code ? sizeof *code + code->name_size + code->table_size : 0;
}

static const struct code *find_code(struct reel_cpython_codes *codes, struct reel_target_memory *memory,
				    const struct reel_cpython_layout *layout, uint64_t address,
				    const struct members *members)
{
	struct code *old = reel_table_get(&codes->by_address, address);
	if (old && old->digest == (reel_hash_bytes(members, sizeof *members) | 1))
		return old;
	if (codes->bytes > MAX_KEPT)
		reel_cpython_codes_release(codes);
	struct code *code = read_code(memory, layout, members);
	union reel_value *slot = code ? reel_table_put(&codes->by_address, address) : NULL;
	if (!slot) {
		free(code);
		return NULL;
	}
	codes->bytes += size_of(code) - size_of(slot->pointer);
	free(slot->pointer);
	return slot->pointer = code;
}

bool reel_cpython_code_add_call(struct reel_cpython_codes *codes, struct reel_target_memory *memory,
				const struct reel_cpython_layout *layout, uint64_t code_type, uint64_t code,
				uint64_t instruction, struct reel_script_stack *stack)
{
	const uint32_t *at = layout->at;
	int32_t first_line;
	if (reel_target_memory_word(memory, code + OBJECT_TYPE) != code_type ||
	    !reel_target_memory_read(memory, code + at[REEL_PY_CODE_FIRST_LINE], &first_line, sizeof first_line))
		return false;
	if (first_line <= 0)
		return true; // A frame that the interpreter puts around __init__.
	const struct members members = { reel_target_memory_word(memory, code + at[REEL_PY_CODE_FILE]),
					 reel_target_memory_word(memory, code + at[REEL_PY_CODE_NAME]),
					 reel_target_memory_word(memory, code + at[REEL_PY_CODE_LINES]),
					 reel_target_memory_word(memory, code + OBJECT_LENGTH), first_line };
	uint64_t index = (instruction + INSTRUCTION_SIZE - code - at[REEL_PY_CODE_INSTRUCTIONS]) / INSTRUCTION_SIZE;
	// Before 3.13, a frame that has not begun points just ahead of its code. Anywhere else, the frame was torn.
	const struct code *found = index <= members.length ? find_code(codes, memory, layout, code, &members) : NULL;
	if (!found)
		return false;
	struct reel_cursor table = reel_cursor_make(found->data + found->name_size, found->table_size, false);
	struct reel_script_frame call = { 0, stack->names.size,
					  index ? find_line(table, first_line, index - 1) : (uint32_t)first_line };
	reel_buffer_add(&stack->names, found->data, found->name_size);
	return !stack->names.failed && reel_vec_push(&stack->frames, call);
}

void reel_cpython_codes_release(struct reel_cpython_codes *codes)
{
	REEL_EACH_ENTRY(slot, &codes->by_address)
		free(slot->value.pointer);
	reel_table_release(&codes->by_address);
	*codes = (struct reel_cpython_codes){ 0 };
}
