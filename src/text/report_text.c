#include "base/escape.h"
#include "base/units.h"
#include "os/io.h"
#include "text/label_text.h"
#include "text/report.h"

enum { PERCENT_WIDTH = 8, TIME_WIDTH = 9, WIDEST_PADDED = 60 };

/* One key's text for every label, escaped once however many rows show it. */
struct column {
	struct reel_buffer text;
	REEL_VEC(size_t) starts; // By label, and one more.
	size_t width;
};

struct table {
	const struct reel_profile *profile;
	const struct reel_report_options *options;
	struct column columns[REEL_SORT_KEY_COUNT];
	struct reel_call_tree tree;
	struct reel_buffer out, stems;
	size_t samples_width;
	bool shows_time;
};

static void table_release(struct table *table)
{
	for (size_t i = 0; i < REEL_SORT_KEY_COUNT; i++) {
		reel_buffer_release(&table->columns[i].text);
		reel_vec_release(&table->columns[i].starts);
	}
	reel_call_tree_release(&table->tree);
	reel_buffer_release(&table->out);
	reel_buffer_release(&table->stems);
}

static struct reel_error *prepare_column(struct column *column, const struct reel_labels *labels,
					 enum reel_sort_key key)
{
	const struct reel_label_set *set = key < REEL_SORT_DSO ? &labels->tasks : &labels->code;
	REEL_TRY_ALLOC(reel_vec_resize(&column->starts, set->labels.count + 1) && reel_buffer_room(&column->text, 1));
	for (size_t i = 0; i < set->labels.count; i++) {
		reel_label_print(&column->text, &set->labels.items[i], key);
		column->starts.items[i + 1] = column->text.size;
	}
	return reel_buffer_check(&column->text);
}

static struct reel_bytes cell_of(const struct table *table, const struct reel_profile_row *row, size_t index)
{
	const struct column *column = &table->columns[index];
	const size_t *start =
		&column->starts.items[table->profile->options.sort.keys[index] < REEL_SORT_DSO ? row->task : row->code];
	return (struct reel_bytes){ column->text.data + start[0], start[1] - start[0] };
}

static void put_padded(struct table *table, size_t index, const void *text, size_t size)
{
	reel_buffer_add(&table->out, "  ", 2);
	reel_buffer_add(&table->out, text, size);
	if (index + 1 < table->profile->options.sort.count)
		reel_buffer_fill(&table->out, ' ', reel_sub_saturating(table->columns[index].width, size));
	else
		reel_buffer_char(&table->out, '\n');
}

static void put_percent(struct reel_buffer *out, struct reel_cost cost, struct reel_cost total, unsigned width)
{
	uint64_t hundredths = (uint64_t)(REEL_MIN(reel_cost_percent(cost, total), 100.0) * 100 + 0.5);
	reel_buffer_decimal(out, hundredths / 100, width ? width - strlen(".00%") : 0, ' ');
	const char rest[] = { '.', (char)('0' + hundredths / 10 % 10), (char)('0' + hundredths % 10), '%' };
	reel_buffer_add(out, rest, sizeof rest);
}

static void put_node(struct table *table, const struct reel_tree_node *node, struct reel_cost total)
{
	struct reel_buffer *out = &table->out;
	put_percent(out, node->cost, total, 0);
	reel_buffer_text(out, "  ");
	reel_escape_name(out, node->label->sym);
	if (strcmp(node->label->sym, "[unknown]") == 0 && strcmp(node->label->dso, "[unknown]") != 0) {
		reel_buffer_text(out, " in ");
		reel_escape_name(out, node->label->dso);
	}
	if (*node->label->srcline) {
		reel_buffer_text(out, "  ");
		reel_escape_name(out, node->label->srcline);
	}
	reel_buffer_text(out, node->label->is_inlined ? " (inlined)\n" : "\n");
}

/* Only a fork indents, so a deep stack does not run off the screen. */
static struct reel_error *put_tree(struct table *table, const struct reel_profile_event *event,
				   const struct reel_profile_row *row)
{
	enum { STEM_WIDTH = 3 };
	REEL_LOCAL_VEC(size_t) stem_sizes = { 0 }; // By depth.
	REEL_TRY(reel_call_tree_build(&table->tree, event, row));
	REEL_EACH(node, &table->tree.nodes) {
		bool is_only_child = node->is_last && node->depth && node[-1].depth < node->depth;
		REEL_TRY_ALLOC(reel_vec_resize(&stem_sizes, node->depth + 2));
		table->stems.size = stem_sizes.items[node->depth];
		reel_buffer_fill(&table->out, ' ', PERCENT_WIDTH + 2);
		reel_buffer_add(&table->out, table->stems.data, table->stems.size);
		if (!is_only_child) {
			reel_buffer_add(&table->out, node->is_last ? "`- " : "|- ", STEM_WIDTH);
			reel_buffer_add(&table->stems, node->is_last ? "   " : "|  ", STEM_WIDTH);
		}
		REEL_TRY(reel_buffer_check(&table->stems));
		stem_sizes.items[node->depth + 1] = table->stems.size;
		put_node(table, node, event->total);
	}
	if (table->tree.nodes.count)
		reel_buffer_char(&table->out, '\n');
	return NULL;
}

static void put_row(struct table *table, const struct reel_profile_event *event, const struct reel_profile_row *row)
{
	struct reel_buffer *out = &table->out;
	if (table->profile->options.children)
		put_percent(out, row->inclusive, event->total, PERCENT_WIDTH + 2);
	put_percent(out, row->own, event->total, PERCENT_WIDTH + 2);
	if (table->shows_time) {
		struct reel_label time = reel_format_duration(reel_row_cost(table->profile, row).period);
		reel_buffer_printf(out, "%*s", TIME_WIDTH + 2, time.text);
	}
	reel_buffer_decimal(out, row->own.samples, table->samples_width + 2, ' ');
	for (size_t i = 0; i < table->profile->options.sort.count; i++) {
		struct reel_bytes cell = cell_of(table, row, i);
		put_padded(table, i, cell.data, cell.size);
	}
}

static void put_heading(struct table *table, const struct reel_profile_event *event, size_t row_count)
{
	const struct reel_sort *sort = &table->profile->options.sort;
	const struct reel_attr *attr = &event->event->attr;
	struct reel_buffer *out = &table->out;
	// Samples taken at a frequency, and without their periods, are given the frequency: that is no time.
	bool has_periods =
		attr->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ) || !reel_attr_has(attr, REEL_ATTR_FREQ);
	bool is_clock = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK && has_periods;
	table->shows_time = reel_span_role(event->event);
	table->samples_width = REEL_MAX(strlen("Samples"), strlen(reel_format_count(event->total.samples).text));
	reel_buffer_text(out, "# ");
	reel_escape_name(out, event->event->name);
	reel_buffer_printf(
		out, ": %s samples, %s%s\n#\n", reel_format_count(event->total.samples).text,
		is_clock || table->shows_time ? "" : "period ",
		(is_clock || table->shows_time ? reel_format_duration : reel_format_count)(event->total.period).text);
	reel_buffer_text(out, table->profile->options.children ? "# Children      Self" : "# Overhead");
	reel_buffer_printf(out, "%s  %*s", table->shows_time ? "       Time" : "", (int)table->samples_width,
			   "Samples");
	for (size_t i = 0; i < sort->count; i++) {
		size_t width = strlen(reel_key_titles[sort->keys[i]]);
		for (size_t row = 0; i + 1 < sort->count && row < row_count; row++) {
			size_t size = cell_of(table, &event->rows.items[row], i).size;
			width = REEL_MAX(width, size);
		}
		table->columns[i].width = REEL_MIN(width, WIDEST_PADDED);
		put_padded(table, i, reel_key_titles[sort->keys[i]], strlen(reel_key_titles[sort->keys[i]]));
	}
}

static struct reel_error *put_event(struct table *table, const struct reel_profile_event *event)
{
	size_t count = reel_report_row_count(table->profile, event, table->options);
	put_heading(table, event, count);
	for (const struct reel_profile_row *row = event->rows.items; row < event->rows.items + count; row++) {
		put_row(table, event, row);
		if (table->profile->options.trees)
			REEL_TRY(put_tree(table, event, row));
		if (table->out.size >= REEL_REPORT_FLUSH_SIZE)
			REEL_TRY(reel_io_flush(table->options->fd, table->options->name, &table->out));
	}
	if (count < event->rows.count)
		reel_buffer_printf(&table->out, "# %s more rows are not shown\n",
				   reel_format_count(event->rows.count - count).text);
	return NULL;
}

struct reel_error *reel_report_text(const struct reel_profile *profile, const struct reel_report_options *options)
{
	REEL_LOCAL(table) table = {
		.profile = profile,
		.options = options,
		.tree = { .profile = profile,
			  .direction = options->direction,
			  .least_percent = options->least_branch_percent },
	};
	for (size_t i = 0; i < profile->options.sort.count; i++)
		REEL_TRY(prepare_column(&table.columns[i], &profile->labels, profile->options.sort.keys[i]));
	bool is_first = true;
	REEL_EACH(event, &profile->events) {
		if (!event->rows.count)
			continue;
		reel_buffer_text(&table.out, is_first ? "" : "\n");
		REEL_TRY(put_event(&table, event));
		is_first = false;
	}
	if (is_first)
		reel_buffer_text(&table.out, "# No samples. 'perfreel info' shows what the recording holds.\n");
	return reel_io_flush(options->fd, options->name, &table.out);
}
