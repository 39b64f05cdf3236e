/* The page's events, with their cells and worst cases, and the tables that those refer to. */
#include "analysis/own_code.h"
#include "page/page_parts.h"

/** A row of a comparison takes about as much room as this many stacks. */
enum { STACKS_PER_CHANGE = 32 };

/** An overview in the page's terms. */
struct source {
	struct reel_overview *overview; // Borrowed; NULL for a baseline that is not there.
	struct reel_page_graft graft;
	struct reel_numbers tasks; // The page's number for each task.
	struct reel_page_cells cells;
};

struct writer {
	struct reel_page_data *data;
	struct reel_page_tree tree;
	struct source main, baseline;
	const struct reel_diff *diff; // Borrowed; or NULL.
	size_t most_changes;	      // Of each event.
	uint32_t task_count;
	bool failed; // Memory ran out for a text or a stack.
};

static void source_release(struct source *source)
{
	reel_page_graft_release(&source->graft);
	reel_vec_release(&source->tasks);
	reel_page_cells_release(&source->cells);
}

static void writer_release(struct writer *writer)
{
	source_release(&writer->main);
	source_release(&writer->baseline);
	reel_page_tree_release(&writer->tree);
}

static uint32_t text_number(struct writer *writer, const char *text)
{
	uint32_t number = reel_page_text(&writer->tree, text);
	writer->failed |= number == REEL_INTERN_NONE;
	return number;
}

static uint32_t case_stack(struct writer *writer, const struct reel_case *one, uint32_t stack)
{
	uint32_t task = writer->main.overview->groups.folding.items[one->task];
	uint32_t number = reel_page_graft_stack(&writer->main.graft, task, stack);
	writer->failed |= number == REEL_STACK_NONE;
	return number;
}

static bool has_folded(const struct reel_thread_groups *groups)
{
	return reel_thread_groups_folded_count(groups) || groups->tasks.count == REEL_TIME_SUM_MAX_TASKS;
}

/** Writes the tasks that are not folded, and numbers all. */
static struct reel_error *write_tasks(struct writer *writer, struct source *source)
{
	struct reel_json *json = &writer->data->json;
	const struct reel_thread_groups *groups = &source->overview->groups;
	REEL_TRY_ALLOC(reel_vec_resize(&source->tasks, groups->tasks.count));
	for (uint32_t task = 0; task < groups->tasks.count; task++) {
		if (groups->folding.items[task] != task || (task == REEL_OTHER_TASK && !has_folded(groups))) {
			source->tasks.items[task] = source->tasks.items[REEL_OTHER_TASK];
			continue;
		}
		source->tasks.items[task] = writer->task_count++;
		reel_json_open(json, NULL, '{');
		if (task == REEL_OTHER_TASK)
			reel_json_string(json, "pid", NULL);
		else
			reel_json_i64(json, "pid", (int32_t)groups->tasks.items[task].pid);
		if (groups->tasks.items[task].tid != REEL_NO_ID)
			reel_json_u64(json, "tid", groups->tasks.items[task].tid);
		reel_json_string(json, "name", reel_thread_groups_task_name(groups, task));
		reel_json_string(json, "process", reel_thread_groups_process_name(groups, task));
		if (source == &writer->baseline)
			reel_json_bool(json, "baseline", true);
		reel_json_close(json, '}');
	}
	return NULL;
}

static struct reel_error *take_in(struct writer *writer, struct source *source, struct reel_page_pruning *pruning)
{
	if (!source->overview)
		return NULL;
	REEL_TRY(write_tasks(writer, source));
	REEL_TRY(reel_page_graft_init(&source->graft, &writer->tree, source->overview, pruning->threshold));
	reel_page_graft_limit(&source->graft, pruning->stacks);
	pruning->threshold = source->graft.threshold;
	return reel_page_cells_flatten(&source->cells, &source->graft, source->tasks.items);
}

static void write_activity(struct writer *writer, const struct reel_overview_event *event)
{
	const struct reel_overview *overview = writer->main.overview;
	uint64_t filling = 0;
	for (size_t bin = 0; bin < overview->bin_count; bin++) {
		reel_column_add(writer->data, event->activity[bin].weight + filling * overview->bin_width);
		filling += event->activity[bin].opened;
	}
	reel_column_end(writer->data, "activity");
	// What happens on an idle CPU, such as an interrupt, is of interest. That it was idle is not.
	if (!event->idle_samples || event->class == REEL_CLASS_TRACE || event->class == REEL_CLASS_SPAN)
		return;
	for (size_t bin = 0; bin < overview->bin_count; bin++)
		reel_column_add(writer->data, event->activity[bin].idle);
	reel_column_end(writer->data, "idle");
}

static void write_cases(struct writer *writer, const struct reel_longest *longest)
{
	struct reel_page_data *data = writer->data;
	uint64_t origin = writer->main.overview->first_pass.range.start;
	reel_json_open(&data->json, "cases", '{');
	REEL_COLUMN(data, "starts", one, &longest->cases, reel_zigzag(one->start - origin));
	REEL_COLUMN(data, "durations", one, &longest->cases, one->duration);
	REEL_COLUMN(data, "cpu_waits", one, &longest->cases, one->cpu_wait);
	REEL_COLUMN(data, "flags", one, &longest->cases, one->flags);
	REEL_COLUMN(data, "tasks", one, &longest->cases, writer->main.tasks.items[one->task]);
	REEL_COLUMN(data, "names", one, &longest->cases, text_number(writer, one->comm));
	REEL_COLUMN(data, "tids", one, &longest->cases, one->tid + 1);
	REEL_COLUMN(data, "stacks", one, &longest->cases, case_stack(writer, one, one->stack));
	REEL_COLUMN(data, "details", one, &longest->cases,
		    text_number(writer, reel_intern_text(&longest->details, one->detail)));
	REEL_COLUMN(data, "wakers", one, &longest->cases, one->waker_tid + 1);
	REEL_COLUMN(data, "waker_names", one, &longest->cases, text_number(writer, one->waker_comm));
	REEL_COLUMN(data, "waker_stacks", one, &longest->cases, case_stack(writer, one, one->waker_stack));
	reel_json_close(&data->json, '}');
}

static void write_span(struct writer *writer, struct reel_overview_event *event)
{
	enum { MEDIAN = 500, P99 = 990 };
	struct reel_json *json = &writer->data->json;
	reel_json_open(json, "span", '{');
	reel_json_u64(json, "count", event->durations.count);
	reel_json_u64(json, "total_ns", event->durations.total);
	reel_json_u64(json, "p50_ns", reel_histogram_percentile(&event->durations, MEDIAN));
	reel_json_u64(json, "p99_ns", reel_histogram_percentile(&event->durations, P99));
	reel_json_u64(json, "max_ns", event->durations.max);
	if (event->longest.bar)
		reel_json_u64(json, "all_cases_above", event->longest.bar - 1);
	else
		reel_json_string(json, "all_cases_above", NULL);
	reel_page_cells_write(&writer->main.cells, reel_duration_series(event), false, writer->data, "durations");
	write_cases(writer, &event->longest);
	reel_json_close(json, '}');
}

static void write_change(struct reel_json *json, const char *key, const struct reel_diff_row *row)
{
	reel_json_open(json, key, '{');
	reel_json_string(json, "name", row->label.sym ? row->label.sym : "");
	reel_json_string(json, "file", row->label.dso ? row->label.dso : "");
	reel_json_u64(json, "before", row->periods[REEL_BEFORE]);
	reel_json_u64(json, "after", row->periods[REEL_AFTER]);
	reel_json_bool(json, "is_significant", row->is_significant);
	reel_json_close(json, '}');
}

const struct reel_diff_event *reel_page_comparison(const struct reel_diff *diff,
						   const struct reel_overview_event *event)
{
	const char *name = event->event->name;
	const struct reel_diff_event *found = NULL;
	REEL_EACH(compared, &diff->events) {
		if (!compared->rows.count)
			continue;
		if (strcmp(compared->event->name, name) == 0)
			return compared;
		if (strcmp(compared->partner, name) == 0)
			found = compared;
	}
	return found;
}

static void write_diff(struct writer *writer, const struct reel_diff_event *event)
{
	struct reel_json *json = &writer->data->json;
	size_t shown = REEL_MIN(event->rows.count, writer->most_changes);
	reel_json_open(json, "diff", '{');
	write_change(json, "total", &event->total);
	reel_json_u64(json, "omitted", event->rows.count - shown);
	reel_json_open(json, "rows", '[');
	for (size_t i = 0; i < shown; i++)
		write_change(json, NULL, &event->rows.items[i]);
	reel_json_close(json, ']');
	reel_json_close(json, '}');
}

static void write_event(struct writer *writer, struct reel_overview_event *event)
{
	static const char *const class_names[] = { [REEL_CLASS_CLOCK] = "clock",
						   [REEL_CLASS_SAMPLER] = "sampler",
						   [REEL_CLASS_SPAN] = "span",
						   [REEL_CLASS_TRACE] = "trace" };
	struct reel_json *json = &writer->data->json;
	bool is_span = event->class == REEL_CLASS_SPAN;
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "name", event->event->name);
	reel_json_string(json, "kind", class_names[event->class]);
	reel_json_u64(json, "samples", event->samples);
	reel_json_u64(json, "period", event->period);
	reel_json_bool(json, "is_wait", reel_event_is_wait(event->event));
	write_activity(writer, event);
	reel_page_cells_write(&writer->main.cells, reel_stack_series(event), is_span, writer->data, "cells");
	if (is_span)
		write_span(writer, event);
	const struct reel_diff_event *compared = writer->diff ? reel_page_comparison(writer->diff, event) : NULL;
	if (compared) {
		REEL_EACH(before, &writer->baseline.overview->events)
			if (strcmp((*before)->event->name, compared->event->name) == 0)
				reel_page_cells_write(&writer->baseline.cells, reel_stack_series(*before), false,
						      writer->data, "baseline");
		write_diff(writer, compared);
	}
	reel_json_close(json, '}');
}

/** Work first, then the spans that were asked for, the scheduler's spans, and last what spans are made from. */
static int in_page_order(const void *left, const void *right)
{
	const struct reel_overview_event *a = *(struct reel_overview_event *const *)left;
	const struct reel_overview_event *b = *(struct reel_overview_event *const *)right;
	int a_waits = a->flavor == REEL_SPAN_OFFCPU ? 1 : a->flavor == REEL_SPAN_WAKEUP ? 2 : 0;
	int b_waits = b->flavor == REEL_SPAN_OFFCPU ? 1 : b->flavor == REEL_SPAN_WAKEUP ? 2 : 0;
	if (a->class != b->class)
		return REEL_COMPARE(a->class, b->class);
	return a_waits != b_waits ? REEL_COMPARE(a_waits, b_waits) : REEL_COMPARE(a->event->kind, b->event->kind);
}

static struct reel_error *write_events(struct writer *writer)
{
	REEL_LOCAL_VEC(struct reel_overview_event *) events = { 0 };
	REEL_EACH(event, &writer->main.overview->events)
		REEL_TRY_ALLOC(reel_vec_push(&events, *event));
	reel_vec_sort(&events, in_page_order);
	reel_json_open(&writer->data->json, "events", '[');
	REEL_EACH(event, &events)
		write_event(writer, *event);
	reel_json_close(&writer->data->json, ']');
	return NULL;
}

static const struct reel_page_frame *as_frame(const struct reel_interned *interned)
{
	return (const struct reel_page_frame *)(const void *)interned->data;
}

static void write_tree(const struct reel_page_tree *tree, struct reel_page_data *data)
{
	struct reel_json *json = &data->json;
	const struct reel_stack_node *root = tree->stacks.nodes.items;
	reel_json_open(json, "stacks", '{');
	REEL_COLUMN(data, "parents", node, &tree->stacks.nodes, node - root - node->parent);
	REEL_COLUMN(data, "frames", node, &tree->stacks.nodes, node == root ? 0 : node->place);
	reel_json_close(json, '}');
	reel_json_open(json, "frames", '{');
	REEL_COLUMN(data, "names", frame, &tree->frames.strings, as_frame(frame)->name);
	REEL_COLUMN(data, "files", frame, &tree->frames.strings, as_frame(frame)->file);
	REEL_COLUMN(data, "kinds", frame, &tree->frames.strings, as_frame(frame)->kind);
	REEL_COLUMN(data, "ownerships", frame, &tree->frames.strings, as_frame(frame)->ownership);
	reel_json_close(json, '}');
	reel_json_open(json, "texts", '[');
	REEL_EACH(text, &tree->texts.strings)
		reel_json_string(json, NULL, text->data);
	reel_json_close(json, ']');
}

struct reel_error *reel_page_write_data(const struct reel_page *page, struct reel_page_pruning *pruning,
					struct reel_page_data *data)
{
	REEL_LOCAL(writer) writer = { .data = data,
				      .main.overview = page->overview,
				      .baseline.overview = page->baseline,
				      .tree.joins_copies = page->baseline != NULL,
				      .diff = page->diff,
				      .most_changes = pruning->stacks / STACKS_PER_CHANGE /
						      (page->overview->events.count + 1) };
	struct reel_json *json = &data->json;
	json->out = &data->text;
	reel_json_open(json, NULL, '{');
	REEL_TRY(reel_page_write_facts(page, json));
	if (page->baseline)
		REEL_TRY(reel_page_tree_match_files(&writer.tree, &page->overview->stacks, &page->baseline->stacks));
	reel_json_open(json, "tasks", '[');
	REEL_TRY(take_in(&writer, &writer.main, pruning));
	REEL_TRY(take_in(&writer, &writer.baseline, pruning));
	reel_json_close(json, ']');
	REEL_TRY(write_events(&writer));
	REEL_TRY_ALLOC(!writer.failed);
	write_tree(&writer.tree, data);
	reel_json_u64(json, "folded_processes", reel_thread_groups_folded_count(&page->overview->groups));
	reel_json_double(json, "pruned_below", writer.tree.has_omissions ? pruning->threshold : 0);
	REEL_TRY(reel_page_write_lanes(page->overview, data));
	REEL_TRY(reel_page_write_causes(page, pruning->stacks, data));
	reel_json_close(json, '}');
	reel_buffer_char(&data->text, '\n');
	REEL_TRY(reel_buffer_check(&data->text));
	return reel_buffer_check(&data->columns);
}
