#include "text/latency_text.h"

#include <inttypes.h>

#include "analysis/latency_keys.h"
#include "base/escape.h"
#include "base/json.h"
#include "base/units.h"

enum { BAR_WIDTH = 40 };

static const struct {
	const char *heading, *key;
	unsigned per_mille;
} percentiles[] = {
	{ "p50", "p50_ns", 500 },
	{ "p90", "p90_ns", 900 },
	{ "p99", "p99_ns", 990 },
	{ "p99.9", "p999_ns", 999 },
};

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct reel_latency_group *a = left, *b = right;
	enum reel_latency_order by = *(const enum reel_latency_order *)context;
	int order = by == REEL_LATENCY_BY_TOTAL ? REEL_COMPARE(b->durations.total, a->durations.total) :
		    by == REEL_LATENCY_BY_COUNT ? REEL_COMPARE(b->durations.count, a->durations.count) :
		    by == REEL_LATENCY_BY_MAX	? REEL_COMPARE(b->durations.max, a->durations.max) :
						  0;
	struct reel_cursor one = reel_cursor_make(a->key.data, a->key.size, false);
	struct reel_cursor other = reel_cursor_make(b->key.data, b->key.size, false);
	while (!order && (one.left || other.left)) {
		struct reel_datum x = reel_latency_key_next(&one), y = reel_latency_key_next(&other);
		order = reel_datum_compare(&x, &y);
	}
	return order;
}

/** Gives how many to show. */
static size_t sort_groups(struct reel_latency_table *table, const struct reel_latency_style *style)
{
	enum reel_latency_order order = style->order;
	if (table->groups.count)
		qsort_r(table->groups.items, table->groups.count, sizeof *table->groups.items, compare_groups, &order);
	return style->rows ? REEL_MIN(style->rows, table->groups.count) : table->groups.count;
}

static uint64_t mean_of(const struct reel_histogram *durations)
{
	return durations->count ? durations->total / durations->count : 0;
}

static uint64_t octave_start(size_t octave)
{
	return octave >= REEL_HISTOGRAM_OCTAVES ? UINT64_MAX : octave ? UINT64_C(1) << (octave - 1) : 0;
}

/* Text */

static void print_heading(struct reel_buffer *out)
{
	reel_buffer_printf(out, "  %11s %10s %10s %10s", "count", "total", "min", "mean");
	for (size_t i = 0; i < REEL_COUNT(percentiles); i++)
		reel_buffer_printf(out, " %10s", percentiles[i].heading);
	reel_buffer_printf(out, " %10s", "max");
}

static void print_figures(struct reel_histogram *durations, struct reel_buffer *out)
{
	reel_buffer_printf(out, "  %11s %10s %10s %10s", reel_format_count(durations->count).text,
			   reel_format_duration(durations->total).text, reel_format_duration(durations->min).text,
			   reel_format_duration(mean_of(durations)).text);
	for (size_t i = 0; i < REEL_COUNT(percentiles); i++)
		reel_buffer_printf(
			out, " %10s",
			reel_format_duration(reel_histogram_percentile(durations, percentiles[i].per_mille)).text);
	reel_buffer_printf(out, " %10s", reel_format_duration(durations->max).text);
}

static void print_groups(const struct reel_latency_keys *keys, struct reel_latency_table *table,
			 const struct reel_latency_style *style, struct reel_buffer *out)
{
	size_t shown = sort_groups(table, style);
	reel_buffer_char(out, '\n');
	print_heading(out);
	reel_buffer_printf(out, " %18s ", "max began at");
	for (size_t i = 0; i < reel_latency_keys_count(keys); i++) {
		reel_buffer_text(out, i ? ", " : " ");
		reel_escape_text(out, reel_latency_keys_name(keys, i), strlen(reel_latency_keys_name(keys, i)));
	}
	reel_buffer_char(out, '\n');
	for (struct reel_latency_group *group = table->groups.items; group < table->groups.items + shown; group++) {
		print_figures(&group->durations, out);
		reel_buffer_printf(out, " %18s  %s", reel_format_seconds(group->max_start).text,
				   group->key.size ? "" : "(all further groups)");
		for (struct reel_cursor key = reel_cursor_make(group->key.data, group->key.size, false); key.left;) {
			struct reel_datum datum = reel_latency_key_next(&key);
			reel_datum_print(&datum, out);
			reel_buffer_text(out, key.left ? ", " : "");
		}
		reel_buffer_char(out, '\n');
	}
	if (shown < table->groups.count)
		reel_buffer_printf(out, "  and %s more groups; --top 0 shows all\n",
				   reel_format_count(table->groups.count - shown).text);
}

static void print_histogram(const struct reel_histogram *durations, struct reel_buffer *out)
{
	uint64_t counts[REEL_HISTOGRAM_OCTAVES], most = 1;
	size_t first = REEL_HISTOGRAM_OCTAVES, last = 0;
	reel_histogram_octaves(durations, counts);
	for (size_t i = 0; i < REEL_HISTOGRAM_OCTAVES; i++) {
		most = REEL_MAX(most, counts[i]);
		first = counts[i] ? REEL_MIN(first, i) : first;
		last = counts[i] ? i : last;
	}
	reel_buffer_printf(out, "\n  %11s %10s %11s\n", "from", "to", "count");
	for (size_t i = first; i <= last; i++) {
		reel_buffer_printf(out, "  %11s %10s %11s%s", reel_format_duration(octave_start(i)).text,
				   reel_format_duration(octave_start(i + 1)).text, reel_format_count(counts[i]).text,
				   counts[i] ? "  " : "");
		reel_buffer_fill(out, '#', (counts[i] * BAR_WIDTH + most - 1) / most);
		reel_buffer_char(out, '\n');
	}
}

static void print_cases(const char *title, const struct reel_latency_cases *cases, struct reel_buffer *out)
{
	if (!cases->count)
		return;
	reel_buffer_printf(out, "\n  %11s %18s %5s %8s %8s  %s\n", title, "began at", "cpu", "pid", "tid", "comm");
	REEL_EACH(item, cases) {
		const char *comm = item->comm ? item->comm : "[unknown]";
		reel_buffer_printf(out, "  %11s %18s %5d %8d %8d  ", reel_format_duration(item->duration).text,
				   reel_format_seconds(item->start).text, (int32_t)item->cpu, (int32_t)item->pid,
				   (int32_t)item->tid);
		reel_escape_name(out, comm);
		reel_buffer_printf(out, "%s%s\n", *item->details ? " " : "", item->details);
	}
}

static void print_table(const struct reel_latency_keys *keys, struct reel_latency_table *table,
			const struct reel_latency_style *style, struct reel_buffer *out)
{
	struct reel_histogram *durations = &table->all.durations;
	reel_escape_name(out, table->name);
	reel_buffer_printf(out, ": %s spans", reel_format_count(durations->count).text);
	reel_buffer_text(out, table->is_stored ? ", as stored" : "");
	if (table->is_stored && table->unmatched_starts == table->open_at_end &&
	    table->unmatched_ends == table->open_at_start)
		reel_buffer_char(out, '\n');
	else
		reel_buffer_printf(out, "; unmatched: %s starts, %s ends\n",
				   reel_format_count(table->unmatched_starts).text,
				   reel_format_count(table->unmatched_ends).text);
	if (table->open_at_start || table->open_at_end)
		reel_buffer_printf(
			out,
			"  Not counted below: %s began before the recording and %s are open at its end, for %s in all.\n",
			reel_format_count(table->open_at_start).text, reel_format_count(table->open_at_end).text,
			reel_format_duration(table->open_ns).text);
	if (durations->count) {
		reel_buffer_char(out, '\n');
		print_heading(out);
		reel_buffer_char(out, '\n');
		print_figures(durations, out);
		reel_buffer_char(out, '\n');
		if (table->groups.count)
			print_groups(keys, table, style, out);
		if (!style->no_histogram)
			print_histogram(durations, out);
	}
	print_cases("longest", &table->worst, out);
	print_cases("at least", &table->worst_open, out);
}

void reel_latency_print(struct reel_latency *latency, const struct reel_latency_style *style, struct reel_buffer *out)
{
	REEL_EACH(table, &latency->tables) {
		reel_buffer_text(out, table == latency->tables.items ? "" : "\n");
		print_table(latency->keys, table, style, out);
	}
}

/* JSON */

static void json_figures(struct reel_json *json, struct reel_latency_group *group)
{
	struct reel_histogram *durations = &group->durations;
	reel_json_u64(json, "count", durations->count);
	reel_json_u64(json, "total_ns", durations->total);
	reel_json_u64(json, "min_ns", durations->min);
	reel_json_u64(json, "mean_ns", mean_of(durations));
	for (size_t i = 0; i < REEL_COUNT(percentiles); i++)
		reel_json_u64(json, percentiles[i].key, reel_histogram_percentile(durations, percentiles[i].per_mille));
	reel_json_u64(json, "max_ns", durations->max);
	reel_json_u64(json, "max_start_ns", group->max_start);
}

static void json_histogram(struct reel_json *json, const struct reel_histogram *durations)
{
	uint64_t counts[REEL_HISTOGRAM_OCTAVES];
	reel_histogram_octaves(durations, counts);
	reel_json_open(json, "histogram", '[');
	for (size_t i = 0; i < REEL_HISTOGRAM_OCTAVES; i++) {
		if (!counts[i])
			continue;
		reel_json_open(json, NULL, '{');
		reel_json_u64(json, "from_ns", octave_start(i));
		reel_json_u64(json, "to_ns", octave_start(i + 1));
		reel_json_u64(json, "count", counts[i]);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void json_key(struct reel_json *json, const struct reel_latency_keys *keys, struct reel_bytes bytes)
{
	struct reel_cursor key = reel_cursor_make(bytes.data, bytes.size, false);
	reel_json_open(json, "key", '{');
	for (size_t i = 0; key.left; i++) {
		struct reel_datum datum = reel_latency_key_next(&key);
		const char *name = reel_latency_keys_name(keys, i);
		if (datum.kind == REEL_DATUM_TEXT) {
			reel_json_key(json, name);
			reel_escape_json(json->out, (const char *)datum.text.data, datum.text.size);
		} else if (datum.kind == REEL_DATUM_NONE) {
			reel_json_string(json, name, NULL);
		} else if (datum.is_negative) {
			reel_json_i64(json, name, (int64_t)datum.number);
		} else {
			reel_json_u64(json, name, datum.number);
		}
	}
	reel_json_close(json, '}');
}

static void json_cases(struct reel_json *json, const char *name, const struct reel_latency_cases *cases)
{
	reel_json_open(json, name, '[');
	REEL_EACH(item, cases) {
		reel_json_open(json, NULL, '{');
		reel_json_u64(json, "duration_ns", item->duration);
		reel_json_u64(json, "start_ns", item->start);
		reel_json_i64(json, "cpu", (int32_t)item->cpu);
		reel_json_i64(json, "pid", (int32_t)item->pid);
		reel_json_i64(json, "tid", (int32_t)item->tid);
		reel_json_string(json, "comm", item->comm);
		reel_json_string(json, "details", item->details + (*item->details == ' '));
		reel_json_bool(json, "open_start", item->open_start);
		reel_json_bool(json, "open_end", item->open_end);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void json_table(struct reel_json *json, const struct reel_latency_keys *keys, struct reel_latency_table *table,
		       const struct reel_latency_style *style)
{
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "name", table->name);
	json_figures(json, &table->all);
	reel_json_u64(json, "unmatched_starts", table->unmatched_starts);
	reel_json_u64(json, "unmatched_ends", table->unmatched_ends);
	reel_json_u64(json, "open_at_start", table->open_at_start);
	reel_json_u64(json, "open_at_end", table->open_at_end);
	reel_json_u64(json, "open_ns", table->open_ns);
	if (!style->no_histogram)
		json_histogram(json, &table->all.durations);
	json_cases(json, "worst", &table->worst);
	json_cases(json, "worst_open", &table->worst_open);
	size_t shown = sort_groups(table, style);
	reel_json_open(json, "groups", '[');
	for (size_t i = 0; i < shown; i++) {
		reel_json_open(json, NULL, '{');
		json_key(json, keys, table->groups.items[i].key);
		json_figures(json, &table->groups.items[i]);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
	reel_json_close(json, '}');
}

void reel_latency_json(struct reel_latency *latency, const struct reel_latency_style *style, struct reel_buffer *out)
{
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	reel_json_open(&json, "spans", '[');
	REEL_EACH(table, &latency->tables)
		json_table(&json, latency->keys, table, style);
	reel_json_close(&json, ']');
	reel_json_close(&json, '}');
	reel_buffer_char(out, '\n');
}
