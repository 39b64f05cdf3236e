#include "analysis/critical_path/history_read.h"

#include <linux/futex.h>

#include "analysis/rows.h"
#include "base/units.h"
#include "format/facts.h"

/** With its share of the CPUs' turns, an interval takes about 50 bytes. */
enum { MOST_INTERVALS = 12000000 };
/** Shorter stored offcpu spans began within what is read of the scheduler, whose events have their stacks. */
#define LONG_WAIT REEL_MS(10)

struct followed {
	struct reel_sched_thread thread;
	uint32_t number; // In the history, plus one.
	uint32_t stack;	 // That it last left a CPU with.
};

/* Notes */

static const char *keep(struct reel_history *history, const char *text)
{
	return reel_history_text(history, text, strlen(text));
}

static bool add_sighting(struct reel_history *history, const struct reel_record *record,
			 struct reel_wait_sighting sighting)
{
	uint32_t number = reel_history_thread(history, reel_sample_pid(record), reel_sample_tid(record));
	if (number == REEL_NO_THREAD)
		return true;
	if (reel_sample_callchain(record).count)
		sighting.stack = reel_history_stack(history, record);
	return reel_vec_push(&history->threads.items[number]->sightings, sighting);
}

static bool see_note(struct reel_history *history, const struct reel_record *record)
{
	struct reel_wait_sighting sighting = { record->key.time,       .path = "",
					       .device = "",	       .call = "",
					       .owner_name = "",       .owner_pid = REEL_NO_ID,
					       .owner_tid = REEL_NO_ID };
	struct reel_throttle_note throttle;
	struct reel_wait_note note;
	struct reel_span span;
	if (reel_throttle_note_decode(record, &throttle)) {
		throttle.cgroup = keep(history, throttle.cgroup);
		return reel_vec_push(&history->throttles, throttle);
	}
	if (reel_span_decode(record, &span)) {
		if (span.approximate || span.open_start || reel_sample_period(record) < LONG_WAIT)
			return true;
		sighting.time = reel_sub_saturating(span.until, reel_sample_period(record) / 2);
	} else if (reel_wait_note_decode(record, &note)) {
		sighting = (struct reel_wait_sighting){ .time = record->key.time,
							.address = note.arguments[0],
							.path = keep(history, note.path),
							.device = keep(history, note.device),
							.call = keep(history, note.call),
							.owner_name = keep(history, note.owner_name),
							.owner_pid = note.owner_pid,
							.owner_tid = note.owner_tid,
							.device_number = note.device_major << 20 | note.device_minor,
							.kind = note.kind,
							.object = note.object,
							.is_note = true,
							.is_frozen = note.is_frozen };
		sighting.is_private =
			!strncmp(note.call, "futex", strlen("futex")) && note.arguments[1] & FUTEX_PRIVATE_FLAG;
	}
	return add_sighting(history, record, sighting);
}

static struct reel_error *see_notes(void *context, struct reel_batch *batch)
{
	struct reel_history *history = context;
	REEL_EACH(record, &batch->records)
		REEL_TRY_ALLOC(see_note(history, record) && !history->failed);
	return NULL;
}

static int compare_sightings(const void *left, const void *right)
{
	const struct reel_wait_sighting *a = left, *b = right;
	return a->time != b->time ? REEL_COMPARE(a->time, b->time) : REEL_COMPARE(a->is_note, b->is_note);
}

static struct reel_error *read_notes(struct reel_history *history)
{
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	bool has_any = false;
	REEL_EACH(kind, &history->recording->kinds) {
		bool is_offcpu = reel_span_role(*kind) == REEL_ROLE_SPAN && reel_span_flavor(*kind) == REEL_SPAN_OFFCPU;
		bool is_note = is_offcpu || reel_event_has_wait_stacks(*kind) || reel_event_is_throttle_note(*kind);
		REEL_TRY_ALLOC(reel_vec_push(&kinds, is_note));
		has_any |= is_note && reel_kind_has_samples(history->recording, *kind);
	}
	if (!has_any)
		return NULL;
	struct reel_pass pass = { REEL_ORDER_TIME, .samples_only = true, .kinds = kinds.items,
				  .phase = "reading waits" };
	reel_pass_add(&pass, (struct reel_stage){ see_notes, history, true });
	REEL_TRY(reel_recording_run(history->recording, &pass));
	REEL_EACH(thread, &history->threads)
		reel_vec_sort(&(*thread)->sightings, compare_sightings);
	return NULL;
}

/** A clock if there is one, and else cycles or the like. */
static const struct reel_event *choose_cpu_event(const struct reel_recording *recording)
{
	const struct reel_event *best = NULL;
	REEL_EACH(kind, &recording->kinds) {
		enum reel_event_class class = reel_event_class(*kind);
		bool is_work = class == REEL_CLASS_CLOCK ||
			       (class == REEL_CLASS_SAMPLER && (*kind)->attr.type != PERF_TYPE_SOFTWARE);
		if (is_work && reel_kind_has_samples(recording, *kind) && (!best || class < reel_event_class(best)))
			best = *kind;
	}
	return best;
}

struct reel_error *reel_history_reader_open(struct reel_history_reader *reader)
{
	struct reel_history *history = reader->history;
	REEL_TRY_ALLOC(history->resolver = reel_resolver_new(history->symbols));
	REEL_TRY_ALLOC(reel_history_thread(history, 0, 0) == 0);
	REEL_TRY(reel_sched_inputs_open(&reader->inputs, history->recording, &(struct reel_sched_options){ 0 }));
	const struct reel_sched *model = reel_history_model(reader);
	REEL_EACH(loss, &model->losses.stretches)
		REEL_TRY_ALLOC(reel_vec_push(&history->losses, *loss));
	history->sees_all_switches = model->scope.tasks != REEL_SCHED_SWITCHING_TASKS;
	reader->coverage = reel_part_coverage(&history->recording->parts.items[0]);
	history->end = reader->coverage.end;
	reader->cpu_event = choose_cpu_event(history->recording);
	return read_notes(history);
}

/* States */

uint64_t reel_history_known_until(const struct reel_history *history, const struct reel_sched_thread *thread,
				  uint64_t time)
{
	size_t next = reel_count_before(&history->losses, after, thread->since);
	for (size_t i = next; i-- && next - i <= REEL_MAX(history->cpus.count, (size_t)8);)
		if (history->losses.items[i].before > thread->since)
			return thread->since;
	return next < history->losses.count ? REEL_MIN(time, history->losses.items[next].after) : time;
}

static struct reel_thread_history *thread_of(struct reel_history *history, struct followed *followed)
{
	if (!followed->number)
		followed->number = reel_history_thread(history, followed->thread.pid, followed->thread.tid) + 1;
	return followed->number ? history->threads.items[followed->number - 1] : NULL;
}

static bool add_turn(struct reel_history *history, uint32_t cpu, struct reel_cpu_turn turn)
{
	if (cpu >= REEL_MAX_CPUS)
		return true;
	return (cpu < history->cpus.count || reel_vec_resize(&history->cpus, cpu + 1)) &&
	       reel_vec_push(&history->cpus.items[cpu], turn);
}

/** Stores the state that the thread has had until `interval.end`. The caller has filled in what ended it. */
static bool close_state(struct reel_history *history, struct followed *followed, struct reel_interval interval,
			uint32_t cpu)
{
	const struct reel_sched_thread *model = &followed->thread;
	struct reel_thread_history *thread = thread_of(history, followed);
	if (!thread)
		return false;
	thread->is_recorded |= model->is_recorded;
	thread->pid = model->pid == REEL_NO_ID ? thread->pid : model->pid;
	// Of other threads only some switches are seen, so what lies between two of them is not known.
	if (model->state == REEL_SCHED_UNKNOWN || model->state == REEL_SCHED_DEAD ||
	    !(history->sees_all_switches || model->is_recorded))
		return true;
	uint64_t known = history->losses.count ? reel_history_known_until(history, model, interval.end) : interval.end;
	if (known < interval.end)
		interval = (struct reel_interval){ .end = known, .waker = REEL_NO_THREAD };
	interval.start = REEL_MAX(model->since,
				  thread->intervals.count && model->tid ? reel_vec_last(&thread->intervals)->end : 0);
	if (interval.end <= interval.start)
		return true;
	if (model->state == REEL_SCHED_RUNNING &&
	    !add_turn(history, cpu, (struct reel_cpu_turn){ interval.start, interval.end, followed->number - 1 }))
		return false;
	if (!model->tid)
		return true;
	interval.state = model->state;
	interval.letter = model->letter;
	interval.stack = model->state == REEL_SCHED_BLOCKED ? followed->stack : REEL_STACK_ROOT;
	interval.cpu = (uint16_t)REEL_MIN(model->cpu, UINT16_MAX);
	history->size++;
	return reel_vec_push(&thread->intervals, interval);
}

/** The time before a thread's birth is its parent's. */
static bool add_birth(struct reel_history *history, struct followed *followed, uint64_t time, uint32_t parent)
{
	struct reel_thread_history *thread = thread_of(history, followed);
	uint64_t start = thread && thread->intervals.count ? reel_vec_last(&thread->intervals)->end : 0;
	if (!thread || time <= start)
		return thread;
	thread->died = 0;
	return reel_vec_push(&thread->intervals,
			     (struct reel_interval){ start, time, parent, .state = REEL_SCHED_BLOCKED,
						     .waker_kind = REEL_WAKER_TASK, .is_birth = true });
}

static void name_thread(struct reel_history *history, struct followed *followed, const struct reel_sched_change *change)
{
	struct reel_thread_history *thread = history->threads.items[followed->number - 1];
	if (!change->fields || !change->record || (thread->name && change->event != REEL_SCHED_LEAVE))
		return;
	struct reel_bytes name = reel_sched_comm(change);
	if (name.size && (!thread->name || strncmp(thread->name, (const char *)name.data, name.size) != 0 ||
			  strlen(thread->name) != name.size))
		thread->name = reel_history_text(history, (const char *)name.data, name.size);
}

static uint32_t find_waker(struct reel_history *history, const struct reel_sched_change *change)
{
	const struct reel_waker *waker = &change->waker;
	if (waker->kind == REEL_WAKER_SOFTIRQ && change->record && reel_sample_tid(change->record))
		return reel_history_thread(history, reel_sample_pid(change->record), reel_sample_tid(change->record));
	uint32_t number = reel_history_thread(history, waker->pid, waker->tid);
	if (number != REEL_NO_THREAD)
		history->threads.items[number]->acted = change->time;
	return number;
}

static struct reel_error *on_change(void *context, const struct reel_sched_change *change)
{
	struct reel_history *history = ((struct reel_history_reader *)context)->history;
	struct followed *followed = (struct followed *)change->thread;
	const struct reel_sched_thread *model = change->thread;
	if (change->event == REEL_SCHED_WAKE ? !change->is_effective :
					       change->event == REEL_SCHED_FOUND && change->state == model->state)
		return NULL;
	struct reel_interval interval = { .end = change->time, .waker = REEL_NO_THREAD };
	if (change->event == REEL_SCHED_WAKE || change->event == REEL_SCHED_BIRTH) {
		interval.waker = find_waker(history, change);
		interval.waker_kind = change->waker.kind;
	}
	bool is_born = change->event == REEL_SCHED_BIRTH ||
		       (change->event == REEL_SCHED_WAKE && model->is_new && model->cpu == REEL_NO_ID);
	if (is_born && change->state != REEL_SCHED_BLOCKED)
		REEL_TRY_ALLOC(add_birth(history, followed, change->time, interval.waker));
	else if (change->event != REEL_SCHED_FORGET || model->epoch != reel_history_model(context)->epoch)
		REEL_TRY_ALLOC(close_state(history, followed, interval,
					   change->event == REEL_SCHED_LEAVE ? change->cpu : model->cpu));
	REEL_TRY_ALLOC(thread_of(history, followed));
	name_thread(history, followed, change);
	bool has_stack = change->event == REEL_SCHED_LEAVE && change->state == REEL_SCHED_BLOCKED &&
			 reel_record_has_stack(change->record);
	followed->stack = has_stack ? reel_history_stack(history, change->record) : REEL_STACK_ROOT;
	if (change->state == REEL_SCHED_DEAD)
		thread_of(history, followed)->died = change->time;
	return NULL;
}

static bool add_sample(struct reel_history *history, const struct reel_record *record)
{
	uint32_t number = reel_history_thread(history, reel_sample_pid(record), reel_sample_tid(record));
	if (!number || number == REEL_NO_THREAD)
		return true;
	struct reel_timed_stack sample = { record->key.time, REEL_MAX(reel_sample_period(record), 1U),
					   reel_history_stack(history, record) };
	history->size++;
	return reel_vec_push(&history->threads.items[number]->samples, sample);
}

static struct reel_error *see_states(void *context, struct reel_batch *batch)
{
	struct reel_history_reader *reader = context;
	for (size_t i = 0; i < batch->records.count; i++) {
		reel_sched_inputs_prefetch(&reader->inputs, batch, i);
		REEL_TRY(reel_sched_inputs_see(&reader->inputs, &batch->records.items[i]));
	}
	return NULL;
}

static struct reel_error *see_states_and_samples(void *context, struct reel_batch *batch)
{
	struct reel_history_reader *reader = context;
	struct reel_history *history = reader->history;
	REEL_TRY(see_states(reader, batch));
	REEL_EACH(record, &batch->records)
		if (reader->cpu_event && record->type == REEL_RECORD_SAMPLE &&
		    record->event->kind == reader->cpu_event->kind)
			REEL_TRY_ALLOC(add_sample(history, record));
	if (history->size > MOST_INTERVALS)
		return reel_error_new(
			REEL_ERR_LIMIT,
			"the time to explain holds more than %s changes of state; choose less with --time",
			reel_format_count(MOST_INTERVALS).text);
	return history->failed ? reel_error_nomem() : reel_resolver_check(history->resolver);
}

static const char *kernel_name(void *context, const struct reel_record *record, uint64_t address)
{
	const struct reel_history *history = context;
	struct reel_frame frame;
	reel_resolver_frame(history->resolver, reel_recording_tasks(history->recording, record), record,
			    PERF_RECORD_MISC_KERNEL, address, &frame);
	return frame.function->is_known ? frame.function->name : NULL;
}

static struct reel_error *run_model(struct reel_history_reader *reader, struct reel_range range,
				    const struct reel_sched_options *options, bool with_samples)
{
	struct reel_recording *recording = reader->history->recording;
	struct reel_sched *model = reel_history_model(reader);
	reel_sched_reset(model);
	model->options = *options;
	model->begin = range.start;
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&kinds, recording->kinds.count));
	reel_sched_inputs_want(&reader->inputs, kinds.items);
	struct reel_pass pass = { REEL_ORDER_TIME, range, .kinds = kinds.items, .phase = "following threads" };
	if (with_samples && reader->cpu_event)
		kinds.items[reader->cpu_event->kind] = true;
	reel_pass_add(&pass, (struct reel_stage){ with_samples ? see_states_and_samples : see_states, reader, true });
	return reel_recording_run(recording, &pass);
}

struct reel_error *reel_history_replay(struct reel_history_reader *reader, struct reel_range range,
				       const struct reel_sched_options *options)
{
	return run_model(reader, range, options, false);
}

/** A thread that never switched, yet has samples or woke others, ran throughout. */
static bool add_unswitched(struct reel_history *history, struct reel_thread_history *thread, struct reel_range range)
{
	bool was_seen = thread->acted >= range.start ||
			(thread->samples.count && reel_vec_last(&thread->samples)->time >= range.start);
	const struct reel_sched_thread running = { .since = range.start };
	if (!thread->tid || !was_seen || reel_history_known_until(history, &running, range.end) < range.end)
		return true;
	return reel_vec_push(&thread->intervals,
			     (struct reel_interval){ range.start, range.end, REEL_NO_THREAD,
						     .state = REEL_SCHED_RUNNING, .is_open = true });
}

static int compare_turns(const void *left, const void *right)
{
	const struct reel_cpu_turn *a = left, *b = right;
	return a->start != b->start ? REEL_COMPARE(a->start, b->start) : REEL_COMPARE(a->end, b->end);
}

struct reel_error *reel_history_read(struct reel_history_reader *reader, struct reel_range range)
{
	struct reel_history *history = reader->history;
	const struct reel_sched_options options = { .on_change = on_change,
						    .context = reader,
						    .thread_size = sizeof(struct followed),
						    .follows_idle = true,
						    .follows_others = true,
						    .assumes_after_loss = true,
						    .kernel_names = { kernel_name, history } };
	REEL_TRY(run_model(reader, range, &options, true));
	const struct reel_sched *model = reel_history_model(reader);
	size_t position = 0;
	for (struct reel_sched_thread *thread; (thread = reel_sched_next_thread(model, &position));) {
		struct reel_interval last = { .end = range.end, .waker = REEL_NO_THREAD, .is_open = true };
		REEL_TRY_ALLOC(close_state(history, (struct followed *)thread, last, thread->cpu));
	}
	REEL_EACH(thread, &history->threads) {
		const struct reel_sched_thread *seen = reel_table_get(&model->threads, (*thread)->tid);
		// A recording of some tasks has samples of those alone, but wake-ups by any.
		bool is_followed = history->sees_all_switches || (*thread)->samples.count;
		if (is_followed && !model->scope.misses_cpus && (!seen || !seen->since))
			REEL_TRY_ALLOC(add_unswitched(history, *thread, range));
	}
	REEL_EACH(cpu, &history->cpus)
		for (size_t i = 1; i < cpu->count; i++)
			if (cpu->items[i].start < cpu->items[i - 1].start)
				reel_vec_sort(cpu, compare_turns); // A loss has made the model report a turn late.
	return NULL;
}

void reel_history_reader_release(struct reel_history_reader *reader)
{
	reel_sched_inputs_release(&reader->inputs);
}
