#include "text/perf_report.h"

#include <inttypes.h>

#include "format/features.h"
#include "os/io.h"
#include "text/header_text.h"
#include "text/perf_table.h"
#include "text/text.h"

enum { PERCENT_WIDTH = 8, NUMBER_WIDTH = 12, LEVEL_INDENT = 3 };

struct report {
	const struct reel_report_options *options;
	const struct reel_perf_report_options *perf;
	const char *separator;
	struct reel_columns costs, keys; // The shown columns by kind, which a hierarchy keeps apart.
	size_t widths[REEL_COLUMN_KINDS];
	struct reel_call_tree tree;
	struct reel_perf_table table;
	struct reel_buffer out;
};

static void report_release(struct report *report)
{
	reel_call_tree_release(&report->tree);
	reel_perf_table_release(&report->table);
	reel_buffer_release(&report->out);
}

static void pad(struct report *report, size_t start, size_t width)
{
	reel_buffer_fill(&report->out, ' ', reel_sub_saturating(width, report->out.size - start));
}

static void trim_left(struct reel_buffer *out, size_t start)
{
	size_t blanks = 0;
	while (start + blanks < out->size && out->data[start + blanks] == ' ')
		blanks++;
	if (blanks) {
		out->size -= blanks;
		memmove(out->data + start, out->data + start + blanks, out->size - start);
	}
}

/* Lines */

static void put_costs(struct report *report, const struct reel_perf_line *line, unsigned column)
{
	bool is_percent = column == REEL_COLUMN_CHILDREN || column == REEL_COLUMN_OVERHEAD;
	int width = report->perf->cells.separator ? 0 : is_percent ? PERCENT_WIDTH - 2 : NUMBER_WIDTH - 1;
	for (size_t event = 0; event < report->table.event_count; event++) {
		struct reel_cost cost = reel_perf_line_cost(&report->table, line, event, column);
		if (column == REEL_COLUMN_CHILDREN && !report->tree.profile->options.children)
			reel_buffer_printf(&report->out, "%*s", PERCENT_WIDTH, "N/A");
		else if (is_percent)
			reel_buffer_printf(&report->out, " %*.2f%%", width,
					   reel_cost_percent(cost, report->table.events[event].total));
		else
			reel_buffer_printf(&report->out, " %*" PRIu64, width,
					   column == REEL_COLUMN_SAMPLES ? cost.samples : cost.period);
	}
}

static void put_cell(struct report *report, const struct reel_perf_line *line, unsigned column, bool is_last)
{
	size_t start = report->out.size;
	if (reel_column_is_cost(column))
		put_costs(report, line, column);
	else
		reel_perf_cell_print(&report->perf->cells, reel_perf_line_label(line, column), column, &report->out);
	if (!is_last || (column != REEL_SORT_SYM && column != REEL_SORT_TRACE))
		pad(report, start, report->widths[column]);
}

static void put_cells(struct report *report, const struct reel_perf_line *line, const struct reel_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++) {
		reel_buffer_text(&report->out, i || !report->perf->cells.separator ? report->separator : "");
		put_cell(report, line, columns->items[i], i + 1 == columns->count);
	}
}

static size_t hierarchy_indent(const struct report *report)
{
	return report->perf->cells.separator ? 0 : LEVEL_INDENT * (report->keys.count - 1);
}

static struct reel_error *put_line(struct report *report, const struct reel_perf_line *line)
{
	if (report->perf->is_hierarchy) {
		reel_buffer_fill(&report->out, ' ', LEVEL_INDENT * line->level);
		put_cells(report, line, &report->costs);
		reel_buffer_fill(&report->out, ' ', hierarchy_indent(report));
		reel_buffer_text(&report->out, report->separator);
		size_t start = report->out.size;
		put_cell(report, line, report->keys.items[line->level], true);
		trim_left(&report->out, start);
	} else {
		put_cells(report, line, &report->perf->columns.shown);
	}
	reel_buffer_char(&report->out, '\n');
	if (!line->row || !report->tree.profile->options.trees)
		return NULL;
	REEL_TRY(reel_call_tree_build(&report->tree, report->table.events, line->row));
	return reel_perf_tree_print(&report->tree, report->table.events, line->row, &report->perf->trees, &report->out);
}

static bool is_shown(const struct report *report, const struct reel_perf_line *line)
{
	unsigned column = report->tree.profile->options.children ? REEL_COLUMN_CHILDREN : REEL_COLUMN_OVERHEAD;
	return reel_cost_percent(reel_perf_line_cost(&report->table, line, 0, column), report->table.events->total) >=
	       report->options->least_percent;
}

static void put_empty_level(struct report *report, uint32_t level)
{
	size_t indent = LEVEL_INDENT * level + hierarchy_indent(report);
	for (size_t i = 0; i < report->costs.count; i++)
		indent += report->widths[report->costs.items[i]] + strlen(report->separator);
	reel_buffer_fill(&report->out, ' ', indent);
	reel_buffer_printf(&report->out, "%sno entry >= %.2f%%\n", report->separator, report->options->least_percent);
}

static struct reel_error *put_lines(struct report *report)
{
	uint64_t count = 0;
	REEL_EACH(line, &report->table.lines) {
		if (!is_shown(report, line))
			continue;
		REEL_TRY(put_line(report, line));
		if (line != reel_vec_last(&report->table.lines) && line[1].level > line->level &&
		    !is_shown(report, line + 1))
			put_empty_level(report, line->level + 1);
		if (report->out.size >= REEL_REPORT_FLUSH_SIZE)
			REEL_TRY(reel_io_flush(report->options->fd, report->options->name, &report->out));
		if (++count == report->options->most_rows)
			break;
	}
	return NULL;
}

/* Headings */

static const char *title_of(const struct report *report, unsigned column)
{
	return column == REEL_COLUMN_OVERHEAD && report->perf->columns.says_self ? "Self" : reel_column_title(column);
}

static void measure_columns(struct report *report)
{
	struct reel_buffer *scratch = &report->out;
	size_t start = scratch->size;
	for (size_t i = 0; i < report->costs.count; i++) {
		unsigned column = report->costs.items[i];
		report->widths[column] =
			report->table.event_count * (column < REEL_COLUMN_SAMPLES ? PERCENT_WIDTH : NUMBER_WIDTH);
	}
	for (size_t i = 0; i < report->keys.count; i++) {
		unsigned key = report->keys.items[i];
		report->widths[key] = strlen(reel_column_title(key));
		REEL_EACH(line, &report->table.lines) {
			reel_perf_cell_print(&report->perf->cells, reel_perf_line_label(line, key), key, scratch);
			size_t width =
				reel_perf_cell_width(reel_perf_line_label(line, key), key, scratch->size - start);
			report->widths[key] = REEL_MAX(report->widths[key], width);
			scratch->size = start;
		}
	}
}

static void put_titles(struct report *report, const struct reel_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++) {
		unsigned column = columns->items[i];
		int width = (int)report->widths[column];
		reel_buffer_printf(&report->out, "%s%*s", i ? report->separator : "",
				   reel_column_is_cost(column) ? width : -width, title_of(report, column));
	}
}

static void put_table_heading(struct report *report)
{
	const struct reel_columns *shown = &report->perf->columns.shown;
	put_titles(report, shown);
	if (!report->perf->cells.separator) {
		for (size_t i = 0; i < shown->count; i++) {
			reel_buffer_text(&report->out, i ? report->separator : "\n# ");
			reel_buffer_fill(&report->out, '.', report->widths[shown->items[i]]);
		}
		reel_buffer_text(&report->out, "\n#");
	}
}

static void put_hierarchy_heading(struct report *report)
{
	struct reel_buffer *out = &report->out;
	size_t start = out->size;
	reel_buffer_fill(out, ' ', hierarchy_indent(report));
	put_titles(report, &report->costs);
	size_t costs_width = out->size - start;
	reel_buffer_text(out, report->separator);
	start = out->size;
	size_t keys_width = 0;
	for (size_t i = 0; i < report->keys.count; i++) {
		const char *title = reel_column_title(report->keys.items[i]);
		reel_buffer_printf(out, "%s%s", i ? " / " : "", title + strspn(title, " "));
		keys_width = REEL_MAX(keys_width, LEVEL_INDENT * i + report->widths[report->keys.items[i]]);
	}
	keys_width = REEL_MAX(keys_width, out->size - start);
	reel_buffer_text(out, "\n# ");
	reel_buffer_fill(out, '.', costs_width);
	reel_buffer_text(out, report->separator);
	reel_buffer_fill(out, '.', keys_width);
	reel_buffer_text(out, "\n#");
}

static void put_totals(struct report *report, const char *group)
{
	const struct reel_perf_table *table = &report->table;
	struct reel_cost total = { 0 };
	for (size_t i = 0; i < table->event_count; i++)
		reel_cost_add(&total, table->events[i].total);
	const char *unit = " KMG";
	for (; total.samples > 1000 && unit[1]; unit++)
		total.samples /= 1000;
	reel_buffer_printf(&report->out, "# Samples: %" PRIu64 "%c of event%s '", total.samples, *unit,
			   group || table->event_count > 1 ? "s" : "");
	if (group) {
		reel_text_name(&report->out, strcmp(group, REEL_ANONYMOUS_GROUP) == 0 ? "anon group" : group, 0);
		reel_buffer_text(&report->out, " { ");
	}
	for (size_t i = 0; i < table->event_count; i++) {
		reel_buffer_text(&report->out, i ? ", " : "");
		reel_text_name(&report->out, table->events[i].event->name, 0);
	}
	reel_buffer_printf(&report->out, "%s'\n# Event count (approx.): %" PRIu64 "\n#\n# ", group ? " }" : "",
			   total.period);
}

static void put_preamble(struct report *report)
{
	const struct reel_perf_report_options *perf = report->perf;
	uint64_t lost = 0;
	REEL_EACH(part, &perf->cells.recording->parts) {
		lost = reel_add_saturating(lost, reel_totals_lost(&part->totals));
		if (perf->has_header)
			reel_header_print(part->input, &report->out);
	}
	if (perf->is_quiet)
		return;
	if (!perf->has_header)
		reel_buffer_text(
			&report->out,
			"# To display the perf.data header info, please use --header/--header-only options.\n#\n");
	for (enum reel_sort_key key = 0; key < REEL_SORT_KEY_COUNT; key++) {
		if (!perf->constants[key] || !reel_sort_has(&perf->columns.keys, key))
			continue;
		reel_buffer_printf(&report->out, "# %s: ", key == REEL_SORT_SYM ? "symbol" : reel_sort_key_name(key));
		reel_text_name(&report->out, perf->constants[key], 0);
		reel_buffer_char(&report->out, '\n');
	}
	reel_buffer_printf(&report->out, "#\n# Total Lost Samples: %" PRIu64 "\n#\n", lost);
}

/* Tables */

/* The name of the group that the first of the events leads, if all its members follow it. *count becomes their number.
 */
static const char *find_group(const struct reel_profile_event *events, size_t *count)
{
	const struct reel_event *leader = events->event;
	size_t members, available = *count;
	const char *name = reel_event_group(leader, &members);
	const struct reel_event *last = name && members <= available ? events[members - 1].event : NULL;
	bool is_whole = last && last->meta == leader->meta && last->index == leader->index + members - 1;
	*count = is_whole ? members : 1;
	return is_whole ? name : NULL;
}

static bool has_groups(const struct reel_profile *profile)
{
	size_t members;
	REEL_EACH(event, &profile->events)
		if (reel_event_group(event->event, &members))
			return true;
	return false;
}

static struct reel_error *put_table(struct report *report, const char *group)
{
	const struct reel_perf_report_options *perf = report->perf;
	REEL_TRY(reel_perf_table_fill(&report->table, &report->tree));
	measure_columns(report);
	if (!perf->is_quiet) {
		put_totals(report, group);
		(perf->is_hierarchy ? put_hierarchy_heading : put_table_heading)(report);
		reel_buffer_char(&report->out, '\n');
	}
	if (perf->is_hierarchy)
		REEL_TRY(reel_perf_table_nest(&report->table, &report->keys));
	REEL_TRY(put_lines(report));
	reel_buffer_text(&report->out, "\n\n");
	return NULL;
}

struct reel_error *reel_perf_report_write(struct reel_profile *profile, const struct reel_report_options *options,
					  const struct reel_perf_report_options *perf)
{
	REEL_LOCAL(report) report = {
		.options = options,
		.perf = perf,
		.separator = perf->cells.separator ? perf->cells.separator : "  ",
		.tree = { .profile = profile,
			  .direction = options->direction,
			  .least_percent = options->least_branch_percent,
			  .is_relative = perf->trees.form == REEL_TREE_FRACTAL },
	};
	for (size_t i = 0; i < perf->columns.shown.count; i++) {
		unsigned column = perf->columns.shown.items[i];
		struct reel_columns *kind = reel_column_is_cost(column) ? &report.costs : &report.keys;
		kind->items[kind->count++] = column;
	}
	if (perf->is_hierarchy && !report.keys.count)
		return reel_error_new(REEL_ERR_USAGE, "--hierarchy needs a key, as in --sort dso,sym");
	REEL_EACH(event, &profile->events)
		if (!perf->is_relative)
			reel_cost_add(&event->total, event->hidden);
	put_preamble(&report);
	bool is_one_table = perf->joins_events && !has_groups(profile);
	for (size_t at = 0, count; at < profile->events.count; at += count) {
		const struct reel_profile_event *events = &profile->events.items[at];
		count = perf->splits_groups ? 1 : profile->events.count - at;
		const char *group = is_one_table ? NULL : find_group(events, &count);
		uint64_t samples = 0;
		for (size_t i = 0; i < count; i++)
			samples += events[i].total.samples;
		reel_perf_table_release(&report.table);
		report.table = (struct reel_perf_table){ events, count, .plan = &perf->columns };
		if (samples)
			REEL_TRY(put_table(&report, group));
	}
	if (!perf->is_quiet)
		reel_buffer_text(
			&report.out,
			"#\n# (Tip: 'perfreel report --json' gives these rows to a script without any parsing)\n#\n");
	return reel_io_flush(options->fd, options->name, &report.out);
}
