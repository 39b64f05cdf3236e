#include "store/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/completion.h"
#include "format/features.h"
#include "format/resync.h"
#include "store/source.h"

#define LONGEST_START REEL_MIB(64)

enum {
	UPDATE_NAME = 2,
	SIMPLEPERF_SPLIT = 32772, // Pieces of a record that is too long for its header.
	SIMPLEPERF_SPLIT_END,
	SIMPLEPERF_EVENT_IDS,
	SIMPLEPERF_TRACING_DATA = 32777,
	SIMPLEPERF_FEATURE_META_INFO = 129,
};

static void add_flaw(struct reel_input *input, uint64_t offset, const char *reason)
{
	reel_input_add_damage(input, (struct reel_damage){ input->source->files.items[0].path, offset, 0, reason });
}

struct reel_error *reel_describe_feature(struct reel_input *input, unsigned feature, struct reel_bytes body,
					 uint64_t offset)
{
	REEL_AUTO(reel_error) error = reel_meta_set_feature(input->meta, feature, body);
	if (!error || error->code != REEL_ERR_CORRUPT)
		return REEL_TAKE(error);
	add_flaw(input, offset,
		 feature == REEL_FEATURE_TRACING_DATA ? "malformed tracepoint formats" : "malformed event names");
	return NULL;
}

static struct reel_error *apply_attr(struct reel_input *input, struct reel_cursor body, uint64_t offset)
{
	struct reel_meta *meta = input->meta;
	struct reel_attr attr;
	struct reel_event *event = NULL;
	if (!reel_attr_decode((struct reel_bytes){ body.at, body.left }, meta->swap, &attr)) {
		add_flaw(input, offset, "a malformed event description");
		return NULL;
	}
	reel_cursor_bytes(&body, attr.size);
	if (body.left >= 8) // Two pipes that were joined, or a writer that repeats itself.
		event = reel_meta_event_by_id(meta, reel_load64(body.at, meta->swap));
	if (!event)
		REEL_TRY(reel_meta_add_event(meta, &attr, NULL, &event));
	while (body.left >= 8)
		REEL_TRY(reel_meta_add_id(meta, event, reel_cursor_u64(&body)));
	meta->forgives_ids = meta->events.count == 1;
	return NULL;
}

static struct reel_error *apply_carried(struct reel_input *input, struct reel_cursor body, uint64_t offset)
{
	struct reel_carried_feature carried;
	if (!reel_carried_feature_decode(body, &carried))
		return NULL;
	if (carried.feature == REEL_FEATURE_COMPLETION && !input->completion_offset)
		input->completion_offset = offset;
	return (carried.continues ? reel_meta_extend_feature : reel_meta_set_feature)(input->meta, carried.feature,
										      carried.body);
}

/* Each entry gives an event id, the number of its ring, a CPU and a thread. */
static void count_rings(struct reel_input *input, struct reel_cursor body)
{
	for (uint64_t count = reel_cursor_u64(&body); count && !body.failed; count--) {
		reel_cursor_u64(&body);
		uint64_t ring = reel_cursor_u64(&body);
		reel_cursor_bytes(&body, 2 * sizeof(uint64_t));
		if (ring < REEL_MAX_CPUS)
			input->ring_count = REEL_MAX(input->ring_count, (uint32_t)ring + 1);
	}
}

static struct reel_error *apply_update(struct reel_meta *meta, struct reel_cursor body)
{
	uint64_t kind = reel_cursor_u64(&body), id = reel_cursor_u64(&body);
	const char *name = reel_cursor_string(&body);
	struct reel_event *event = meta->events.count == 1 ? meta->events.items[0] : reel_meta_event_by_id(meta, id);
	return kind == UPDATE_NAME && *name && event && event->name_is_guessed ? reel_event_rename(event, name) : NULL;
}

static struct reel_error *apply_event_ids(struct reel_meta *meta, struct reel_cursor body)
{
	for (uint64_t count = reel_cursor_u64(&body); count && body.left >= 16; count--) {
		uint64_t index = reel_cursor_u64(&body), id = reel_cursor_u64(&body);
		if (index < meta->events.count)
			REEL_TRY(reel_meta_add_id(meta, meta->events.items[index], id));
	}
	return NULL;
}

static struct reel_error *apply_tracing(struct reel_input *input, struct reel_cursor body, size_t header_size,
					uint64_t offset)
{
	enum { PADDED_HEADER = 16 };
	uint32_t size = reel_cursor_u32(&body);
	if (header_size == PADDED_HEADER)
		reel_cursor_u32(&body);
	if (input->meta->tracing)
		return NULL;
	return reel_describe_feature(input, REEL_FEATURE_TRACING_DATA, reel_cursor_bytes(&body, size), offset);
}

static struct reel_error *apply_feature(struct reel_input *input, struct reel_cursor body, uint64_t offset)
{
	uint64_t feature = reel_cursor_u64(&body);
	if (!body.left || feature >= REEL_FEATURE_END) // An empty one marks their end.
		return NULL;
	return reel_describe_feature(input, feature, reel_cursor_bytes(&body, body.left), offset);
}

struct reel_error *reel_describe_record(struct reel_input *input, struct reel_bytes record, uint64_t offset)
{
	struct reel_cursor body = reel_cursor_make(record.data, record.size, input->meta->swap);
	uint32_t type = reel_cursor_u32(&body);
	reel_cursor_u16(&body);
	size_t header_size = reel_cursor_u16(&body);
	// A file's own header has the last word on its events.
	bool takes_events = input->form == REEL_FORM_PIPE || input->lacks_attrs;
	switch (type) {
	case REEL_RECORD_HEADER_ATTR:
		return takes_events ? apply_attr(input, body, offset) : NULL;
	case REEL_RECORD_HEADER_FEATURE:
		return takes_events ? apply_feature(input, body, offset) : NULL;
	case REEL_RECORD_HEADER_BUILD_ID:
		return reel_meta_extend_feature(input->meta, REEL_FEATURE_BUILD_ID, record);
	case REEL_RECORD_HEADER_EVENT_TYPE:
		return takes_events ? apply_carried(input, body, offset) : NULL;
	case REEL_RECORD_ID_INDEX:
		count_rings(input, body);
		return NULL;
	case REEL_RECORD_EVENT_UPDATE:
		return apply_update(input->meta, body);
	case REEL_RECORD_HEADER_TRACING_DATA:
	case SIMPLEPERF_TRACING_DATA:
		return apply_tracing(input, body, header_size, offset);
	case SIMPLEPERF_EVENT_IDS:
		return apply_event_ids(input->meta, body);
	default:
		return NULL;
	}
}

/* Makes the record that is `at` bytes ahead available. It is empty if there is no whole one. */
static struct reel_error *peek_record(const struct reel_meta *meta, struct reel_tape *tape, size_t at,
				      struct reel_bytes *record)
{
	enum { LONGEST_TRACING_HEADER = 16 };
	*record = (struct reel_bytes){ 0 };
	REEL_TRY(reel_tape_want(tape, at + REEL_RECORD_HEADER_SIZE));
	struct reel_bytes ahead = reel_tape_ahead(tape);
	if (!ahead.data || ahead.size < at + REEL_RECORD_HEADER_SIZE ||
	    !reel_header_is_sane(meta, (struct reel_bytes){ ahead.data + at, ahead.size - at }))
		return NULL;
	uint32_t type = reel_load32(ahead.data + at, meta->swap);
	uint64_t size = reel_load16(ahead.data + at + 6, meta->swap);
	REEL_TRY(reel_tape_want(tape, at + size));
	ahead = reel_tape_ahead(tape);
	if (type == REEL_RECORD_HEADER_TRACING_DATA && size >= 12 && size <= LONGEST_TRACING_HEADER && ahead.data &&
	    ahead.size >= at + size) {
		size += reel_load32(ahead.data + at + REEL_RECORD_HEADER_SIZE, meta->swap);
		REEL_TRY(reel_tape_want(tape, REEL_MIN(at + size, 2 * LONGEST_START)));
		ahead = reel_tape_ahead(tape);
	}
	if (ahead.size >= at + size)
		*record = (struct reel_bytes){ ahead.data + at, size };
	return NULL;
}

struct reel_error *reel_describe_start(struct reel_input *input, struct reel_tape *tape)
{
	REEL_LOCAL(reel_buffer) pieces = { 0 };
	struct reel_bytes record;
	size_t at = 0;
	for (; at < LONGEST_START; at += record.size) {
		REEL_TRY(peek_record(input->meta, tape, at, &record));
		uint32_t type = record.data ? reel_load32(record.data, input->meta->swap) : 0;
		bool is_compressed = type == REEL_RECORD_COMPRESSED || type == REEL_RECORD_COMPRESSED2;
		input->is_compressed |= is_compressed;
		if (!type || is_compressed || type == REEL_RECORD_SAMPLE || type == REEL_RECORD_AUXTRACE)
			break;
		if (type == SIMPLEPERF_SPLIT) {
			reel_buffer_add(&pieces, record.data + REEL_RECORD_HEADER_SIZE,
					record.size - REEL_RECORD_HEADER_SIZE);
			continue;
		}
		REEL_TRY(reel_describe_record(input, type == SIMPLEPERF_SPLIT_END ? reel_buffer_bytes(&pieces) : record,
					      tape->offset + at));
		pieces.size = 0;
	}
	input->described_until = at;
	input->is_compressed |= input->meta->features[REEL_FEATURE_COMPRESSED].data != NULL;
	return reel_buffer_check(&pieces);
}

/* The feature is pairs of strings. One value has a line "NAME,TYPE,CONFIG" for each event. */
static struct reel_error *apply_simpleperf_names(struct reel_meta *meta)
{
	struct reel_bytes info = meta->features[SIMPLEPERF_FEATURE_META_INFO];
	struct reel_cursor pairs = reel_cursor_make(info.data, info.size, false);
	const char *value = "";
	while (pairs.left && !*value) {
		bool is_wanted = strcmp(reel_cursor_string(&pairs), "event_type_info") == 0;
		const char *text = reel_cursor_string(&pairs);
		value = is_wanted ? text : "";
	}
	REEL_EACH(event, &meta->events) {
		char numbers[48];
		snprintf(numbers, sizeof numbers, ",%u,%" PRIu64, (*event)->attr.type, (*event)->attr.config);
		const char *end = (*event)->name_is_guessed && (*event)->attr.type > PERF_TYPE_SOFTWARE ?
					  strstr(value, numbers) :
					  NULL;
		if (!end || (end[strlen(numbers)] && end[strlen(numbers)] != '\n'))
			continue;
		const char *start = memrchr(value, '\n', end - value);
		start = start ? start + 1 : value;
		REEL_AUTO_FREE char *name = strndup(start, end - start);
		REEL_TRY_ALLOC(name);
		REEL_TRY(reel_event_rename(*event, name));
	}
	return NULL;
}

struct reel_error *reel_describe_finish(struct reel_input *input)
{
	const uint64_t hiperf_server_pids = UINT64_C(1) << 31; // Comes after the fields that we read.
	REEL_EACH(event, &input->meta->events) {
		uint64_t unknown = (*event)->attr.sample_type & ~(REEL_SAMPLE_KNOWN_BITS | hiperf_server_pids);
		if (unknown)
			return reel_error_new(
				REEL_ERR_UNSUPPORTED,
				"%s: samples of %s have fields that this version cannot decode (sample_type 0x%" PRIx64
				"); the file is damaged, or needs a newer perfreel",
				input->path, (*event)->name, unknown);
	}
	return apply_simpleperf_names(input->meta);
}
