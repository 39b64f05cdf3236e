#include "text/call_paths.h"

#include "format/probe_format.h"
#include "format/sample.h"

#define MAX_BYTES_A_CALL REEL_KIB(16)
#define MAX_THREADS 65536

bool reel_event_has_paths(const struct reel_event *event)
{
	const struct reel_tracepoint *format = event->tracepoint;
	if (!format || !(event->attr.sample_type & PERF_SAMPLE_RAW))
		return false;
	return !strcmp(format->system, "syscalls") ||
	       (reel_probe_kind_of_event(event) == REEL_KRETPROBE && !strcmp(format->name, "getname_flags"));
}

/** The field with the address of a text: "filename" for "__filename_val". */
static const struct reel_field *pointer_of(const struct reel_tracepoint *format, const char *text)
{
	if (!strcmp(text, "path"))
		return reel_tracepoint_field(format, "pointer");
	for (size_t i = 0; i < format->field_count && !strncmp(text, "__", 2); i++) {
		size_t length = strlen(format->fields[i].name);
		if (!strncmp(text + 2, format->fields[i].name, length) && !strcmp(text + 2 + length, "_val"))
			return &format->fields[i];
	}
	return NULL;
}

static struct reel_error *add(struct reel_call_paths *paths, uint32_t tid, uint64_t address, struct reel_bytes text)
{
	if (paths->by_tid.count >= MAX_THREADS) // The ends of their calls are not being recorded.
		reel_call_paths_release(paths);
	union reel_value *slot = reel_table_put(&paths->by_tid, tid);
	REEL_TRY_ALLOC(slot && (slot->pointer || (slot->pointer = calloc(1, sizeof(struct reel_buffer)))));
	struct reel_buffer *known = slot->pointer;
	if (known->size > MAX_BYTES_A_CALL)
		known->size = 0;
	reel_buffer_u64(known, address);
	reel_buffer_add(known, text.data, text.size);
	reel_buffer_char(known, 0);
	return reel_buffer_check(known);
}

struct reel_error *reel_call_paths_see(struct reel_call_paths *paths, const struct reel_record *record)
{
	if (record->type != REEL_RECORD_SAMPLE || !reel_event_has_paths(record->event))
		return NULL;
	const struct reel_tracepoint *format = record->event->tracepoint;
	struct reel_bytes raw = reel_sample_raw(record), text;
	for (const struct reel_field *field = format->fields; field < format->fields + format->field_count; field++) {
		const struct reel_field *pointer = field->is_text ? pointer_of(format, field->name) : NULL;
		uint64_t address;
		if (!pointer || !reel_field_number(pointer, raw, &address) || !reel_field_bytes(field, raw, &text) ||
		    !text.size)
			continue;
		if (text.size != strlen(REEL_PROBE_UNREADABLE) ||
		    memcmp(text.data, REEL_PROBE_UNREADABLE, text.size) != 0)
			REEL_TRY(add(paths, reel_sample_tid(record), address, text));
	}
	return NULL;
}

void reel_call_paths_take(struct reel_call_paths *paths, uint32_t tid, struct reel_buffer *taken)
{
	REEL_AUTO_FREE struct reel_buffer *known = reel_table_get(&paths->by_tid, tid);
	if (!known)
		return;
	*taken = *known;
	reel_table_remove(&paths->by_tid, tid);
}

const char *reel_call_path_at(struct reel_bytes taken, uint64_t address)
{
	const char *found = NULL; // The last one, in case the end of an earlier call was lost.
	for (struct reel_cursor cursor = reel_cursor_make(taken.data, taken.size, false);;) {
		uint64_t own = reel_cursor_u64(&cursor);
		const char *text = reel_cursor_string(&cursor);
		if (cursor.failed)
			return found;
		found = own == address ? text : found;
	}
}

void reel_call_paths_release(struct reel_call_paths *paths)
{
	REEL_EACH_ENTRY(slot, &paths->by_tid) {
		if (slot->value.pointer)
			reel_buffer_release(slot->value.pointer);
		free(slot->value.pointer);
	}
	reel_table_release(&paths->by_tid);
}
