#include "symbols/jit.h"

#include <fnmatch.h>

#include "base/hex.h"
#include "base/table.h"
#include "symbols/files/identity.h"

#define DUMP_MAGIC 0x4A695444
#define DUMP_HEADER_SIZE 40
#define DUMP_RECORD_HEADER_SIZE 16
#define DUMP_COUNTER_TIMES 1 // The times are the CPU's cycle counter.
#define SMALLEST_BUFFER 1024

enum dump_record { DUMP_LOAD, DUMP_MOVE };

bool reel_jit_is_dump(const char *path)
{
	return !fnmatch("jit-[0-9]*.dump*", reel_path_base_name(path), 0);
}

struct reel_file_identity reel_jit_identity(uint32_t pid, const struct reel_file_identity *mapped)
{
	if (mapped->generation && !mapped->inode)
		return (struct reel_file_identity){ .generation = mapped->generation };
	return (struct reel_file_identity){ .inode = pid };
}

static bool add_code(struct reel_jit_codes *codes, struct reel_jit_code code)
{
	code.order = codes->count;
	return code.end <= code.start || !code.name_length || reel_vec_push(codes, code);
}

/* jitdump */

struct dump_reader {
	struct reel_jit_codes *codes; // Borrowed.
	struct reel_table by_index;   // From the runtime's number for a function to ours.
	bool has_times;
};

static void dump_reader_release(struct dump_reader *reader)
{
	reel_table_release(&reader->by_index);
}

static bool read_dump_record(struct dump_reader *reader, uint32_t kind, uint64_t time, struct reel_cursor *body)
{
	reel_cursor_bytes(body, 2 * sizeof(uint32_t) + sizeof(uint64_t)); // pid, tid, and the address once more.
	if (kind == DUMP_MOVE)
		reel_cursor_u64(body); // The old address. Whatever comes to run there will be announced.
	struct reel_jit_code code = { .start = reel_cursor_u64(body), .by = UINT64_MAX };
	code.end = code.start + reel_cursor_u64(body);
	uint64_t index = reel_cursor_u64(body);
	if (reader->has_times)
		code.after = code.by = time;
	const union reel_value *moved = kind == DUMP_MOVE ? reel_table_find(&reader->by_index, index) : NULL;
	code.name = moved	      ? reader->codes->items[moved->number].name :
		    kind == DUMP_LOAD ? reel_cursor_string(body) :
					"";
	code.name_length = strlen(code.name);
	if (body->failed || code.end <= code.start || !code.name_length)
		return true;
	union reel_value *number = reel_table_put(&reader->by_index, index);
	if (number)
		number->number = reader->codes->count;
	return number && add_code(reader->codes, code);
}

static bool parse_dump(struct reel_jit *jit, bool same_clock)
{
	if (jit->dump.size < DUMP_HEADER_SIZE)
		return true;
	bool swap = reel_load32(jit->dump.data, false) != DUMP_MAGIC;
	struct reel_cursor cursor = reel_cursor_make(jit->dump.data, jit->dump.size, swap);
	uint32_t magic = reel_cursor_u32(&cursor);
	reel_cursor_u32(&cursor); // The version.
	uint32_t header_size = reel_cursor_u32(&cursor);
	reel_cursor_bytes(&cursor, 3 * sizeof(uint32_t) + sizeof(uint64_t)); // Machine, padding, pid and time.
	uint64_t flags = reel_cursor_u64(&cursor);
	if (magic != DUMP_MAGIC || header_size < DUMP_HEADER_SIZE)
		return true;
	reel_cursor_bytes(&cursor, header_size - DUMP_HEADER_SIZE);
	REEL_LOCAL(dump_reader) reader = { &jit->dumped, .has_times = same_clock && !(flags & DUMP_COUNTER_TIMES) };
	for (;;) {
		uint32_t kind = reel_cursor_u32(&cursor), size = reel_cursor_u32(&cursor);
		uint64_t time = reel_cursor_u64(&cursor);
		if (cursor.failed || size < DUMP_RECORD_HEADER_SIZE)
			return true;
		// A runtime that is killed leaves the last record's code unwritten, but its name may be there.
		struct reel_bytes bytes =
			reel_cursor_bytes(&cursor, REEL_MIN(size - DUMP_RECORD_HEADER_SIZE, cursor.left));
		struct reel_cursor body = reel_cursor_make(bytes.data, bytes.size, swap);
		if (kind <= DUMP_MOVE && !read_dump_record(&reader, kind, time, &body))
			return false;
	}
}

/* perf-PID.map */

/** Moves on to the step in which the file reached `size`. Past the last one, all that is known is "later". */
static void follow_growth(struct reel_cursor *steps, struct reel_jit_growth *step, uint64_t size)
{
	while (step->size < size) {
		struct reel_jit_growth next = { .after = reel_cursor_u64(steps) };
		next.by = reel_cursor_u64(steps);
		next.size = reel_cursor_u64(steps);
		*step = steps->failed ? (struct reel_jit_growth){ step->after, UINT64_MAX, UINT64_MAX } : next;
	}
}

static bool skip_blanks(char **text)
{
	size_t blanks = 0;
	while ((*text)[blanks] == ' ' || (*text)[blanks] == '\t')
		blanks++;
	*text += blanks;
	return blanks;
}

/** A line is "START SIZE NAME". */
static bool parse_line(char *line, const char *end, struct reel_jit_code *code)
{
	uint64_t size;
	skip_blanks(&line);
	if (!reel_hex_read(&line, &code->start) || !skip_blanks(&line) || !reel_hex_read(&line, &size) ||
	    !skip_blanks(&line))
		return false;
	code->end = code->start + size;
	code->name = line;
	code->name_length = strnlen(line, end - line);
	while (code->name_length && strchr(" \t\r", line[code->name_length - 1]))
		code->name_length--;
	return true;
}

static bool parse_map(struct reel_jit *jit)
{
	struct reel_cursor steps = reel_cursor_make(jit->growth.data, jit->growth.size, REEL_HOST_BIG_ENDIAN);
	struct reel_jit_growth step = { 0 };
	char *text = (char *)reel_buffer_string(&jit->map);
	if (jit->map.failed)
		return false;
	for (size_t at = 0, next; at < jit->map.size; at = next) {
		const char *newline = memchr(text + at, '\n', jit->map.size - at),
			   *end = newline ? newline : text + jit->map.size;
		next = end - text + (newline != NULL);
		// A runtime that was killed has written whole buffers, the last of which can end inside a name.
		if (!newline && jit->map.size % SMALLEST_BUFFER == 0)
			break;
		follow_growth(&steps, &step, next);
		struct reel_jit_code code = { .after = step.after, .by = step.by };
		if (!parse_line(text + at, end, &code))
			jit->malformed_lines += text + at + strspn(text + at, " \t\r") < end;
		else if (!add_code(&jit->mapped, code))
			return false;
	}
	return true;
}

/* Addresses are reused, so ranges overlap. The sorted array is a search tree, with the middle of each part as root. */

static int compare_codes(const void *left, const void *right)
{
	const struct reel_jit_code *a = left, *b = right;
	return a->start != b->start ? REEL_COMPARE(a->start, b->start) : REEL_COMPARE(a->order, b->order);
}

static uint64_t measure_reach(struct reel_jit_code *codes, size_t count)
{
	if (!count)
		return 0;
	struct reel_jit_code *root = codes + count / 2;
	uint64_t below = measure_reach(codes, count / 2), above = measure_reach(root + 1, count - count / 2 - 1);
	root->reach = REEL_MAX(root->end, REEL_MAX(below, above));
	return root->reach;
}

bool reel_jit_parse(struct reel_jit *jit, bool same_clock)
{
	if (!parse_dump(jit, same_clock) || !parse_map(jit))
		return false;
	reel_vec_sort(&jit->dumped, compare_codes);
	reel_vec_sort(&jit->mapped, compare_codes);
	measure_reach(jit->dumped.items, jit->dumped.count);
	measure_reach(jit->mapped.items, jit->mapped.count);
	return true;
}

struct choice {
	uint64_t address, time;
	struct reel_jit_code *certain; // The last that surely existed by then.
	struct reel_jit_code *likely;  // The last that may have.
	struct reel_jit_code *first;
	bool has_rival;
};

typedef void visit_fn(struct choice *choice, struct reel_jit_code *code);

static void visit_covering(struct reel_jit_code *codes, size_t count, struct choice *choice, visit_fn *visit)
{
	while (count && codes[count / 2].reach > choice->address) {
		struct reel_jit_code *root = codes + count / 2;
		visit_covering(codes, count / 2, choice, visit);
		if (root->start > choice->address)
			return;
		if (root->end > choice->address)
			visit(choice, root);
		count -= count / 2 + 1;
		codes = root + 1;
	}
}

static void consider(struct choice *choice, struct reel_jit_code *code)
{
	if (code->by <= choice->time && (!choice->certain || code->order > choice->certain->order))
		choice->certain = code;
	if (code->after <= choice->time && (!choice->likely || code->order > choice->likely->order))
		choice->likely = code;
	if (!choice->first || code->order < choice->first->order)
		choice->first = code;
}

static void look_for_rival(struct choice *choice, struct reel_jit_code *code)
{
	const struct reel_jit_code *likely = choice->likely;
	if (code->after <= choice->time && (!choice->certain || code->order >= choice->certain->order))
		choice->has_rival |= code->name_length != likely->name_length ||
				     memcmp(code->name, likely->name, code->name_length) != 0;
}

static struct reel_jit_code *choose(const struct reel_jit_codes *codes, uint64_t address, uint64_t time,
				    bool *is_ambiguous)
{
	struct choice choice = { .address = address, .time = time };
	visit_covering(codes->items, codes->count, &choice, consider);
	// A map's lines can be written long after the code first ran, even at exit. A dump's times are exact.
	if (!choice.likely)
		return choice.first && choice.first->after != choice.first->by ? choice.first : NULL;
	if (choice.likely != choice.certain)
		visit_covering(codes->items, codes->count, &choice, look_for_rival);
	*is_ambiguous = choice.has_rival;
	return choice.has_rival ? NULL : choice.likely;
}

struct reel_jit_code *reel_jit_find(const struct reel_jit *jit, uint64_t address, uint64_t time, bool *is_ambiguous)
{
	*is_ambiguous = false;
	struct reel_jit_code *code = choose(&jit->dumped, address, time, is_ambiguous);
	return code ? code : choose(&jit->mapped, address, time, is_ambiguous);
}

void reel_jit_release(struct reel_jit *jit)
{
	reel_vec_release(&jit->dumped);
	reel_vec_release(&jit->mapped);
	reel_buffer_release(&jit->dump);
	reel_buffer_release(&jit->map);
	reel_buffer_release(&jit->growth);
}
