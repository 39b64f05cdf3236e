#include "format/meta.h"

#include "format/tracing.h"

#define NEAR_ID_REACH (UINT64_C(1) << 20)

struct reel_meta *reel_meta_new(bool swap)
{
	struct reel_meta *meta = calloc(1, sizeof *meta);
	if (meta)
		meta->swap = swap;
	return meta;
}

static void free_event(struct reel_event *event)
{
	if (!event)
		return;
	free(event->name);
	reel_vec_release(&event->ids);
	free(event);
}

void reel_meta_free(struct reel_meta *meta)
{
	if (!meta)
		return;
	REEL_EACH(event, &meta->events)
		free_event(*event);
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		free((void *)meta->features[feature].data);
	reel_tracing_free(meta->tracing);
	reel_vec_release(&meta->events);
	reel_vec_release(&meta->near_ids);
	reel_table_release(&meta->by_id);
	free(meta);
}

/* Gives the field's offset and steps over it, or gives 0 if the event lacks it. */
static uint8_t place(uint64_t sample_type, uint64_t bit, uint8_t *offset)
{
	if (!(sample_type & bit))
		return 0;
	*offset += 8;
	return *offset - 8;
}

void reel_event_set_attr(struct reel_event *event, const struct reel_attr *attr)
{
	struct reel_layout layout = { .swap = event->meta->swap };
	uint64_t type = attr->sample_type;
	uint8_t at = REEL_RECORD_HEADER_SIZE;
	uint8_t identifier = place(type, PERF_SAMPLE_IDENTIFIER, &at);
	layout.ip = place(type, PERF_SAMPLE_IP, &at);
	layout.tid = place(type, PERF_SAMPLE_TID, &at);
	layout.time = place(type, PERF_SAMPLE_TIME, &at);
	layout.addr = place(type, PERF_SAMPLE_ADDR, &at);
	layout.id = place(type, PERF_SAMPLE_ID, &at);
	layout.stream_id = place(type, PERF_SAMPLE_STREAM_ID, &at);
	layout.cpu = place(type, PERF_SAMPLE_CPU, &at);
	layout.period = place(type, PERF_SAMPLE_PERIOD, &at);
	layout.id = identifier ? identifier : layout.id;
	layout.fixed_size = at;

	type = reel_attr_has(attr, REEL_ATTR_SAMPLE_ID_ALL) ? type : 0;
	at = 8;
	identifier = place(type, PERF_SAMPLE_IDENTIFIER, &at);
	layout.trailer_cpu = place(type, PERF_SAMPLE_CPU, &at);
	layout.trailer_stream_id = place(type, PERF_SAMPLE_STREAM_ID, &at);
	layout.trailer_id = place(type, PERF_SAMPLE_ID, &at);
	layout.trailer_time = place(type, PERF_SAMPLE_TIME, &at);
	layout.trailer_tid = place(type, PERF_SAMPLE_TID, &at);
	layout.trailer_id = identifier ? identifier : layout.trailer_id;
	layout.trailer_size = at - 8;

	event->attr = *attr;
	event->layout = layout;
}

struct reel_error *reel_event_rename(struct reel_event *event, const char *name)
{
	char *copy = strdup(name);
	REEL_TRY_ALLOC(copy);
	free(event->name);
	event->name = copy;
	event->name_is_guessed = false;
	return NULL;
}

/* Ties the event to its format, and guesses its name if it has no given one. */
static struct reel_error *describe(struct reel_event *event)
{
	if (event->attr.type == PERF_TYPE_TRACEPOINT)
		event->tracepoint = reel_tracing_find(event->meta->tracing, event->attr.config);
	if (event->name && !event->name_is_guessed)
		return NULL;
	REEL_LOCAL(reel_buffer) name = { 0 };
	if (event->tracepoint)
		reel_buffer_printf(&name, "%s:%s", event->tracepoint->system, event->tracepoint->name);
	else
		reel_attr_name(&event->attr, &name);
	REEL_TRY(reel_event_rename(event, reel_buffer_string(&name)));
	event->name_is_guessed = true;
	return reel_buffer_check(&name);
}

struct reel_error *reel_meta_add_event(struct reel_meta *meta, const struct reel_attr *attr, const char *name,
				       struct reel_event **added)
{
	if (meta->events.count >= REEL_MAX_EVENTS)
		return reel_error_new(REEL_ERR_LIMIT, "more than %d events, which is the limit", REEL_MAX_EVENTS);
	REEL_TRY_ALLOC(reel_vec_reserve(&meta->events, meta->events.count + 1));
	struct reel_event *event = calloc(1, sizeof *event);
	REEL_TRY_ALLOC(event);
	event->meta = meta;
	event->index = event->kind = meta->events.count;
	reel_event_set_attr(event, attr);
	struct reel_error *error = name ? reel_event_rename(event, name) : NULL;
	if (error || (error = describe(event))) {
		free_event(event);
		return error;
	}
	meta->events.items[meta->events.count++] = event;
	if (added)
		*added = event;
	return NULL;
}

struct reel_error *reel_meta_add_id(struct reel_meta *meta, struct reel_event *event, uint64_t id)
{
	REEL_TRY_ALLOC(reel_vec_reserve(&event->ids, event->ids.count + 1));
	if (!meta->by_id.count)
		meta->first_near_id = id;
	union reel_value *owner = reel_table_put(&meta->by_id, id);
	REEL_TRY_ALLOC(owner);
	if (owner->pointer != event)
		event->ids.items[event->ids.count++] = id;
	if (owner->pointer)
		return NULL;
	owner->pointer = event;
	uint64_t near = id - meta->first_near_id;
	if (near < NEAR_ID_REACH) {
		REEL_TRY_ALLOC(near < meta->near_ids.count || reel_vec_resize(&meta->near_ids, near + 1));
		meta->near_ids.items[near] = event;
	}
	return NULL;
}

uint64_t reel_meta_unused_id(const struct reel_meta *meta)
{
	uint64_t id = 0;
	REEL_EACH(event, &meta->events)
		REEL_EACH(used, &(*event)->ids)
			id = REEL_MAX(id, *used);
	do
		id++; // It wraps only for a hostile file.
	while (!id || reel_table_find(&meta->by_id, id));
	return id;
}

struct reel_event *reel_meta_find_event(const struct reel_meta *meta, const char *name)
{
	REEL_EACH(event, &meta->events)
		if (strcmp((*event)->name, name) == 0)
			return *event;
	return NULL;
}

const char *reel_feature_read_string(struct reel_cursor *cursor)
{
	struct reel_bytes bytes = reel_cursor_bytes(cursor, reel_cursor_u32(cursor));
	if (bytes.size && memchr(bytes.data, 0, bytes.size))
		return (const char *)bytes.data;
	cursor->failed |= bytes.size != 0;
	return "";
}

/* Names are applied by position, as perf does. An event that was given a name keeps it. */
static struct reel_error *apply_event_names(struct reel_meta *meta, struct reel_bytes body)
{
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	uint32_t count = reel_cursor_u32(&cursor), attr_size = reel_cursor_u32(&cursor);
	for (size_t i = 0; i < count && i < meta->events.count && !cursor.failed; i++) {
		reel_cursor_bytes(&cursor, attr_size);
		uint32_t id_count = reel_cursor_u32(&cursor);
		const char *name = reel_feature_read_string(&cursor);
		reel_cursor_array(&cursor, id_count, sizeof(uint64_t));
		if (!cursor.failed && *name && meta->events.items[i]->name_is_guessed)
			REEL_TRY(reel_event_rename(meta->events.items[i], name));
	}
	return cursor.failed ? reel_error_new(REEL_ERR_CORRUPT, "the event names are cut short") : NULL;
}

static struct reel_error *apply_tracing(struct reel_meta *meta, struct reel_bytes body)
{
	struct reel_tracing *tracing;
	REEL_TRY(reel_tracing_parse(body, &tracing));
	reel_meta_drop_feature(meta, REEL_FEATURE_TRACING_DATA);
	meta->tracing = tracing;
	REEL_EACH(event, &meta->events)
		REEL_TRY(describe(*event));
	return NULL;
}

struct reel_error *reel_meta_set_feature(struct reel_meta *meta, unsigned feature, struct reel_bytes body)
{
	if (feature >= REEL_FEATURE_END)
		return reel_error_new(REEL_ERR_CORRUPT, "there is no feature %u", feature);
	REEL_AUTO_FREE uint8_t *copy = malloc(body.size + 1);
	REEL_TRY_ALLOC(copy);
	if (body.size)
		memcpy(copy, body.data, body.size);
	body.data = copy;
	if (feature == REEL_FEATURE_TRACING_DATA)
		REEL_TRY(apply_tracing(meta, body));
	else if (feature == REEL_FEATURE_EVENT_DESC)
		REEL_TRY(apply_event_names(meta, body));
	free((void *)meta->features[feature].data);
	meta->features[feature] = (struct reel_bytes){ REEL_TAKE(copy), body.size };
	return NULL;
}

struct reel_error *reel_meta_extend_feature(struct reel_meta *meta, unsigned feature, struct reel_bytes more)
{
	struct reel_bytes *body = &meta->features[feature];
	uint8_t *longer = realloc((void *)body->data, body->size + more.size + 1);
	REEL_TRY_ALLOC(longer);
	if (more.size)
		memcpy(longer + body->size, more.data, more.size);
	*body = (struct reel_bytes){ longer, body->size + more.size };
	return NULL;
}

void reel_meta_drop_feature(struct reel_meta *meta, unsigned feature)
{
	free((void *)meta->features[feature].data);
	meta->features[feature] = (struct reel_bytes){ 0 };
	if (feature != REEL_FEATURE_TRACING_DATA)
		return;
	REEL_EACH(event, &meta->events)
		if ((*event)->attr.type == PERF_TYPE_TRACEPOINT)
			(*event)->tracepoint = NULL;
	reel_tracing_free(REEL_TAKE(meta->tracing));
}

struct reel_error *reel_meta_clone(const struct reel_meta *meta, struct reel_meta **clone)
{
	REEL_AUTO(reel_meta) copy = reel_meta_new(meta->swap);
	REEL_TRY_ALLOC(copy);
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		if (meta->features[feature].data)
			REEL_TRY(reel_meta_set_feature(copy, feature, meta->features[feature]));
	REEL_EACH(original, &meta->events) {
		struct reel_event *event;
		REEL_TRY(reel_meta_add_event(copy, &(*original)->attr, (*original)->name, &event));
		event->name_is_guessed = (*original)->name_is_guessed;
		event->kind = (*original)->kind;
		event->input = (*original)->input;
		if (event->attr.type != PERF_TYPE_TRACEPOINT)
			event->tracepoint = (*original)->tracepoint; // A synthetic event's description is static.
		REEL_EACH(id, &(*original)->ids)
			REEL_TRY(reel_meta_add_id(copy, event, *id));
	}
	*clone = REEL_TAKE(copy);
	return NULL;
}
