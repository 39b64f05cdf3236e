#include "query/selector.h"

#include "base/ranges.h"
#include "expr/expr.h"
#include "expr/glob.h"
#include "format/counters.h"
#include "query/selector_events.h"

/** --where, bound to each event of one input. */
struct formulas {
	REEL_VEC(struct reel_formula *) by_event; // Owned; NULL for an event whose samples are not wanted.
};

struct reel_selector {
	const struct reel_recording *recording; // Borrowed.
	struct reel_ranges pids, tids, cpus;	// Empty if not given.
	char *comm_list;			// Owned.
	REEL_VEC(struct reel_bytes) comms;	// Point into comm_list.
	REEL_VEC(bool) wanted;			// By kind: what --event names. Empty if not given.
	REEL_VEC(bool) kinds;			// By kind: whose samples can be kept. Empty if all.
	struct reel_expr *where;		// Owned.
	REEL_VEC(struct formulas) inputs;
};

static struct reel_error *require_field(const struct reel_selector *selector, const char *option, uint64_t field)
{
	REEL_EACH(part, &selector->recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if ((*event)->attr.sample_type & field)
				return NULL;
	bool is_cpu = field == PERF_SAMPLE_CPU;
	return reel_error_new(REEL_ERR_UNSUPPORTED, "%s: the samples of this recording do not name their %s", option,
			      is_cpu ? "CPU; perf record adds it with -a or --sample-cpu" : "thread");
}

static struct reel_error *parse_numbers(const struct reel_selector *selector, const char *option, const char *list,
					uint64_t field, struct reel_ranges *set)
{
	if (!list)
		return NULL;
	struct reel_error *error =
		reel_ranges_parse(set, list, field == PERF_SAMPLE_CPU ? REEL_MAX_CPUS - 1 : INT32_MAX);
	if (error)
		return reel_error_context(error, "%s", option);
	if (!set->ranges.count)
		return reel_error_new(REEL_ERR_USAGE, "%s: expected numbers, as in 1,4-7", option);
	return require_field(selector, option, field);
}

static struct reel_error *parse_comms(struct reel_selector *selector, const char *list)
{
	REEL_TRY_ALLOC(selector->comm_list = strdup(list));
	for (const char *start = selector->comm_list, *at = start;; at++) {
		if (*at == '\\' && at[1]) {
			at++;
		} else if (!*at || *at == ',') {
			struct reel_bytes name = { (const uint8_t *)start, at - start };
			if (!name.size)
				return reel_error_new(REEL_ERR_USAGE, "--comm: expected names, as in bash,kworker*");
			REEL_TRY_ALLOC(reel_vec_push(&selector->comms, name));
			if (!*at)
				return require_field(selector, "--comm", PERF_SAMPLE_TID);
			start = at + 1;
		}
	}
}

static bool may_keep_samples_of(const struct reel_selector *selector, const struct reel_event *event)
{
	return reel_selector_wants(selector, event) || event->attr.sample_type & PERF_SAMPLE_READ;
}

static struct reel_error *bind_input(struct reel_selector *selector, const struct reel_meta *meta,
				     struct formulas *into)
{
	const struct reel_expr_scope scope = { .allow_missing = true };
	REEL_TRY_ALLOC(reel_vec_resize(&into->by_event, meta->events.count));
	for (size_t i = 0; i < meta->events.count; i++)
		if (may_keep_samples_of(selector, meta->events.items[i]))
			REEL_TRY(reel_expr_bind(selector->where, meta->events.items[i], &scope,
						&into->by_event.items[i]));
	return NULL;
}

static struct reel_error *compile_where(struct reel_selector *selector, const char *text)
{
	const struct reel_recording *recording = selector->recording;
	REEL_TRY(reel_expr_parse(text, &selector->where));
	REEL_LOCAL_VEC(const struct reel_event *) events = { 0 };
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if (may_keep_samples_of(selector, *event))
				REEL_TRY_ALLOC(reel_vec_push(&events, *event));
	REEL_TRY(reel_expr_check_names(selector->where, events.items, events.count));
	REEL_TRY_ALLOC(reel_vec_resize(&selector->inputs, recording->parts.count));
	for (size_t i = 0; i < recording->parts.count; i++)
		REEL_TRY(bind_input(selector, recording->parts.items[i].input->meta, &selector->inputs.items[i]));
	return NULL;
}

static const struct reel_formula *formula_for(const struct reel_selector *selector, const struct reel_event *event)
{
	const struct formulas *formulas = &selector->inputs.items[event->input];
	return event->index < formulas->by_event.count ? formulas->by_event.items[event->index] : NULL;
}

/** A pass need not even order the samples of an event for which --where has no value. */
static struct reel_error *list_kinds(struct reel_selector *selector)
{
	REEL_TRY_ALLOC(reel_vec_resize(&selector->kinds, selector->recording->kinds.count));
	REEL_EACH(part, &selector->recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if (may_keep_samples_of(selector, *event) &&
			    (!selector->where || reel_formula_kind(formula_for(selector, *event))))
				selector->kinds.items[(*event)->kind] = true;
	return NULL;
}

struct reel_error *reel_selector_new(const struct reel_selection *selection, const struct reel_recording *recording,
				     struct reel_selector **selector)
{
	static const struct reel_selection everything = { 0 };
	selection = selection ? selection : &everything;
	REEL_AUTO(reel_selector) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->recording = recording;
	REEL_TRY(parse_numbers(made, "--pid", selection->pid, PERF_SAMPLE_TID, &made->pids));
	REEL_TRY(parse_numbers(made, "--tid", selection->tid, PERF_SAMPLE_TID, &made->tids));
	REEL_TRY(parse_numbers(made, "--cpu", selection->cpu, PERF_SAMPLE_CPU, &made->cpus));
	if (selection->comm)
		REEL_TRY(parse_comms(made, selection->comm));
	if (selection->event) {
		REEL_TRY_ALLOC(reel_vec_resize(&made->wanted, recording->kinds.count));
		REEL_TRY(reel_select_events(selection->event, recording, made->wanted.items));
	}
	struct reel_error *error = selection->where ? compile_where(made, selection->where) : NULL;
	if (error)
		return reel_error_context(error, "--where");
	if (selection->event || selection->where)
		REEL_TRY(list_kinds(made));
	*selector = REEL_TAKE(made);
	return NULL;
}

void reel_selector_free(struct reel_selector *selector)
{
	if (!selector)
		return;
	REEL_EACH(input, &selector->inputs) {
		REEL_EACH(formula, &input->by_event)
			reel_formula_free(*formula);
		reel_vec_release(&input->by_event);
	}
	reel_vec_release(&selector->inputs);
	reel_expr_free(selector->where);
	reel_vec_release(&selector->kinds);
	reel_vec_release(&selector->wanted);
	reel_vec_release(&selector->comms);
	free(selector->comm_list);
	reel_ranges_release(&selector->pids);
	reel_ranges_release(&selector->tids);
	reel_ranges_release(&selector->cpus);
	free(selector);
}

static bool judges_tasks(const struct reel_selector *selector)
{
	return selector->pids.ranges.count || selector->tids.ranges.count || selector->comms.count;
}

bool reel_selector_keeps_whole_threads(const struct reel_selector *selector)
{
	return !selector->cpus.ranges.count && !selector->kinds.count;
}

bool reel_selector_is_empty(const struct reel_selector *selector)
{
	return !judges_tasks(selector) && reel_selector_keeps_whole_threads(selector);
}

const bool *reel_selector_kinds(const struct reel_selector *selector)
{
	return selector->kinds.items;
}

bool reel_selector_wants(const struct reel_selector *selector, const struct reel_event *event)
{
	return !selector->wanted.count || (event->kind < selector->wanted.count && selector->wanted.items[event->kind]);
}

static bool admits(const struct reel_ranges *set, uint32_t number)
{
	return !set->ranges.count || reel_ranges_has(set, number);
}

bool reel_selector_may_keep(const struct reel_selector *selector, uint32_t pid, uint32_t tid)
{
	return admits(&selector->pids, pid) && admits(&selector->tids, tid);
}

static bool admits_task(const struct reel_selector *selector, const struct reel_record *record, uint32_t pid,
			uint32_t tid)
{
	if (!reel_selector_may_keep(selector, pid, tid))
		return false;
	if (!selector->comms.count)
		return true;
	struct reel_task task;
	reel_tasks_find(reel_recording_tasks(selector->recording, record), pid, tid, record->key, &task);
	struct reel_bytes name = reel_datum_string(task.comm ? task.comm : "[unknown]").text;
	// A name such as "[unknown]" or "a[1]" should find itself, although it looks like a pattern.
	REEL_EACH(pattern, &selector->comms)
		if ((pattern->size == name.size && memcmp(pattern->data, name.data, name.size) == 0) ||
		    reel_glob_matches(*pattern, name))
			return true;
	return false;
}

static bool admits_event(const struct reel_selector *selector, const struct reel_record *record)
{
	if (!selector->wanted.count)
		return true;
	size_t count = record->event->attr.sample_type & PERF_SAMPLE_READ ? reel_sample_counter_count(record) : 0;
	for (size_t i = 0; i < count; i++)
		if (reel_selector_wants(selector, reel_sample_counter(record, i).event))
			return true;
	return reel_selector_wants(selector, record->event);
}

static bool keeps_sample(const struct reel_selector *selector, const struct reel_record *record)
{
	if (!admits_event(selector, record) || !admits(&selector->cpus, reel_sample_cpu(record)) ||
	    !admits_task(selector, record, reel_sample_pid(record), reel_sample_tid(record)))
		return false;
	if (!selector->where)
		return true;
	const struct reel_formula *formula = formula_for(selector, record->event);
	struct reel_subject subject = { .record = record, .tasks = reel_recording_tasks(selector->recording, record) };
	return formula && reel_formula_holds(formula, &subject);
}

/** Replaces the running task in `origin` by the one that the record is about. False if it is about none. */
static bool find_subject(const struct reel_record *record, struct reel_origin *origin)
{
	struct reel_cursor body = reel_record_body(record);
	switch (record->type) {
	case REEL_RECORD_FORK:
	case REEL_RECORD_EXIT:
		origin->pid = reel_cursor_u32(&body);
		reel_cursor_u32(&body);
		origin->tid = reel_cursor_u32(&body);
		return !body.failed;
	case REEL_RECORD_MMAP:
	case REEL_RECORD_MMAP2:
	case REEL_RECORD_COMM:
	case REEL_RECORD_READ:
	case REEL_RECORD_ITRACE_START:
	case REEL_RECORD_NAMESPACES:
		origin->pid = reel_cursor_u32(&body);
		origin->tid = reel_cursor_u32(&body);
		return !body.failed && origin->pid != REEL_NO_ID; // The kernel's maps belong to all.
	case REEL_RECORD_SWITCH:
	case REEL_RECORD_SWITCH_CPU_WIDE:
	case REEL_RECORD_CALLCHAIN_DEFERRED:
		return record->event->layout.trailer_tid;
	default:
		return false;
	}
}

bool reel_selector_keeps(const struct reel_selector *selector, const struct reel_record *record)
{
	if (REEL_LIKELY(record->type == REEL_RECORD_SAMPLE))
		return keeps_sample(selector, record);
	if (record->type >= REEL_RECORD_KERNEL_END)
		return true;
	struct reel_origin origin = reel_record_origin(record);
	// A record that the writer made up has a zeroed trailer, or another record's: it happened on no CPU.
	bool is_made_up = (!origin.time && !origin.id) || reel_record_misc(record) & REEL_MISC_RESTATED;
	if (origin.cpu != REEL_NO_ID && !is_made_up && !admits(&selector->cpus, origin.cpu))
		return false;
	return !judges_tasks(selector) || !find_subject(record, &origin) ||
	       admits_task(selector, record, origin.pid, origin.tid);
}
