#include "analysis/critical_path/explain.h"

#include "analysis/critical_path/causes.h"
#include "analysis/critical_path/device_users.h"
#include "analysis/critical_path/find_spans.h"
#include "analysis/critical_path/find_stalls.h"
#include "analysis/critical_path/find_threads.h"
#include "analysis/critical_path/groups.h"
#include "analysis/critical_path/phrases.h"
#include "analysis/critical_path/waits.h"
#include "analysis/critical_path/walk.h"
#include "format/features.h"

/** About this many records are read before and after the cases together, to see how their waits began and ended. */
enum { MARGIN_RECORDS = 600000 };
enum { DEFAULT_STALLS = 3 };

struct job {
	struct reel_query *query;
	const struct reel_explain_options *options;
	struct reel_history history;
	struct reel_history_reader reader;
	struct reel_cause_tally tally;
	struct reel_targets targets;
	struct reel_fired fired;
	size_t first_case;
	size_t limit; // Of cases that are no deadlock.
};

static void job_release(struct job *job)
{
	reel_targets_release(&job->targets);
	reel_cause_tally_release(&job->tally);
	reel_history_reader_release(&job->reader);
	reel_history_release(&job->history);
}

static struct reel_range range_of(const struct reel_explained_case *item)
{
	return (struct reel_range){ item->start, item->start + item->duration };
}

static int compare_ranges(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct reel_range *)left)->start, ((const struct reel_range *)right)->start);
}

static struct reel_error *read_around_targets(struct job *job)
{
	struct reel_range all = job->reader.coverage;
	double share = MARGIN_RECORDS / (double)(job->query->recording->parts.items[0].totals.all.samples + 1);
	size_t cases = 0;
	REEL_EACH(target, &job->targets)
		cases += target->role == REEL_TARGET_CASE;
	double each = share >= 1 ? 1 : share / 2 / (double)REEL_MAX(cases, (size_t)1);
	uint64_t margin = (uint64_t)(each * (double)(all.end - all.start));
	REEL_LOCAL_VEC(struct reel_range) windows = { 0 };
	REEL_EACH(target, &job->targets) {
		struct reel_range range = range_of(&target->item);
		uint64_t own = target->role == REEL_TARGET_CASE ? margin : margin / 16;
		range.start = REEL_MAX(all.start, reel_sub_saturating(range.start, own));
		range.end = REEL_MIN(all.end, reel_add_saturating(range.end, own + 1));
		REEL_TRY_ALLOC(range.end <= range.start || reel_vec_push(&windows, range));
	}
	reel_vec_sort(&windows, compare_ranges);
	for (size_t i = 0; i < windows.count;) {
		struct reel_range window = windows.items[i];
		for (; i < windows.count && windows.items[i].start <= window.end; i++)
			window.end = REEL_MAX(window.end, windows.items[i].end);
		REEL_TRY(reel_history_read(&job->reader, window));
	}
	return NULL;
}

/** Makes a wait's range take in the other timed pieces that the history has joined to it. */
static void widen_wait(const struct job *job, const struct reel_thread_history *thread,
		       struct reel_explained_case *item)
{
	struct reel_range range = range_of(item);
	const struct reel_interval *wait = reel_interval_before(thread, range.start + 1);
	if (!wait || wait->state != REEL_SCHED_BLOCKED || wait->is_birth || wait->end <= range.start)
		return;
	const struct reel_interval *next = wait + 1;
	bool is_queued = next < thread->intervals.items + thread->intervals.count && next->start == wait->end &&
			 next->state == REEL_SCHED_RUNNABLE;
	if (wait->end > range.end) {
		range.end = REEL_MIN(is_queued ? next->end : wait->end, job->query->range.end);
		item->open_end = wait->is_open || range.end < wait->end;
	}
	item->start = REEL_MAX(wait->start, job->query->range.start);
	item->true_start = REEL_MIN(item->true_start, wait->start);
	item->duration = range.end - item->start;
}

static void narrow_to_life(const struct reel_thread_history *thread, struct reel_explained_case *item)
{
	struct reel_range range = range_of(item);
	const struct reel_interval *first = reel_interval_before(thread, range.start + 1);
	if (first && first->is_birth && first->end > range.start && first->end < range.end)
		range.start = first->end;
	if (thread->died > range.start)
		range.end = REEL_MIN(range.end, thread->died);
	const struct reel_interval *last = reel_interval_before(thread, range.end);
	item->open_end = last && last->is_open && last->state != REEL_SCHED_RUNNING && last->end == range.end;
	item->true_start = item->start = range.start;
	item->duration = range.end - range.start;
}

static bool is_repeat(const struct job *job, const struct reel_explained_case *item)
{
	const struct reel_explanation *explanation = job->tally.explanation;
	for (size_t i = job->first_case; i < explanation->cases.count; i++) {
		const struct reel_explained_case *old = &explanation->cases.items[i];
		if (old->party.tid == item->party.tid && old->start == item->start)
			return true;
	}
	return false;
}

/** Adds a usual instance's causes to the sums in its span's cases. */
static void add_to_usual(const struct job *job, const struct reel_explained_case *usual)
{
	size_t instances = 0;
	REEL_EACH(target, &job->targets)
		instances += target->role == REEL_TARGET_USUAL && target->item.span == usual->span;
	struct reel_explanation *explanation = job->tally.explanation;
	for (size_t i = job->first_case; instances && i < explanation->cases.count; i++)
		if (explanation->cases.items[i].span == usual->span)
			REEL_EACH(cause, &usual->causes)
				explanation->cases.items[i].usual.ns[cause->kind] += cause->ns / instances;
}

static void describe(struct job *job, uint32_t thread, struct reel_explained_case *item)
{
	struct reel_explanation *explanation = job->tally.explanation;
	const struct reel_part *part = &job->query->recording->parts.items[0];
	const char *host = reel_meta_string(part->input->meta, REEL_FEATURE_HOSTNAME);
	int64_t offset;
	item->file = reel_explanation_text(explanation, part->input->path);
	item->is_triggered = job->fired.has_trigger;
	item->host = reel_explanation_text(explanation, host);
	item->party = reel_tally_party(&job->tally, thread, range_of(item).end - 1, REEL_STACK_ROOT);
	item->wall_start = reel_part_wall_offset(part, &offset) ? item->start + (uint64_t)offset : 0;
	reel_tally_take_path(&job->tally, item);
}

static struct reel_error *explain_target(struct job *job, const struct reel_target *target)
{
	struct reel_explanation *explanation = job->tally.explanation;
	REEL_LOCAL(reel_explained_case) item = target->item;
	uint32_t thread = reel_history_thread(&job->history, item.party.pid, item.party.tid);
	REEL_TRY_ALLOC(thread != REEL_NO_THREAD);
	if (target->is_life)
		narrow_to_life(reel_waits_prepare(&job->history, thread), &item);
	if (target->is_wait)
		widen_wait(job, reel_waits_prepare(&job->history, thread), &item);
	if (!item.duration || (target->is_wait && is_repeat(job, &item)))
		return NULL;
	reel_tally_clear(&job->tally);
	reel_walk_thread(&job->tally, thread, range_of(&item));
	reel_causes_take(&job->tally, &item);
	REEL_TRY_ALLOC(!job->history.failed);
	if (target->role == REEL_TARGET_USUAL)
		add_to_usual(job, &item);
	if (target->role == REEL_TARGET_USUAL || (target->role == REEL_TARGET_SPARE && !item.is_deadlock))
		return NULL;
	describe(job, thread, &item);
	item.input = (uint32_t)explanation->file_count;
	item.rank = (uint32_t)explanation->cases.count;
	REEL_TRY_ALLOC(reel_vec_push(&explanation->cases, item));
	item = (struct reel_explained_case){ 0 };
	return NULL;
}

static struct reel_error *take_given(struct job *job)
{
	job->limit = SIZE_MAX;
	for (size_t i = 0; i < job->options->given_count; i++) {
		const struct reel_given_case *given = &job->options->given[i];
		uint64_t start = REEL_MAX(given->range.start, job->reader.coverage.start);
		uint64_t end = REEL_MIN(given->range.end, job->reader.coverage.end);
		struct reel_target target = { .item = { .span = reel_explanation_text(job->tally.explanation,
										      given->span),
							.party = { given->pid, given->tid },
							.start = start,
							.duration = end - start,
							.true_start = given->range.start,
							.open_start = given->open_start || start > given->range.start,
							.open_end = given->open_end } };
		REEL_TRY_ALLOC(end <= start || reel_vec_push(&job->targets, target));
	}
	return read_around_targets(job);
}

static struct reel_error *find_targets(struct job *job)
{
	const struct reel_explain_options *options = job->options;
	struct reel_explanation *explanation = job->tally.explanation;
	job->limit = options->worst ? options->worst : options->is_one_of_many ? 1 : DEFAULT_STALLS;
	if (options->subject == REEL_EXPLAIN_GIVEN)
		return take_given(job);
	if (options->subject == REEL_EXPLAIN_WORST) {
		const struct reel_span_search search = { job->query,	      explanation,    options->spans,
							 options->span_count, options->worst, job->fired };
		REEL_TRY(reel_find_spans(&search, &job->targets));
		if (!job->targets.count && !options->span_count)
			REEL_TRY(reel_find_stalls(&job->reader, job->query, job->limit, &job->targets));
		return read_around_targets(job);
	}
	struct reel_range range = { REEL_MAX(job->reader.coverage.start, job->query->range.start),
				    REEL_MIN(job->reader.coverage.end, job->query->range.end) };
	if (range.end <= range.start)
		return NULL;
	REEL_TRY_ALLOC(reel_vec_push(
		&job->targets,
		(struct reel_target){ .item = { .start = range.start, .duration = range.end - range.start } }));
	REEL_TRY(read_around_targets(job));
	job->targets.count = 0;
	if (options->subject == REEL_EXPLAIN_THREADS)
		return reel_find_busy_threads(&job->history, range, job->limit, &job->targets);
	job->limit = SIZE_MAX;
	if (options->subject == REEL_EXPLAIN_COMMAND)
		return reel_find_command(&job->history, range, &job->targets);
	return reel_find_tids(&job->history, range, options->tids, &job->targets);
}

static struct reel_error *check_events(const struct reel_history_reader *reader)
{
	const struct reel_sched_input *input = &reader->inputs.items[0];
	const char *lack = reel_sched_lacks_returns(input->meta);
	if (!input->source.has_switch_samples && !input->source.has_switch_records)
		lack = "has no scheduler events, so it does not tell who waited for what";
	if (!lack)
		return NULL;
	return reel_error_new(REEL_ERR_UNSUPPORTED,
			      "%s %s; record with: perfreel record --explain -p PID (or -- COMMAND)",
			      reader->history->recording->parts.items[0].input->path, lack);
}

struct reel_error *reel_explain_recording(struct reel_explanation *explanation, struct reel_query *query,
					  struct reel_symbols *symbols, const struct reel_explain_options *options)
{
	REEL_LOCAL(job) job = { query,
				options,
				{ query->recording, symbols, .rules = &options->rules },
				.first_case = explanation->cases.count };
	job.reader.history = job.tally.history = &job.history;
	job.tally.explanation = explanation;
	REEL_TRY(reel_fired_find(query->recording, &job.fired));
	REEL_TRY(reel_history_reader_open(&job.reader));
	REEL_TRY(check_events(&job.reader));
	explanation->file_count++;
	REEL_TRY(find_targets(&job));
	REEL_EACH(target, &job.targets)
		REEL_TRY(explain_target(&job, target));
	reel_cases_keep_worst(explanation, job.first_case, job.limit);
	REEL_TRY(reel_find_device_users(&job.tally, job.first_case));
	for (size_t i = job.first_case; i < explanation->cases.count; i++) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		reel_phrase_summary(&explanation->cases.items[i], &text);
		REEL_TRY(reel_buffer_check(&text));
		explanation->cases.items[i].summary = reel_explanation_text(explanation, reel_buffer_string(&text));
	}
	REEL_TRY_ALLOC(!job.history.failed && !explanation->failed);
	return NULL;
}

struct reel_error *reel_explain_finish(struct reel_explanation *explanation, bool prefers_triggered)
{
	if (prefers_triggered)
		reel_cases_prefer_triggered(explanation);
	reel_cases_drop_repeats(explanation);
	reel_cases_keep_worst(explanation, 0, SIZE_MAX);
	REEL_TRY_ALLOC(reel_cases_group(explanation));
	return NULL;
}
