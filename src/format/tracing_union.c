#include "format/tracing_union.h"

#include <inttypes.h>

#define MAX_ID UINT16_MAX // A payload's common_type has 16 bits.

/** Where the number after "ID:" starts, and where its line ends. Both are the text's end if it has none. */
static void find_id(const char *format, const char **start, const char **end)
{
	static const char LABEL[] = "\nID:";
	const char *line = strstr(format, LABEL);
	*start = line ? line + strlen(LABEL) : format + strlen(format);
	*end = *start + strcspn(*start, "\n");
}

bool reel_tracepoint_matches(const struct reel_tracepoint *a, const struct reel_tracepoint *b)
{
	const char *start, *after_a, *after_b;
	find_id(a->format, &start, &after_a);
	find_id(b->format, &start, &after_b);
	return !strcmp(a->system, b->system) && !strcmp(a->name, b->name) && !strcmp(after_a, after_b);
}

static bool is_taken(const struct reel_tracing_union *all, uint64_t id)
{
	REEL_EACH(format, &all->formats)
		if (format->id == id)
			return true;
	return false;
}

uint64_t reel_tracing_union_free_id(const struct reel_tracing_union *all, uint64_t wanted)
{
	while (is_taken(all, wanted))
		wanted = wanted == MAX_ID ? 1 : wanted + 1;
	return wanted;
}

struct reel_error *reel_tracing_union_put(struct reel_tracing_union *all, const struct reel_tracing *from,
					  const struct reel_tracepoint *format, uint64_t id)
{
	if (all->formats.count >= REEL_MAX_EVENTS)
		return reel_error_new(REEL_ERR_LIMIT, "more than %d tracepoint formats", REEL_MAX_EVENTS);
	struct reel_tracepoint added = *format;
	if (id != format->id) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		const char *start, *end;
		find_id(format->format, &start, &end);
		reel_buffer_printf(&text, "%.*s %" PRIu64 "%s", (int)(start - format->format), format->format, id, end);
		REEL_TRY(reel_buffer_check(&text));
		added.id = id;
		REEL_TRY_ALLOC(added.format = reel_arena_string(&all->texts, (const char *)text.data, text.size));
	}
	all->base = all->base ?: from;
	REEL_TRY_ALLOC(reel_vec_push(&all->formats, added));
	return NULL;
}

struct reel_error *reel_tracing_union_add(struct reel_tracing_union *all, const struct reel_tracing *from,
					  const struct reel_tracepoint *format, uint64_t *id)
{
	REEL_EACH(known, &all->formats) {
		if (reel_tracepoint_matches(known, format)) {
			*id = known->id;
			return NULL;
		}
	}
	*id = reel_tracing_union_free_id(all, *id);
	return reel_tracing_union_put(all, from, format, *id);
}

struct reel_error *reel_tracing_union_store(const struct reel_tracing_union *all, struct reel_meta *meta)
{
	if (!all->base)
		return NULL;
	struct reel_tracing tracing = *all->base;
	tracing.tracepoints = all->formats.items;
	tracing.count = all->formats.count;
	REEL_LOCAL(reel_buffer) blob = { .swap = meta->swap };
	reel_tracing_encode(&tracing, &blob);
	REEL_TRY(reel_buffer_check(&blob));
	return reel_meta_set_feature(meta, REEL_FEATURE_TRACING_DATA, reel_buffer_bytes(&blob));
}

void reel_tracing_union_release(struct reel_tracing_union *all)
{
	reel_vec_release(&all->formats);
	reel_arena_release(&all->texts);
}
