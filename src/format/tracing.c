#include "format/tracing.h"

#include "base/table.h"
#include "base/vec.h"

static const char magic[] = "\027\010\104tracing";
static const char ftrace_system[] = "ftrace";

struct parsed {
	struct reel_tracing tracing;
	REEL_VEC(struct reel_tracepoint) tracepoints;
	struct reel_arena arena; // Holds all that `tracing` points to, but for the array above.
};

void reel_tracing_free(struct reel_tracing *tracing)
{
	if (!tracing)
		return;
	struct parsed *parsed = REEL_CONTAINER(tracing, struct parsed, tracing);
	reel_tracing_free(tracing->earlier);
	reel_vec_release(&parsed->tracepoints);
	reel_arena_release(&parsed->arena);
	free(parsed);
}

static struct reel_error *keep(struct parsed *parsed, struct reel_cursor *cursor, uint64_t size,
			       struct reel_bytes *kept)
{
	*kept = reel_cursor_bytes(cursor, size);
	kept->data = (const uint8_t *)reel_arena_string(&parsed->arena, (const char *)kept->data, kept->size);
	return kept->data ? NULL : reel_error_nomem();
}

static struct reel_error *read_system(struct parsed *parsed, struct reel_cursor *cursor, const char *name)
{
	const char *system = reel_arena_string(&parsed->arena, name, strlen(name));
	REEL_TRY_ALLOC(system);
	for (uint32_t count = reel_cursor_u32(cursor); count && !cursor->failed; count--) {
		struct reel_tracepoint tracepoint;
		struct reel_bytes text = reel_cursor_bytes(cursor, reel_cursor_u64(cursor));
		REEL_TRY(reel_tracepoint_parse(text, &parsed->tracing, &parsed->arena, &tracepoint));
		tracepoint.system = system;
		if (tracepoint.name)
			REEL_TRY_ALLOC(reel_vec_push(&parsed->tracepoints, tracepoint));
	}
	return NULL;
}

static struct reel_error *read_sections(struct parsed *parsed, struct reel_cursor *cursor)
{
	struct reel_tracing *tracing = &parsed->tracing;
	reel_cursor_string(cursor);
	REEL_TRY(keep(parsed, cursor, reel_cursor_u64(cursor), &tracing->header_page));
	reel_cursor_string(cursor);
	REEL_TRY(keep(parsed, cursor, reel_cursor_u64(cursor), &tracing->header_event));
	REEL_TRY(read_system(parsed, cursor, ftrace_system));
	for (uint32_t count = reel_cursor_u32(cursor); count && !cursor->failed; count--)
		REEL_TRY(read_system(parsed, cursor, reel_cursor_string(cursor)));
	if (cursor->failed)
		return reel_error_new(REEL_ERR_CORRUPT, "the tracepoint formats are cut short");
	// Older versions end sooner.
	REEL_TRY(keep(parsed, cursor, reel_cursor_u32(cursor), &tracing->kallsyms));
	REEL_TRY(keep(parsed, cursor, reel_cursor_u32(cursor), &tracing->printk_formats));
	return keep(parsed, cursor, reel_cursor_u64(cursor), &tracing->saved_cmdlines);
}

struct reel_error *reel_tracing_parse(struct reel_bytes blob, struct reel_tracing **out)
{
	struct reel_cursor cursor = reel_cursor_make(blob.data, blob.size, false);
	struct reel_bytes start = reel_cursor_bytes(&cursor, strlen(magic));
	if (!start.size || memcmp(start.data, magic, start.size) != 0)
		return reel_error_new(REEL_ERR_CORRUPT, "the tracepoint formats do not start with their signature");
	struct parsed *parsed = calloc(1, sizeof *parsed);
	REEL_TRY_ALLOC(parsed);
	REEL_AUTO(reel_tracing) tracing = &parsed->tracing;
	reel_cursor_string(&cursor); // The version.
	tracing->big_endian = reel_cursor_u8(&cursor);
	tracing->long_size = reel_cursor_u8(&cursor) == 4 ? 4 : 8;
	cursor.swap = tracing->big_endian != REEL_HOST_BIG_ENDIAN;
	tracing->page_size = reel_cursor_u32(&cursor);
	REEL_TRY(read_sections(parsed, &cursor));
	tracing->tracepoints = parsed->tracepoints.items;
	tracing->count = parsed->tracepoints.count;
	*out = REEL_TAKE(tracing);
	return NULL;
}

const struct reel_tracepoint *reel_tracing_find(const struct reel_tracing *tracing, uint64_t id)
{
	for (size_t i = 0; tracing && i < tracing->count; i++)
		if (tracing->tracepoints[i].id == id)
			return &tracing->tracepoints[i];
	return NULL;
}

static void put_string(struct reel_buffer *out, const char *text)
{
	reel_buffer_add(out, text, strlen(text) + 1);
}

static void put_sized(struct reel_buffer *out, struct reel_bytes bytes, bool is_wide)
{
	if (is_wide)
		reel_buffer_u64(out, bytes.size);
	else
		reel_buffer_u32(out, bytes.size);
	reel_buffer_add(out, bytes.data, bytes.size);
}

static void put_system(const struct reel_tracing *tracing, const char *system, struct reel_buffer *out)
{
	uint32_t count = 0;
	for (size_t i = 0; i < tracing->count; i++)
		count += strcmp(tracing->tracepoints[i].system, system) == 0;
	reel_buffer_u32(out, count);
	for (size_t i = 0; i < tracing->count; i++) {
		const char *format = tracing->tracepoints[i].format;
		if (strcmp(tracing->tracepoints[i].system, system) == 0)
			put_sized(out, (struct reel_bytes){ (const uint8_t *)format, strlen(format) }, true);
	}
}

/* Whether this is the first tracepoint of a system that is listed by name. */
static bool opens_system(const struct reel_tracing *tracing, size_t index)
{
	const char *system = tracing->tracepoints[index].system;
	for (size_t i = index; i--;)
		if (strcmp(tracing->tracepoints[i].system, system) == 0)
			return false;
	return strcmp(system, ftrace_system) != 0;
}

void reel_tracing_encode(const struct reel_tracing *tracing, struct reel_buffer *out)
{
	bool outer_swap = out->swap;
	out->swap = tracing->big_endian != REEL_HOST_BIG_ENDIAN;
	reel_buffer_text(out, magic);
	put_string(out, "0.6");
	reel_buffer_add(out, (uint8_t[]){ tracing->big_endian, tracing->long_size }, 2);
	reel_buffer_u32(out, tracing->page_size);
	put_string(out, "header_page");
	put_sized(out, tracing->header_page, true);
	put_string(out, "header_event");
	put_sized(out, tracing->header_event, true);
	put_system(tracing, ftrace_system, out);
	uint32_t system_count = 0;
	for (size_t i = 0; i < tracing->count; i++)
		system_count += opens_system(tracing, i);
	reel_buffer_u32(out, system_count);
	for (size_t i = 0; i < tracing->count; i++) {
		if (opens_system(tracing, i)) {
			put_string(out, tracing->tracepoints[i].system);
			put_system(tracing, tracing->tracepoints[i].system, out);
		}
	}
	put_sized(out, tracing->kallsyms, false);
	put_sized(out, tracing->printk_formats, false);
	put_sized(out, tracing->saved_cmdlines, true);
	out->swap = outer_swap;
}
