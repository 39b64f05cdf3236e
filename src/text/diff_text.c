#include "text/diff_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/rows.h"
#include "base/units.h"
#include "text/label_text.h"
#include "text/text.h"

enum { COST_WIDTH = 12, RATIO_WIDTH = 9, VERDICT_WIDTH = 7, WIDEST_PADDED = 60 };

static bool is_shown(const struct reel_diff_event *event, const struct reel_diff_row *row,
		     const struct reel_diff_style *style)
{
	double total = fmax(reel_diff_cost(&event->total, REEL_BEFORE), reel_diff_cost(&event->total, REEL_AFTER));
	return (!style->only_baseline || row->sides[REEL_BEFORE].count) &&
	       (!style->only_significant || row->is_significant) &&
	       100 * fmax(reel_diff_cost(row, REEL_BEFORE), reel_diff_cost(row, REEL_AFTER)) >=
		       style->least_percent * total;
}

/* Steps through the rows to show, from *shown = 0 and row = NULL. */
static const struct reel_diff_row *next_row(const struct reel_diff_event *event, const struct reel_diff_style *style,
					    const struct reel_diff_row *row, uint64_t *shown)
{
	if (style->most_rows && *shown == style->most_rows)
		return NULL;
	for (size_t i = row ? (size_t)(row - event->rows.items) + 1 : 0; i < event->rows.count; i++) {
		if (is_shown(event, &event->rows.items[i], style)) {
			++*shown;
			return &event->rows.items[i];
		}
	}
	return NULL;
}

static bool has_column(const struct reel_diff *diff, enum reel_sort_key key)
{
	return !diff->options.by_stack || key < REEL_SORT_DSO;
}

/* Text */

static struct reel_label format_cost(const struct reel_diff_event *event, const struct reel_diff_style *style,
				     double cost, const char *plus)
{
	struct reel_label label, size = { 0 };
	if (style->separator || (!reel_event_is_timed(event->event) && style->per && fabs(cost) < 100))
		snprintf(size.text, sizeof size.text, "%.*f", style->per ? 2 : 0, fabs(cost));
	else
		size = (reel_event_is_timed(event->event) ? reel_format_duration : reel_format_count)(
			(uint64_t)fmin(round(fabs(cost)), INT64_MAX));
	snprintf(label.text, sizeof label.text, "%s%.46s", cost < 0 ? "-" : cost > 0 ? plus : "", size.text);
	return label;
}

static struct reel_label format_change(const struct reel_diff_row *row, const struct reel_diff_style *style)
{
	struct reel_label label = { "new" };
	double before = reel_diff_cost(row, REEL_BEFORE),
	       percent = before ? round(1000 * reel_diff_delta(row) / before) / 10 : 0;
	if (before && style->as_ratio)
		snprintf(label.text, sizeof label.text, "%.3f", reel_diff_cost(row, REEL_AFTER) / before);
	else if (before)
		snprintf(label.text, sizeof label.text, "%s%.1f%%",
			 percent > 0 ? "+" :
			 percent < 0 ? "-" :
				       "",
			 fabs(percent));
	return label;
}

static const char *verdict(const struct reel_diff_event *event, const struct reel_diff_row *row)
{
	static const char *const words[2][2] = { { "less", "more" }, { "faster", "slower" } };
	return row->is_significant ? words[reel_event_is_timed(event->event)][reel_diff_delta(row) > 0] : "noise";
}

struct table {
	const struct reel_diff *diff;
	const struct reel_diff_style *style;
	struct reel_buffer *out;
	size_t widths[REEL_SORT_KEY_COUNT];
};

/* Without a row, the titles. */
static void put_line(const struct table *table, const char *const cells[5], const struct reel_diff_row *row)
{
	const char *separator = table->style->separator ? table->style->separator : "  ";
	const int widths[] = { COST_WIDTH - 2 * !row, COST_WIDTH, COST_WIDTH, RATIO_WIDTH, -VERDICT_WIDTH };
	const struct reel_sort *sort = &table->diff->options.sort;
	struct reel_buffer *out = table->out;
	for (size_t i = 0; i < REEL_COUNT(widths); i++)
		reel_buffer_printf(out, "%s%*s",
				   i   ? separator :
				   row ? "" :
					 "# ",
				   table->style->separator ? 0 : widths[i], cells[i]);
	size_t padding = 0;
	for (size_t i = 0; i < sort->count + table->diff->options.by_stack; i++) {
		if (i < sort->count && !has_column(table->diff, sort->keys[i]))
			continue;
		reel_buffer_fill(out, ' ', padding);
		reel_buffer_text(out, separator);
		size_t start = out->size;
		if (i == sort->count)
			reel_text_name(out, row ? row->stack : "Stack", 0);
		else if (row)
			reel_label_print(out, &row->label, sort->keys[i]);
		else
			reel_buffer_text(out, reel_key_titles[sort->keys[i]]);
		if (table->style->separator)
			reel_text_hide_separator(out, start, separator);
		else if (i < sort->count)
			padding = reel_sub_saturating(table->widths[i], out->size - start);
	}
	reel_buffer_char(out, '\n');
}

static void measure_columns(struct table *table, const struct reel_diff_event *event)
{
	const struct reel_sort *sort = &table->diff->options.sort;
	size_t start = table->out->size;
	for (size_t i = 0; i < sort->count; i++) {
		table->widths[i] = strlen(reel_key_titles[sort->keys[i]]);
		uint64_t shown = 0;
		for (const struct reel_diff_row *row = NULL; (row = next_row(event, table->style, row, &shown));) {
			reel_label_print(table->out, &row->label, sort->keys[i]);
			table->widths[i] =
				REEL_MAX(table->widths[i], REEL_MIN(table->out->size - start, WIDEST_PADDED));
			table->out->size = start;
		}
	}
}

static void put_heading(const struct table *table, const struct reel_diff_event *event)
{
	const struct reel_diff_style *style = table->style;
	const struct reel_diff_row *total = &event->total;
	reel_buffer_text(table->out, "# ");
	reel_text_name(table->out, event->event->name, 0);
	reel_buffer_text(table->out, style->per ? ", for each " : "");
	reel_text_name(table->out, style->per ? style->per : "", 0);
	reel_buffer_printf(table->out, ": %s before, %s after (%s, %s)\n#\n",
			   format_cost(event, style, reel_diff_cost(total, REEL_BEFORE), "").text,
			   format_cost(event, style, reel_diff_cost(total, REEL_AFTER), "").text,
			   format_change(total, style).text, verdict(event, total));
	put_line(table, (const char *[]){ "Before", "After", "Delta", style->as_ratio ? "Ratio" : "Change", "Verdict" },
		 NULL);
}

void reel_diff_print(const struct reel_diff *diff, const struct reel_diff_style *style, struct reel_buffer *out)
{
	struct table table = { diff, style, out, { 0 } };
	size_t start = out->size;
	REEL_EACH(event, &diff->events) {
		if (!event->rows.count)
			continue;
		reel_buffer_text(out, out->size > start ? "\n" : "");
		measure_columns(&table, event);
		if (!style->is_quiet)
			put_heading(&table, event);
		uint64_t shown = 0;
		for (const struct reel_diff_row *row = NULL; (row = next_row(event, style, row, &shown));) {
			struct reel_label before = format_cost(event, style, reel_diff_cost(row, REEL_BEFORE), ""),
					  after = format_cost(event, style, reel_diff_cost(row, REEL_AFTER), ""),
					  delta = format_cost(event, style, reel_diff_delta(row), "+"),
					  change = format_change(row, style);
			put_line(&table,
				 (const char *[]){ before.text, after.text, delta.text, change.text,
						   verdict(event, row) },
				 row);
		}
		if (shown < event->rows.count && !style->is_quiet)
			reel_buffer_printf(out, "# %s more rows are not shown\n",
					   reel_format_count(event->rows.count - shown).text);
	}
}

/* JSON */

static void put_costs(struct reel_json *json, const struct reel_diff_row *row, const struct reel_diff_style *style)
{
	if (style->per) {
		reel_json_double(json, "baseline_period", reel_diff_cost(row, REEL_BEFORE));
		reel_json_double(json, "period", reel_diff_cost(row, REEL_AFTER));
		reel_json_double(json, "delta", reel_diff_delta(row));
	} else {
		reel_json_u64(json, "baseline_period", row->periods[REEL_BEFORE]);
		reel_json_u64(json, "period", row->periods[REEL_AFTER]);
		reel_json_i64(json, "delta", (int64_t)(row->periods[REEL_AFTER] - row->periods[REEL_BEFORE]));
	}
	reel_json_u64(json, "baseline_samples", (uint64_t)row->sides[REEL_BEFORE].count);
	reel_json_u64(json, "samples", (uint64_t)row->sides[REEL_AFTER].count);
	reel_json_bool(json, "significant", row->is_significant);
}

void reel_diff_json(const struct reel_diff *diff, const struct reel_diff_style *style, struct reel_buffer *out)
{
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	reel_json_string(&json, "per", style->per);
	reel_json_open(&json, "events", '[');
	REEL_EACH(event, &diff->events) {
		if (!event->rows.count)
			continue;
		reel_json_open(&json, NULL, '{');
		reel_json_string(&json, "name", event->event->name);
		put_costs(&json, &event->total, style);
		reel_json_open(&json, "rows", '[');
		uint64_t shown = 0;
		for (const struct reel_diff_row *row = NULL; (row = next_row(event, style, row, &shown));) {
			reel_json_open(&json, NULL, '{');
			for (size_t i = 0; i < diff->options.sort.count; i++)
				if (has_column(diff, diff->options.sort.keys[i]))
					reel_label_json(&json, &row->label, diff->options.sort.keys[i]);
			if (row->stack)
				reel_json_string(&json, "stack", row->stack);
			put_costs(&json, row, style);
			reel_json_close(&json, '}');
		}
		reel_json_close(&json, ']');
		reel_json_close(&json, '}');
	}
	reel_buffer_text(out, "]}\n");
}

/* Folded stacks */

void reel_diff_folded(const struct reel_diff *diff, const struct reel_diff_event *event,
		      const struct reel_diff_style *style, struct reel_buffer *out)
{
	const struct reel_sort *sort = &diff->options.sort;
	uint64_t shown = 0;
	for (const struct reel_diff_row *row = NULL; (row = next_row(event, style, row, &shown));) {
		for (size_t i = 0; i < sort->count; i++) {
			if (!has_column(diff, sort->keys[i]))
				continue;
			size_t start = out->size;
			reel_label_print(out, &row->label, sort->keys[i]);
			reel_text_hide_separator(out, start, ";");
			reel_buffer_char(out, ';');
		}
		reel_text_name(out, row->stack, 0);
		reel_buffer_printf(out, " %.15g %.15g\n", reel_diff_cost(row, REEL_BEFORE),
				   reel_diff_cost(row, REEL_AFTER));
	}
}
