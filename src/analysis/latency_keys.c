#include "analysis/latency_keys.h"

#include "base/scanner.h"

enum { MAX_KEYS = 8 };

struct key {
	struct reel_expr *expr;	    // Owned.
	struct reel_expr *own;	    // Owned. For a lone name such as comm, the sample's own @comm; else NULL.
	struct reel_table formulas; // Owned; by event, for the events that have what the key names.
};

struct reel_latency_keys {
	struct key items[MAX_KEYS];
	size_t count;
};

/** "pid" is the span's own, as in every other command's --sort. A start's field of that name is "(pid)". */
static struct reel_error *parse_own(struct key *key)
{
	static const char *const names[] = { "@comm", "@pid", "@tid", "@cpu" };
	for (size_t i = 0; i < REEL_COUNT(names); i++)
		if (!strcmp(reel_expr_text(key->expr), names[i] + 1))
			return reel_expr_parse(names[i], &key->own);
	return NULL;
}

struct reel_error *reel_latency_keys_parse(const char *text, struct reel_latency_keys **keys)
{
	REEL_AUTO(reel_latency_keys) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	for (size_t at = 0; text; at++) {
		if (made->count == MAX_KEYS)
			return reel_error_new(REEL_ERR_USAGE, "--by takes at most %d fields", MAX_KEYS);
		struct key *key = &made->items[made->count++];
		struct reel_error *error = reel_expr_parse_prefix(text, &at, &key->expr);
		if (error)
			return reel_error_context(error, "--by");
		REEL_TRY(parse_own(key));
		if (!text[at])
			break;
		if (text[at] != ',')
			return reel_fail_at(text, at, "--by: expected a comma");
	}
	*keys = REEL_TAKE(made);
	return NULL;
}

static bool is_asked_for(const struct reel_spans *spans, const struct reel_event *event)
{
	for (size_t i = 0; reel_span_role(event) == REEL_ROLE_SPAN && i < reel_spans_count(spans); i++)
		if (!strcmp(reel_spans_counts(spans, i).name, reel_span_name(event)))
			return true;
	return false;
}

static struct reel_error *bind_key(struct key *key, const struct reel_recording *recording,
				   const struct reel_spans *spans)
{
	REEL_AUTO(reel_error) complaint = NULL;
	bool is_served = false;
	REEL_EACH(part, &recording->parts) {
		const struct reel_meta *meta = part->input->meta;
		for (size_t i = 0; i < meta->events.count; i++) {
			const struct reel_event *event = meta->events.items[i];
			if (!is_asked_for(spans, event) && !reel_spans_reads(spans, event))
				continue;
			REEL_AUTO(reel_formula) formula = NULL;
			REEL_AUTO(reel_error) error =
				reel_expr_bind(key->own ? key->own : key->expr, event, NULL, &formula);
			if (error) {
				if (!complaint)
					complaint = REEL_TAKE(error);
				continue;
			}
			union reel_value *slot = reel_table_put(&key->formulas, (uintptr_t)event);
			REEL_TRY_ALLOC(slot);
			slot->pointer = REEL_TAKE(formula);
			is_served = true;
		}
	}
	if (is_served || !complaint)
		return NULL;
	return reel_error_remedy(reel_error_context(REEL_TAKE(complaint), "--by"),
				 "use a field of the span, or of its start or end if the span is not a stored one");
}

struct reel_error *reel_latency_keys_bind(struct reel_latency_keys *keys, const struct reel_recording *recording,
					  const struct reel_spans *spans)
{
	for (size_t i = 0; i < keys->count; i++)
		REEL_TRY(bind_key(&keys->items[i], recording, spans));
	return NULL;
}

void reel_latency_keys_free(struct reel_latency_keys *keys)
{
	for (size_t i = 0; keys && i < keys->count; i++) {
		struct key *key = &keys->items[i];
		REEL_EACH_ENTRY(slot, &key->formulas)
			reel_formula_free(slot->value.pointer);
		reel_table_release(&key->formulas);
		reel_expr_free(key->expr);
		reel_expr_free(key->own);
	}
	free(keys);
}

size_t reel_latency_keys_count(const struct reel_latency_keys *keys)
{
	return keys->count;
}

const char *reel_latency_keys_name(const struct reel_latency_keys *keys, size_t index)
{
	return reel_expr_text(keys->items[index].expr);
}

bool reel_latency_keys_use_fields(const struct reel_latency_keys *keys)
{
	for (size_t i = 0; i < keys->count; i++) {
		const char *name;
		for (size_t n = 0; !keys->items[i].own && (name = reel_expr_name(keys->items[i].expr, n)); n++)
			if (name[0] != '@')
				return true;
	}
	return false;
}

static struct reel_datum value_of(const struct key *key, const struct reel_subject *span,
				  const struct reel_span_sources *sources)
{
	const struct reel_record *candidates[] = { span->record, sources ? &sources->start : NULL,
						   sources ? &sources->end : NULL };
	for (size_t i = 0; i < REEL_COUNT(candidates); i++) {
		const struct reel_record *record = candidates[i];
		const struct reel_formula *formula =
			record && record->data ? reel_table_get(&key->formulas, (uintptr_t)record->event) : NULL;
		if (formula)
			return reel_formula_value(formula, &(struct reel_subject){ record, span->tasks, NULL });
	}
	return (struct reel_datum){ .kind = REEL_DATUM_NONE };
}

void reel_latency_key_encode(const struct reel_latency_keys *keys, const struct reel_subject *span,
			     const struct reel_span_sources *sources, struct reel_buffer *out)
{
	for (size_t i = 0; i < keys->count; i++) {
		struct reel_datum datum = value_of(&keys->items[i], span, sources);
		bool is_number = datum.kind == REEL_DATUM_NUMBER, is_text = datum.kind == REEL_DATUM_TEXT;
		reel_buffer_char(out, (char)datum.kind);
		reel_buffer_char(out, (char)(is_number && datum.is_negative));
		reel_buffer_u64(out, is_text ? datum.text.size : is_number ? datum.number : 0);
		if (is_text)
			reel_buffer_add(out, datum.text.data, datum.text.size);
	}
}

struct reel_datum reel_latency_key_next(struct reel_cursor *key)
{
	struct reel_datum datum = { .kind = reel_cursor_u8(key) };
	datum.is_negative = reel_cursor_u8(key);
	datum.number = reel_cursor_u64(key);
	if (datum.kind == REEL_DATUM_TEXT)
		datum.text = reel_cursor_bytes(key, datum.number);
	return datum;
}
