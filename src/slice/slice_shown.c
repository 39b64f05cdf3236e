#include "slice/slice_shown.h"

/** Samples can follow an EXIT, and records can be late. */
#define EXIT_MARGIN REEL_SECONDS(2)
enum { SPARE_THREADS = 32768 }; // The mirror may hold this many threads more than twice those alive.

static struct reel_error *prepare_event(struct reel_visit *visit, const struct reel_record *record)
{
	struct reel_shown *shown = visit->shown;
	struct reel_origin origin = reel_record_origin(record);
	bool is_sample = record->type == REEL_RECORD_SAMPLE;
	REEL_TRY(reel_visit_sync_task(visit, origin.pid, origin.tid, is_sample));
	if (is_sample)
		REEL_TRY(reel_visit_repeat_after_exit(visit, record));
	shown->cache[origin.tid % REEL_SHOWN_CACHE] = (struct reel_checked_thread){
		origin.pid, origin.tid, record->event->input, is_sample, shown->epoch, visit->until,
	};
	return is_sample ? reel_visit_repeat_for_late(visit, origin.pid, origin.tid) : NULL;
}

static bool agrees(struct reel_visit *visit, uint32_t pid)
{
	const struct reel_agreement *agreement = reel_visit_agreement(visit, pid);
	return agreement && agreement->truth == reel_visit_truth(visit, pid, pid).maps &&
	       agreement->mirror == reel_shown_task(visit->shown, pid, pid).maps;
}

static bool is_user_map(const struct reel_mmap_record *map)
{
	unsigned cpumode = map->misc & REEL_MISC_CPUMODE;
	return cpumode != PERF_RECORD_MISC_KERNEL && cpumode < PERF_RECORD_MISC_GUEST_KERNEL && map->pid != REEL_NO_ID;
}

static struct reel_error *prepare_map(struct reel_visit *visit, const struct reel_record *record,
				      const struct reel_mmap_record *map)
{
	struct reel_shown *shown = visit->shown;
	if (is_user_map(map)) {
		REEL_TRY(reel_visit_sync_task(visit, map->pid, map->tid, false));
		shown->was_agreed = agrees(visit, map->pid);
	}
	REEL_TRY(reel_shown_apply(shown, *record));
	const struct reel_mapping *made = reel_maps_find(
		is_user_map(map) ? reel_shown_task(shown, map->pid, map->pid).maps : reel_shown_kernel(shown),
		map->start);
	return made ? reel_builds_use(shown->builds, visit->input, made->image, &shown->options->files) : NULL;
}

/**
 * Most task records need only names. perf goes on using the old maps after an exec, for the samples taken within that
 * call, so it gets them beforehand; and a parent's maps serve all its children, unless the parent may be unwanted.
 */
static struct reel_error *prepare_change(struct reel_visit *visit, const struct reel_record *record)
{
	struct reel_mmap_record map;
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	bool is_map = record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2;
	if (is_map && reel_mmap_decode(record, &map))
		return prepare_map(visit, record, &map);
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm))
		REEL_TRY(reel_visit_sync_task(visit, comm.pid, comm.tid, comm.misc & REEL_MISC_COMM_EXEC));
	if (record->type == REEL_RECORD_EXIT && reel_fork_decode(record, &fork))
		REEL_TRY(reel_visit_sync_task(visit, fork.pid, fork.tid, false));
	if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork)) {
		bool inherits = fork.pid != fork.parent_pid && !(fork.misc & REEL_MISC_FORK_NO_MAPS) &&
				!(visit->shown->options->coverage.flags & REEL_COVERAGE_FILTERED);
		REEL_TRY(reel_visit_sync_task(visit, fork.parent_pid, fork.parent_tid, inherits));
		visit->shown->was_agreed = inherits && fork.tid == fork.pid && agrees(visit, fork.parent_pid);
		if (fork.tid != fork.pid && fork.pid != fork.parent_pid)
			REEL_TRY(reel_visit_sync_task(visit, fork.pid, fork.pid, false));
		REEL_TRY(reel_visit_introduce(visit, fork.pid, fork.tid));
	}
	return reel_shown_apply(visit->shown, *record);
}

struct reel_error *reel_shown_prepare(struct reel_shown *shown, const struct reel_record *record)
{
	shown->mirrored = shown->restated.size;
	shown->was_agreed = false;
	if (record->type >= REEL_RECORD_KERNEL_END)
		return NULL;
	struct reel_visit visit = reel_visit_begin(shown, record);
	bool changes_tasks = reel_record_changes_tasks(record->type);
	shown->epoch += changes_tasks;
	if (changes_tasks && visit.key.position)
		visit.key.position--;
	REEL_TRY(reel_visit_sync_kernel(&visit));
	return changes_tasks ? prepare_change(&visit, record) : prepare_event(&visit, record);
}

struct reel_error *reel_shown_describe(struct reel_shown *shown, const struct reel_slice_thread *thread)
{
	static const struct reel_record no_sample;
	struct reel_visit visit = {
		.shown = shown,
		.source = &shown->options->sources[thread->input],
		.input = thread->input,
		.key = thread->truth,
		.to = { &shown->restated, shown->options->meta->events.items[0], thread->time, 0 },
		.record = thread->sample ?: &no_sample,
	};
	shown->mirrored = shown->restated.size;
	REEL_TRY(reel_visit_sync_kernel(&visit));
	return reel_visit_sync_task(&visit, REEL_NO_ID, thread->tid, true);
}

/** Empties the mirror, so that memory stays flat in a file that never ends. Live tasks are then restated again. */
static struct reel_error *start_over(struct reel_shown *shown)
{
	REEL_LOCAL(reel_buffer) kernel = { .swap = shown->restated.swap };
	const struct reel_meta *meta = shown->options->meta;
	reel_restate_kernel(&(struct reel_restatement){ .out = &kernel, .event = meta->events.items[0] },
			    reel_shown_kernel(shown));
	REEL_TRY(reel_buffer_check(&kernel));
	struct reel_tasks *mirror = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(mirror);
	reel_shown_forget_threads(shown);
	shown->mirror = mirror;
	shown->has_forgotten = true;
	return reel_restate_apply(mirror, meta, reel_buffer_bytes(&kernel));
}

static struct reel_error *advance_present(struct reel_shown *shown, const struct reel_record *record)
{
	struct reel_tasks *present = shown->options->present;
	uint64_t time = record->key.time;
	shown->epoch++;
	REEL_TRY(reel_tasks_apply(present, record));
	if (time >= shown->next_forgetting) {
		reel_tasks_forget(present, reel_sub_saturating(time, EXIT_MARGIN));
		reel_tasks_forget(shown->mirror, reel_sub_saturating(time, EXIT_MARGIN));
		shown->next_forgetting = reel_add_saturating(time, EXIT_MARGIN / 2);
	}
	return shown->threads.count > 2 * reel_tasks_thread_count(present) + SPARE_THREADS ? start_over(shown) : NULL;
}

struct reel_error *reel_shown_advance(struct reel_shown *shown, const struct reel_record *record, bool was_written)
{
	if (shown->options->present)
		REEL_TRY(advance_present(shown, record));
	struct reel_visit visit = reel_visit_begin(shown, record);
	struct reel_agreement *agreement;
	struct reel_fork_record exit;
	// An MMAP or a FORK that is applied to both sides keeps them alike, which spares comparing all the maps.
	if (was_written && shown->was_agreed) {
		struct reel_cursor body = reel_record_body(record);
		uint32_t pid = reel_cursor_u32(&body); // Both records start with it.
		REEL_TRY_ALLOC(agreement = reel_visit_agreement(&visit, pid) ?: reel_visit_add_agreement(&visit, pid));
		reel_shown_agree(shown, agreement, reel_visit_truth(&visit, pid, pid).maps,
				 reel_shown_task(shown, pid, pid).maps);
	}
	if (record->type != REEL_RECORD_EXIT || !reel_fork_decode(record, &exit))
		return NULL;
	struct reel_shown_thread *thread = reel_shown_thread(shown, exit.tid);
	if (thread && was_written) {
		thread->has_exited = true;
		thread->was_renamed = thread->was_remapped = false;
	}
	if ((agreement = reel_visit_agreement(&visit, exit.tid)))
		reel_shown_agree(shown, agreement, NULL, NULL);
	return NULL;
}

bool reel_shown_defers(const struct reel_shown *shown, const struct reel_record *record)
{
	struct reel_mmap_record map;
	uint16_t misc = reel_record_misc(record), cpumode = misc & REEL_MISC_CPUMODE;
	bool is_map = record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2;
	if (is_map && cpumode >= PERF_RECORD_MISC_GUEST_KERNEL) // No timeline has a guest's maps.
		return false;
	if (!record->key.time || misc & REEL_MISC_RESTATED)
		return true;
	bool is_of_kernel = record->type == REEL_RECORD_KSYMBOL || (is_map && cpumode == PERF_RECORD_MISC_KERNEL);
	struct reel_cursor body = reel_record_body(record); // Each of the others starts with its pid.
	if (shown->options->omits_unsampled && !is_of_kernel && !reel_shown_thread(shown, reel_cursor_u32(&body)))
		return true;
	return is_map && shown->builds->has_conflicts && reel_mmap_decode(record, &map) && is_user_map(&map) &&
	       !map.identity.build_id.size &&
	       reel_builds_disputed(shown->builds, reel_shown_input(shown, record), map.path);
}

static void forget_all(struct reel_shown *shown)
{
	reel_shown_forget_threads(shown);
	REEL_EACH(kernel, &shown->kernels)
		reel_shown_hold(shown, kernel, NULL);
}

struct reel_error *reel_shown_start_file(struct reel_shown *shown)
{
	struct reel_tasks *mirror = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(mirror);
	forget_all(shown);
	shown->mirror = mirror;
	shown->kernel_since = 0;
	shown->has_forgotten = false;
	REEL_TRY_ALLOC(reel_vec_resize(&shown->kernels, shown->options->source_count));
	return NULL;
}

void reel_shown_release(struct reel_shown *shown)
{
	forget_all(shown);
	reel_table_release(&shown->agreed);
	reel_table_release(&shown->by_tid);
	reel_table_release(&shown->layouts);
	reel_vec_release(&shown->threads);
	reel_vec_release(&shown->kernels);
	reel_buffer_release(&shown->restated);
}
