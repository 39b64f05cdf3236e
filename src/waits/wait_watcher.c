#include "waits/wait_watcher.h"

#include <unistd.h>

#include "sched/model.h"
#include "waits/kept_notes.h"
#include "waits/wait_worker.h"

/** The stream is 20 to 40 ms behind the present, so a wait that has this age there is read at 30 to 50 ms. */
#define READ_AGE REEL_MS(10)
#define LONG_WAIT REEL_MS(100)
#define MIN_BRIEF_WAIT REEL_US(500) // A shorter one would be over before it was read.
#define MAX_LOCK_PAUSE REEL_SECONDS(2)
#define THROTTLE_INTERVAL REEL_MS(50)
#define UPKEEP_INTERVAL REEL_SECONDS(1)
#define ATTACH_PATIENCE REEL_SECONDS(2)
/** A snapshot that waits for the end of its span can begin this long before the window does. */
#define WINDOW_MARGIN REEL_SECONDS(30)

struct thread {
	struct reel_sched_thread sched;
	uint64_t next_read;		   // Of the present wait; UINT64_MAX for never.
	uint64_t brief_time;		   // That it has spent in brief waits since the last pass.
	uint64_t brief_read;		   // When it was last read for those.
	uint64_t brief_since, brief_until; // The present spell of such waits.
	uint64_t place;			   // See reel_wait_request.
	struct reel_kept_note *note;	   // Owned; the latest about the present wait, or NULL.
	bool is_listed, is_active;
};

struct reel_wait_watcher {
	struct reel_wait_watcher_options options;
	const struct reel_event *event; // Borrowed.
	struct reel_wait_worker worker;
	struct reel_sched sched;
	struct reel_sched_source source;
	REEL_VEC(uint32_t) listed, active; // The threads that may need a read, and those that have wanted a CPU lately.
	struct reel_ended_notes ended;
	struct reel_buffer scratch;
	uint64_t last_pass, next_upkeep, last_poll, next_restating, unread;
	bool needs_scan, has_births;
};

static void release_thread(struct reel_sched_thread *thread)
{
	free(((struct thread *)thread)->note);
}

/* Following the stream */

static void end_wait(struct reel_wait_watcher *watcher, struct thread *thread, const struct reel_sched_change *change)
{
	uint64_t length = change->time - thread->sched.since;
	if (REEL_LIKELY(length < MIN_BRIEF_WAIT && !thread->note))
		return;
	bool is_long = length >= LONG_WAIT || thread->sched.is_assumed;
	thread->brief_time += thread->note || is_long ? 0 : length;
	watcher->unread +=
		length >= LONG_WAIT && !thread->note && !thread->sched.is_assumed && change->event != REEL_SCHED_FORGET;
	if (thread->note && is_long && watcher->options.settings->window)
		reel_ended_notes_add(&watcher->ended, REEL_TAKE(thread->note), change->time);
	free(REEL_TAKE(thread->note));
}

static struct reel_error *on_change(void *context, const struct reel_sched_change *change)
{
	struct reel_wait_watcher *watcher = context;
	struct thread *thread = (struct thread *)change->thread;
	if (!thread->sched.is_recorded || change->state == thread->sched.state)
		return NULL;
	watcher->has_births |= change->event == REEL_SCHED_BIRTH;
	if (thread->sched.state == REEL_SCHED_BLOCKED)
		end_wait(watcher, thread, change);
	if (change->state == REEL_SCHED_BLOCKED) {
		thread->next_read = change->time + READ_AGE;
		REEL_TRY_ALLOC(thread->is_listed || reel_vec_push(&watcher->listed, thread->sched.tid));
		thread->is_listed = true;
	} else if (!thread->is_active && watcher->options.notes_throttling) {
		REEL_TRY_ALLOC(reel_vec_push(&watcher->active, thread->sched.tid));
		thread->is_active = true;
	}
	return NULL;
}

static struct reel_error *copy_to_batch(struct reel_wait_watcher *watcher, struct reel_batch *batch,
					struct reel_record *record)
{
	REEL_TRY(reel_buffer_check(&watcher->scratch));
	record->size = (uint32_t)watcher->scratch.size;
	REEL_TRY_ALLOC(record->data = reel_arena_copy(&batch->arena, watcher->scratch.data, record->size));
	return NULL;
}

/** Only here is it known which wait the worker has read. The note gets that wait's start, and is kept. */
static struct reel_error *take_note(struct reel_wait_watcher *watcher, struct reel_batch *batch,
				    struct reel_record *record)
{
	struct reel_wait_note note;
	struct thread *thread = reel_table_get(&watcher->sched.threads, reel_sample_tid(record));
	if (!thread || thread->sched.state != REEL_SCHED_BLOCKED || !reel_wait_note_decode(record, &note) ||
	    note.time < thread->sched.since)
		return NULL;
	// An owner can change during the wait, or can have been missed, so such a wait is read again as its age
	// doubles.
	uint64_t pause = REEL_MAX(note.time - thread->sched.since, REEL_WAIT_INTERVAL);
	if (note.kind == REEL_WAIT_LOCK && note.object)
		pause = REEL_MIN(pause, MAX_LOCK_PAUSE);
	else
		pause = 4 * pause;
	thread->next_read = note.object ? note.time + pause : UINT64_MAX;
	note.since = thread->sched.is_assumed ? 0 : thread->sched.since;
	watcher->scratch.size = 0;
	if (reel_wait_note_encode(watcher->event, &note, reel_sample_callchain(record), &watcher->scratch))
		REEL_TRY(copy_to_batch(watcher, batch, record));
	free(thread->note);
	REEL_TRY_ALLOC(thread->note = reel_kept_note_new(record));
	return NULL;
}

/** For a file that has just begun, and for a spool, whose window is saved without our edge hook. */
static struct reel_error *restate_open_waits(struct reel_wait_watcher *watcher, struct reel_batch *batch)
{
	const struct reel_recorder_settings *settings = watcher->options.settings;
	struct reel_record record = { .event = watcher->event, .key = watcher->sched.now, .type = REEL_RECORD_SAMPLE };
	record.key.time = REEL_MAX(record.key.time, batch->watermark - 1);
	uint64_t period = REEL_MIN(REEL_MAX(settings->window / 2, REEL_SECONDS(1)), REEL_SECONDS(30));
	watcher->next_restating = settings->spool ? record.key.time + period : UINT64_MAX;
	const struct thread *thread;
	for (size_t at = 0; (thread = (const struct thread *)reel_sched_next_thread(&watcher->sched, &at));) {
		if (!thread->note)
			continue;
		watcher->scratch.size = 0;
		reel_kept_note_restate(thread->note, record.key.time, &watcher->scratch);
		REEL_TRY(copy_to_batch(watcher, batch, &record));
		REEL_TRY_ALLOC(reel_vec_push(&batch->records, record));
	}
	return NULL;
}

/** After a loss or a pause, nothing is known of any thread until all have been read again. */
static void start_afresh(struct reel_wait_watcher *watcher)
{
	reel_sched_reset(&watcher->sched);
	watcher->listed.count = watcher->active.count = 0;
	watcher->needs_scan = true;
}

static struct reel_error *run_stage(void *context, struct reel_batch *batch)
{
	struct reel_wait_watcher *watcher = context;
	for (size_t i = 0; i < batch->records.count; i++) {
		struct reel_record *record = &batch->records.items[i];
		reel_batch_prefetch(batch, i);
		if (REEL_UNLIKELY(reel_record_tells_of_loss(record)))
			start_afresh(watcher);
		REEL_TRY(reel_sched_see(&watcher->sched, &watcher->source, record));
		if (REEL_UNLIKELY(record->event == watcher->event))
			REEL_TRY(take_note(watcher, batch, record));
	}
	bool is_due = batch->watermark > watcher->next_restating && !batch->records.count && !batch->is_last;
	return is_due ? restate_open_waits(watcher, batch) : NULL;
}

static struct reel_error *add_earlier_waits(void *context, struct reel_range range, struct reel_buffer *records)
{
	struct reel_wait_watcher *watcher = context;
	struct reel_recorder_status status;
	reel_recorder_status(watcher->options.recorder, &status);
	if (!watcher->options.settings->window)
		return NULL;
	// The budget may have moved the window's start.
	bool is_limited = status.is_shortened || watcher->options.settings->window == UINT64_MAX;
	uint64_t start = is_limited ? REEL_MAX(range.start, status.coverage.start) : range.start;
	for (const struct reel_kept_note *note = watcher->ended.first; note; note = note->next)
		if (note->record.key.time < start && note->until > start)
			reel_kept_note_restate(note, start, records);
	const struct thread *thread;
	for (size_t at = 0; (thread = (const struct thread *)reel_sched_next_thread(&watcher->sched, &at));)
		if (thread->note && thread->note->record.key.time < start)
			reel_kept_note_restate(thread->note, start, records);
	return NULL;
}

static void on_saved(void *context, const struct reel_saved *saved)
{
	struct reel_wait_watcher *watcher = context;
	if (saved->kind == REEL_SAVED_ROTATED)
		watcher->next_restating = 0;
}

/* Making jobs */

static struct reel_error *request(struct reel_wait_watcher *watcher, struct reel_wait_request wanted)
{
	struct reel_task task;
	reel_tasks_find(watcher->source.tasks, wanted.pid, wanted.tid, REEL_KEY_LAST, &task);
	if (task.exited || !task.pid || task.pid == REEL_NO_ID || task.pid == (uint32_t)getpid() ||
	    !reel_capture_owns(watcher->options.capture, wanted.tid, reel_recorder_now(watcher->options.recorder)))
		return NULL;
	REEL_TRY_ALLOC(reel_vec_reserve(&watcher->worker.requests, watcher->worker.requests.count + 1));
	wanted.pid = task.pid;
	wanted.maps = reel_maps_hold(task.maps);
	watcher->worker.requests.items[watcher->worker.requests.count++] = wanted;
	return NULL;
}

static struct reel_error *request_thread(struct reel_wait_watcher *watcher, const struct thread *thread, bool is_brief,
					 uint64_t place)
{
	const struct reel_sched_thread *known = &thread->sched;
	return request(watcher, (struct reel_wait_request){ .pid = known->pid,
							    .tid = known->tid,
							    .cpu = known->cpu,
							    .since = is_brief ? UINT64_MAX : known->since,
							    .is_brief = is_brief,
							    .place = place });
}

/** Asks for each thread of which the stream has told nothing. */
static struct reel_error *scan(struct reel_wait_watcher *watcher)
{
	struct reel_task task;
	for (size_t at = 0; reel_tasks_next(watcher->source.tasks, &at, &task);) {
		const struct reel_sched_thread *known = reel_table_get(&watcher->sched.threads, task.tid);
		if (!known || known->state == REEL_SCHED_UNKNOWN)
			REEL_TRY(request(watcher,
					 (struct reel_wait_request){ .pid = task.pid,
								     .tid = task.tid,
								     .cpu = REEL_NO_ID,
								     .checks_cgroup = watcher->options.cgroups }));
	}
	return NULL;
}

/** A thread that has waited like this for long is read less often: that is its usual work, and no stall. */
static bool is_due_for_brief_read(const struct reel_wait_watcher *watcher, struct thread *thread, uint64_t time)
{
	enum { LEAST_SHARE = 4, READS_PER_SPELL = 4 };
	if (thread->brief_time <= (time - watcher->last_pass) / LEAST_SHARE)
		return false;
	if (time - thread->brief_until > UPKEEP_INTERVAL)
		thread->brief_since = time;
	thread->brief_until = time;
	return time - thread->brief_read >= REEL_MIN((time - thread->brief_since) / READS_PER_SPELL, UPKEEP_INTERVAL);
}

static struct reel_error *choose_reads(struct reel_wait_watcher *watcher, uint64_t time)
{
	struct thread *briefest = NULL;
	size_t kept = 0;
	REEL_EACH(tid, &watcher->listed) {
		struct thread *thread = reel_table_get(&watcher->sched.threads, *tid);
		if (!thread || !thread->is_listed)
			continue;
		bool is_blocked = thread->sched.state == REEL_SCHED_BLOCKED;
		uint64_t age = reel_sub_saturating(time, thread->sched.since);
		if (is_blocked && thread->next_read <= time) {
			REEL_TRY(request_thread(watcher, thread, false, age < UPKEEP_INTERVAL ? thread->place : 0));
			thread->next_read = time + REEL_MAX(age, 3 * REEL_WAIT_INTERVAL); // In case no note comes.
		} else if (is_due_for_brief_read(watcher, thread, time) &&
			   (!briefest || thread->brief_read < briefest->brief_read)) {
			briefest = thread;
		}
		thread->brief_time = 0;
		thread->is_listed = is_blocked && thread->next_read != UINT64_MAX;
		if (thread->is_listed)
			watcher->listed.items[kept++] = *tid;
	}
	watcher->listed.count = kept;
	if (!briefest)
		return NULL;
	// Each pass reads one thread that waits briefly but often, in turns. It catches each wait in proportion to its
	// length.
	briefest->brief_read = time;
	return request_thread(watcher, briefest, true, 0);
}

static struct reel_error *choose_polls(struct reel_wait_watcher *watcher)
{
	REEL_LOCAL(reel_table) seen = { 0 };
	size_t kept = 0;
	REEL_EACH(tid, &watcher->active) {
		struct thread *thread = reel_table_get(&watcher->sched.threads, *tid);
		if (!thread || !thread->is_active || thread->sched.pid == REEL_NO_ID)
			continue;
		union reel_value *count = reel_table_put(&seen, thread->sched.pid);
		REEL_TRY_ALLOC(count &&
			       (count->number++ || reel_vec_push(&watcher->worker.active_pids, thread->sched.pid)));
		thread->is_active =
			thread->sched.state == REEL_SCHED_RUNNING || thread->sched.state == REEL_SCHED_RUNNABLE;
		if (thread->is_active)
			watcher->active.items[kept++] = *tid;
	}
	watcher->active.count = kept;
	return NULL;
}

static struct reel_error *keep_up(struct reel_wait_watcher *watcher, uint64_t time)
{
	watcher->next_upkeep = time + UPKEEP_INTERVAL;
	reel_ended_notes_trim(&watcher->ended, reel_sub_saturating(reel_sub_saturating(time, WINDOW_MARGIN),
								   watcher->options.settings->window));
	REEL_LOCAL_VEC(struct reel_sched_thread *) gone = { 0 };
	struct reel_sched_thread *thread;
	for (size_t at = 0; (thread = reel_sched_next_thread(&watcher->sched, &at));)
		if (thread->exited && thread->exited + UPKEEP_INTERVAL < time)
			REEL_TRY_ALLOC(reel_vec_push(&gone, thread));
	for (size_t i = 0; i < gone.count; i++)
		reel_sched_drop(&watcher->sched, gone.items[i]);
	return NULL;
}

static struct reel_error *on_tick(void *context, uint64_t time)
{
	struct reel_wait_watcher *watcher = context;
	struct reel_wait_worker *worker = &watcher->worker;
	if (time < watcher->last_pass + REEL_WAIT_INTERVAL / 2 || atomic_load(&worker->is_busy))
		return NULL;
	REEL_EACH(done, &worker->requests) {
		struct thread *thread = reel_table_get(&watcher->sched.threads, done->tid);
		if (thread)
			thread->place = done->place;
	}
	reel_wait_worker_clear(worker);
	struct reel_recorder_status status;
	reel_recorder_status(watcher->options.recorder, &status);
	if (status.state != REEL_RECORDER_RECORDING)
		return NULL;
	REEL_TRY(choose_reads(watcher, time));
	watcher->last_pass = time;
	bool is_urgent = worker->throttling.is_urgent || watcher->has_births;
	if (time - watcher->last_poll >= (is_urgent ? THROTTLE_INTERVAL : UPKEEP_INTERVAL)) {
		watcher->last_poll = time;
		watcher->has_births = false;
		REEL_TRY(choose_polls(watcher));
	}
	if (time >= watcher->next_upkeep) {
		REEL_TRY(keep_up(watcher, time));
		if (watcher->needs_scan)
			REEL_TRY(scan(watcher));
		watcher->needs_scan = false;
	}
	if (worker->requests.count || worker->active_pids.count)
		reel_wait_worker_post(worker, 0);
	return NULL;
}

/** The recorder's thread waits for this first job, so that even the shortest recording has its notes. Draining goes on.
 */
static struct reel_error *on_started(void *context)
{
	struct reel_wait_watcher *watcher = context;
	struct reel_capture *capture = watcher->options.capture;
	watcher->needs_scan = watcher->options.settings->delay;
	if (watcher->needs_scan || (!reel_capture_is_attached(capture) && !reel_capture_is_cpu_wide(capture)))
		return NULL;
	REEL_TRY(scan(watcher));
	REEL_EACH(wanted, &watcher->worker.requests)
		if (watcher->options.notes_throttling && wanted->pid == wanted->tid && !wanted->checks_cgroup)
			REEL_TRY_ALLOC(reel_vec_push(&watcher->worker.active_pids, wanted->pid));
	reel_wait_worker_post(&watcher->worker, ATTACH_PATIENCE);
	return NULL;
}

static void on_stopping(void *context)
{
	struct reel_wait_watcher *watcher = context;
	reel_wait_worker_stop(&watcher->worker);
}

static struct reel_error *start_worker(struct reel_wait_watcher *watcher)
{
	const struct reel_wait_reader_options options = {
		.recorder = watcher->options.recorder,
		.event = watcher->event,
		.rules = watcher->options.rules,
		.cgroups = watcher->options.cgroups,
		.reads_memory = watcher->options.reads_memory,
	};
	return reel_wait_worker_start(&watcher->worker, &options);
}

/** A target that gave no sample has done nothing but wait, so its waits are all that there is to tell. */
static void read_if_unsampled(void *context)
{
	struct reel_wait_watcher *watcher = context;
	struct reel_recorder_status status;
	reel_recorder_status(watcher->options.recorder, &status);
	if (status.samples)
		return;
	struct reel_error *error = start_worker(watcher) ?: scan(watcher);
	if (error)
		reel_recorder_report(watcher->options.recorder, error);
	else
		reel_wait_worker_post(&watcher->worker, ATTACH_PATIENCE);
	reel_wait_worker_stop(&watcher->worker);
}

struct reel_error *reel_wait_watcher_new(const struct reel_wait_watcher_options *options,
					 struct reel_wait_watcher **out)
{
	struct reel_wait_watcher *watcher = *out = calloc(1, sizeof *watcher);
	REEL_TRY_ALLOC(watcher);
	struct reel_meta *meta = reel_recorder_meta(options->recorder);
	REEL_TRY(reel_wait_notes_declare(meta));
	watcher->options = *options;
	watcher->event = reel_meta_find_event(meta, REEL_WAIT_EVENT);
	watcher->source.tasks = reel_recorder_tasks(options->recorder);
	watcher->sched.options = (struct reel_sched_options){
		.on_change = on_change,
		.release_thread = release_thread,
		.context = watcher,
		.thread_size = sizeof(struct thread),
	};
	REEL_TRY(reel_sched_source_bind(&watcher->source, meta, true));
	if (options->cgroups || !reel_capture_is_cpu_wide(options->capture))
		watcher->sched.scope = (struct reel_sched_scope){
			.tasks = watcher->source.has_switch_records ? REEL_SCHED_SWITCHING_TASKS :
								      REEL_SCHED_DESCRIBED_TASKS,
			.is_cgroup = options->cgroups,
			.has_children = true,
		};
	if (options->is_last_resort)
		return reel_recorder_add_hook(
			options->recorder,
			&(struct reel_recorder_hook){ .context = watcher, .stopping = read_if_unsampled });
	REEL_TRY(start_worker(watcher));
	return reel_recorder_add_hook(options->recorder, &(struct reel_recorder_hook){
								 .context = watcher,
								 .stage = options->is_continuous ? run_stage : NULL,
								 .tick = on_tick,
								 .edge = add_earlier_waits,
								 .started = on_started,
								 .stopping = on_stopping,
								 .saved = on_saved,
							 });
}

uint64_t reel_wait_watcher_unread(const struct reel_wait_watcher *watcher)
{
	return watcher->unread;
}

void reel_wait_watcher_free(struct reel_wait_watcher *watcher)
{
	if (!watcher)
		return;
	reel_wait_worker_release(&watcher->worker);
	reel_sched_release(&watcher->sched);
	reel_sched_source_release(&watcher->source);
	reel_vec_release(&watcher->listed);
	reel_vec_release(&watcher->active);
	reel_ended_notes_trim(&watcher->ended, UINT64_MAX);
	reel_buffer_release(&watcher->scratch);
	free(watcher);
}
