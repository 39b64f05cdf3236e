/* One line for each stack: "thread;outermost;innermost WEIGHT". */
#include "analysis/tally.h"
#include "base/escape.h"
#include "export/export.h"

struct line {
	const char *text;
	uint64_t weight;
};

static int by_text(const void *left, const void *right)
{
	return strcmp(((const struct line *)left)->text, ((const struct line *)right)->text);
}

static void add_thread_name(struct reel_buffer *out, const char *name)
{
	reel_escape_name(out, name);
	// Readers skip a line that starts like a comment, and trim one that starts with a blank.
	for (size_t at = 0; at < out->size; at++)
		if (out->data[at] == ';' || out->data[at] == ' ' || (!at && out->data[at] == '#'))
			out->data[at] = out->data[at] == ';' ? ':' : '_';
	if (!out->size)
		reel_buffer_char(out, '_');
}

struct reel_error *reel_export_folded(const struct reel_export *job)
{
	REEL_LOCAL(reel_tally_table) table = { 0 };
	REEL_TRY(reel_tally_table_fill(&table, job->query, job->symbols, job->event));

	REEL_LOCAL(reel_intern) texts = { 0 };
	REEL_LOCAL(reel_buffer) out = { 0 };
	REEL_LOCAL(reel_numbers) path = { 0 };
	REEL_LOCAL_VEC(struct line) lines = { 0 };
	REEL_EACH(sum, &table.sums) {
		out.size = 0;
		add_thread_name(&out, reel_thread_groups_task_name(&table.groups, reel_time_sum_task(sum->key)));
		if (reel_time_sum_item(sum->key) != REEL_STACK_ROOT)
			reel_buffer_char(&out, ';');
		reel_export_stack(&out, &table.stacks, reel_time_sum_item(sum->key), &path);
		REEL_TRY(reel_buffer_check(&out));
		uint32_t number = reel_intern_add(&texts, out.data, out.size);
		REEL_TRY_ALLOC(number != REEL_INTERN_NONE);
		uint64_t weight = job->counts_samples ? sum->entered : sum->weight;
		if (number < lines.count)
			lines.items[number].weight += weight;
		else
			REEL_TRY_ALLOC(
				reel_vec_push(&lines, (struct line){ reel_intern_text(&texts, number), weight }));
	}

	reel_vec_sort(&lines, by_text);
	out.size = 0;
	REEL_EACH(line, &lines) {
		reel_buffer_text(&out, line->text);
		reel_buffer_char(&out, ' ');
		reel_buffer_decimal(&out, line->weight, 0, ' ');
		reel_buffer_char(&out, '\n');
		REEL_TRY(reel_export_drain(job, &out));
	}
	return reel_export_flush(job, &out);
}
