#include "filter/slice_shown.h"

#include <sys/mman.h>

#include "filter/slice_maps.h"

/** Samples can follow an EXIT, and records can be late. */
#define EXIT_MARGIN REEL_SECONDS(2)
enum { SPARE_THREADS = 32768 }; // The dead that are worth remembering, beside twice the living.

/** What perf has for a tid, and the mirror does not tell. */
struct reel_shown_thread {
	uint32_t pid;
	/* A FORK of the leader gives perf a new address space, and leaves the other threads with the old one. */
	uint32_t generation;
	uint64_t since; // When something was last restated about it.
	uint32_t input; // Whose truth it was last compared with.
	bool is_shared; // Inputs take turns in describing it, so that what one lacks is not therefore stale.
};

/** Two versions of a process's maps that were found to agree. Both are held, so their addresses stay theirs. */
struct reel_agreement {
	struct reel_maps *truth, *mirror;
};

/** The work for one record. */
struct visit {
	struct reel_shown *shown;
	const struct reel_slice_source *source;
	uint32_t input;
	struct reel_key key; // The moment whose truth counts.
	uint64_t until;	     // What was compared holds before this time.
	struct reel_restatement to;
};

static uint32_t input_of(const struct reel_shown *shown, const struct reel_record *record)
{
	return shown->options->present ? 0 : record->event->input;
}

static struct visit visit_for(struct reel_shown *shown, const struct reel_record *record)
{
	uint32_t input = input_of(shown, record), cpu = reel_record_origin(record).cpu;
	return (struct visit){
		.shown = shown,
		.source = &shown->options->sources[input],
		.input = input,
		.key = record->key,
		.until = UINT64_MAX,
		.to = { &shown->restated, shown->options->meta->events.items[0], record->key.time,
			cpu == REEL_NO_ID ? 0 : cpu },
	};
}

/* A timeline keeps all its versions in place, and other threads read it, so only the present state is held. */

static void hold_truth(const struct reel_shown *shown, struct reel_maps **held, const struct reel_maps *maps)
{
	struct reel_maps *old = *held;
	*held = shown->options->present ? reel_maps_hold(maps) : (struct reel_maps *)maps;
	if (shown->options->present)
		reel_maps_drop(old);
}

static void agree(const struct reel_shown *shown, struct reel_agreement *agreement, const struct reel_maps *truth,
		  const struct reel_maps *mirror)
{
	struct reel_maps *old = agreement->mirror;
	agreement->mirror = reel_maps_hold(mirror);
	reel_maps_drop(old);
	hold_truth(shown, &agreement->truth, truth);
}

static uint64_t process_key(uint32_t input, uint32_t pid)
{
	return (uint64_t)input << 32 | pid;
}

static struct reel_agreement *find_agreement(const struct visit *visit, uint32_t pid)
{
	return reel_table_get(&visit->shown->agreed, process_key(visit->input, pid));
}

static struct reel_agreement *add_agreement(const struct visit *visit, uint32_t pid)
{
	REEL_AUTO_FREE struct reel_agreement *agreement = calloc(1, sizeof *agreement);
	union reel_value *value =
		agreement ? reel_table_put(&visit->shown->agreed, process_key(visit->input, pid)) : NULL;
	return value ? (value->pointer = REEL_TAKE(agreement)) : NULL;
}

static void forget_threads(struct reel_shown *shown)
{
	const struct reel_table_slot *slot;
	for (size_t position = 0; (slot = reel_table_next(&shown->agreed, &position));) {
		agree(shown, slot->value.pointer, NULL, NULL);
		free(slot->value.pointer);
	}
	reel_table_clear(&shown->agreed);
	reel_table_clear(&shown->by_tid);
	shown->threads.count = 0;
	reel_tasks_free(REEL_TAKE(shown->mirror));
	shown->epoch++;
}

static struct reel_shown_thread *find_thread(const struct reel_shown *shown, uint32_t tid)
{
	const union reel_value *index = reel_table_find(&shown->by_tid, tid);
	return index ? &shown->threads.items[index->number] : NULL;
}

/** Notes that perf has made a thread anew. A leader starts a generation, and any other joins its leader's. */
static struct reel_error *introduce(const struct visit *visit, uint32_t pid, uint32_t tid)
{
	struct reel_shown *shown = visit->shown;
	const struct reel_shown_thread *leader = tid == pid ? NULL : find_thread(shown, pid);
	struct reel_shown_thread thread = {
		.pid = pid,
		.generation = leader ? leader->generation : ++shown->generations,
		.input = visit->input,
	};
	struct reel_shown_thread *old = find_thread(shown, tid);
	if (old) {
		*old = thread;
		return NULL;
	}
	union reel_value *index = reel_vec_push(&shown->threads, thread) ? reel_table_put(&shown->by_tid, tid) : NULL;
	REEL_TRY_ALLOC(index);
	index->number = shown->threads.count - 1;
	return NULL;
}

static uint32_t renumber(uint32_t id, uint32_t offset)
{
	return id && id != REEL_NO_ID ? id + offset : id;
}

static struct reel_task find_truth(struct visit *visit, uint32_t pid, uint32_t tid)
{
	uint32_t offset = visit->source->pid_offset;
	struct reel_task task;
	reel_tasks_find(visit->source->tasks, renumber(pid, -offset), renumber(tid, -offset), visit->key, &task);
	task.pid = pid == REEL_NO_ID ? renumber(task.pid, offset) : pid;
	task.tid = tid;
	task.parent_pid = renumber(task.parent_pid, offset);
	if (!visit->shown->options->present)
		visit->until = REEL_MIN(visit->until, task.until.time);
	return task;
}

static struct reel_task find_mirrored(const struct reel_shown *shown, uint32_t pid, uint32_t tid)
{
	struct reel_task task;
	reel_tasks_find(shown->mirror, pid, tid, REEL_KEY_LAST, &task);
	return task;
}

static struct reel_error *mirror_record(struct reel_shown *shown, struct reel_record record)
{
	shown->clock = (struct reel_key){ REEL_MAX(shown->clock.time, record.key.time), shown->clock.position + 1 };
	record.key = shown->clock;
	shown->epoch++;
	return reel_tasks_apply(shown->mirror, &record);
}

/** Brings the mirror up to the end of what was restated. */
static struct reel_error *mirror_restated(const struct visit *visit)
{
	struct reel_shown *shown = visit->shown;
	REEL_TRY(reel_buffer_check(&shown->restated));
	while (shown->mirrored < shown->restated.size) {
		struct reel_record record = reel_restated_record(&visit->to, shown->mirrored);
		REEL_TRY(mirror_record(shown, record));
		shown->mirrored += record.size;
	}
	return NULL;
}

/** perf removes a parent that it knows under another pid, although that thread may be alive. */
static struct reel_error *restate_fork(const struct visit *visit, struct reel_task task)
{
	uint32_t parent = task.tid == task.pid ? task.parent_pid : task.pid;
	const struct reel_shown_thread *known = find_thread(visit->shown, parent);
	if (parent == task.tid || (known && known->pid != parent))
		parent = REEL_NO_ID;
	task.parent_pid = task.parent_tid = parent;
	reel_restate_fork(&visit->to, &task);
	return mirror_restated(visit);
}

static struct reel_error *restate_mapping(const struct visit *visit, const struct reel_task *task,
					  const struct reel_maps *mirrored, struct reel_mapping mapping)
{
	struct reel_shown *shown = visit->shown;
	REEL_AUTO_FREE struct reel_image *named = NULL;
	const struct reel_build_id *id = reel_builds_disputed(shown->builds, visit->input, mapping.image->path);
	if (id && !mapping.image->identity.build_id.size && mapping.image->kind == REEL_IMAGE_USER) {
		size_t size = sizeof *named + strlen(mapping.image->path) + 1;
		REEL_TRY_ALLOC(named = malloc(size));
		mapping.image = memcpy(named, mapping.image, size);
		named->identity = (struct reel_file_identity){ .build_id = *id };
		if (mapping.type == REEL_RECORD_MMAP) // Only an MMAP2 has room for it.
			mapping.prot = PROT_READ | (mapping.misc & REEL_MISC_MMAP_DATA ? 0 : PROT_EXEC);
		mapping.type = REEL_RECORD_MMAP2;
	}
	if (reel_maps_show(mirrored, &mapping))
		return NULL;
	reel_restate_mapping(&visit->to, task->pid, task->pid == REEL_NO_ID ? 0 : task->tid, &mapping);
	return reel_builds_use(shown->builds, visit->input, mapping.image, &shown->options->files);
}

static struct reel_error *sync_maps(const struct visit *visit, const struct reel_task *leader)
{
	struct reel_agreement *agreement = find_agreement(visit, leader->pid);
	const struct reel_maps *mirrored = find_mirrored(visit->shown, leader->pid, leader->pid).maps;
	if (agreement->truth == leader->maps && agreement->mirror == mirrored)
		return NULL;
	REEL_EACH_MAPPING(mapping, leader->maps)
		REEL_TRY(restate_mapping(visit, leader, mirrored, *mapping));
	REEL_TRY(mirror_restated(visit));
	agree(visit->shown, agreement, leader->maps, find_mirrored(visit->shown, leader->pid, leader->pid).maps);
	return NULL;
}

/** Whether the file says something about the thread that only a FORK can take back. */
static bool is_stale(const struct visit *visit, const struct reel_task *task, bool with_maps)
{
	const struct reel_shown_thread *thread = find_thread(visit->shown, task->tid);
	const struct reel_shown_thread *leader = find_thread(visit->shown, task->pid);
	if (thread->pid != task->pid || thread->generation != leader->generation)
		return true;
	if (leader->is_shared)
		return false;
	struct reel_task mirrored = find_mirrored(visit->shown, task->pid, task->tid);
	if (mirrored.comm && !task->comm)
		return true;
	const struct reel_agreement *agreement = with_maps ? find_agreement(visit, task->pid) : NULL;
	return agreement && (agreement->truth != task->maps || agreement->mirror != mirrored.maps) &&
	       reel_maps_exceed(mirrored.maps, task->maps);
}

static bool needs_first_fork(const struct reel_shown *shown, const struct reel_task *task)
{
	if (!task->tid) // Readers know the idle task.
		return false;
	return shown->has_forgotten || (task->comm && (task->tid != task->pid || task->parent_pid != REEL_NO_ID));
}

static struct reel_error *sync_thread(const struct visit *visit, const struct reel_task *task, bool with_maps)
{
	struct reel_shown *shown = visit->shown;
	size_t before = shown->restated.size;
	bool is_new = !find_thread(shown, task->tid);
	bool forks = is_new ? needs_first_fork(shown, task) : is_stale(visit, task, with_maps);
	if (forks)
		REEL_TRY(restate_fork(visit, *task));
	if (forks || is_new)
		REEL_TRY(introduce(visit, task->pid, task->tid));

	// Readers differ in the name that a FORK passes on, so one always follows.
	const char *comm = find_mirrored(shown, task->pid, task->tid).comm;
	if (task->comm && (forks || !comm || strcmp(comm, task->comm) != 0)) {
		reel_restate_comm(&visit->to, task);
		REEL_TRY(mirror_restated(visit));
	}
	if (with_maps)
		REEL_TRY(sync_maps(visit, task));
	if (shown->restated.size != before)
		find_thread(shown, task->tid)->since = visit->to.time;
	return NULL;
}

static struct reel_error *sync_leader(struct visit *visit, uint32_t pid, bool with_maps)
{
	struct reel_shown_thread *known = find_thread(visit->shown, pid);
	bool has_met = find_agreement(visit, pid);
	if (known && known->input != visit->input) {
		known->is_shared |= has_met;
		known->input = visit->input;
	}
	if (!has_met)
		REEL_TRY_ALLOC(add_agreement(visit, pid));
	struct reel_task leader = find_truth(visit, pid, pid);
	return sync_thread(visit, &leader, with_maps);
}

static struct reel_error *sync_task(struct visit *visit, uint32_t pid, uint32_t tid, bool with_maps)
{
	struct reel_task task = find_truth(visit, pid, tid);
	if (task.pid == REEL_NO_ID)
		return NULL;
	REEL_TRY(sync_leader(visit, task.pid, with_maps));
	return tid == task.pid || tid == REEL_NO_ID ? NULL : sync_thread(visit, &task, false);
}

static const struct reel_maps *mirrored_kernel(const struct reel_shown *shown)
{
	return reel_tasks_kernel(shown->mirror, REEL_KEY_LAST, NULL, NULL);
}

static struct reel_error *restate_kernel(const struct visit *visit, const struct reel_maps *truth,
					 const struct reel_maps *before)
{
	const struct reel_task kernel = { .pid = REEL_NO_ID };
	struct reel_shown *shown = visit->shown;
	struct reel_mapping text, shown_text;
	if (reel_kernel_text(truth, &text) && !reel_kernel_text(mirrored_kernel(shown), &shown_text))
		REEL_TRY(restate_mapping(visit, &kernel, NULL, text));
	REEL_EACH_MAPPING(mapping, before)
		if (mapping->image->kind == REEL_IMAGE_KSYMBOL && !reel_maps_show(truth, mapping) &&
		    reel_maps_show(mirrored_kernel(shown), mapping))
			reel_restate_ksymbol(&visit->to, mapping, true);
	REEL_TRY(mirror_restated(visit));
	REEL_EACH_MAPPING(mapping, truth)
		if (!reel_image_is_kernel_text(mapping->image))
			REEL_TRY(restate_mapping(visit, &kernel, mirrored_kernel(shown), *mapping));
	return mirror_restated(visit);
}

static struct reel_error *sync_kernel(struct visit *visit)
{
	struct reel_shown *shown = visit->shown;
	if (visit->source->ignores_kernel)
		return NULL;
	struct reel_key until;
	const struct reel_maps *truth = reel_tasks_kernel(visit->source->tasks, visit->key, NULL, &until);
	if (!shown->options->present)
		visit->until = REEL_MIN(visit->until, until.time);
	struct reel_maps **known = &shown->kernels.items[visit->input];
	if (truth == *known)
		return NULL;
	size_t before = shown->restated.size;
	REEL_TRY(restate_kernel(visit, truth, *known));
	hold_truth(shown, known, truth);
	if (shown->restated.size != before)
		shown->kernel_since = visit->to.time;
	return NULL;
}

/**
 * Readers sort a late sample ahead of the state that was restated for its successors. So it gets a copy of its own,
 * which those records then overrule, and which changes nothing for a reader that has already passed them.
 */
static struct reel_error *repeat_for_late(struct visit *visit, uint32_t pid, uint32_t tid)
{
	struct reel_shown *shown = visit->shown;
	struct reel_task task = find_truth(visit, pid, tid);
	const struct reel_shown_thread *thread = find_thread(shown, tid), *leader = find_thread(shown, task.pid);
	if (shown->kernel_since > visit->to.time)
		reel_restate_kernel(&visit->to, mirrored_kernel(shown));
	if (thread && thread->since > visit->to.time)
		reel_restate_comm(&visit->to, &task);
	if (leader && leader->since > visit->to.time)
		REEL_EACH_MAPPING(mapping, task.maps)
			reel_restate_mapping(&visit->to, task.pid, task.pid, mapping);
	shown->mirrored = shown->restated.size;
	return reel_buffer_check(&shown->restated);
}

static struct reel_error *prepare_event(struct visit *visit, const struct reel_record *record)
{
	struct reel_shown *shown = visit->shown;
	struct reel_origin origin = reel_record_origin(record);
	bool is_sample = record->type == REEL_RECORD_SAMPLE;
	REEL_TRY(sync_task(visit, origin.pid, origin.tid, is_sample));
	shown->cache[origin.tid % REEL_SHOWN_CACHE] = (struct reel_verdict){
		origin.pid, origin.tid, record->event->input, is_sample, shown->epoch, visit->until,
	};
	return is_sample ? repeat_for_late(visit, origin.pid, origin.tid) : NULL;
}

static bool agrees(struct visit *visit, uint32_t pid)
{
	const struct reel_agreement *agreement = find_agreement(visit, pid);
	return agreement && agreement->truth == find_truth(visit, pid, pid).maps &&
	       agreement->mirror == find_mirrored(visit->shown, pid, pid).maps;
}

static bool is_user_map(const struct reel_mmap_record *map)
{
	unsigned cpumode = map->misc & REEL_MISC_CPUMODE;
	return cpumode != PERF_RECORD_MISC_KERNEL && cpumode < PERF_RECORD_MISC_GUEST_KERNEL && map->pid != REEL_NO_ID;
}

static struct reel_error *prepare_map(struct visit *visit, const struct reel_record *record,
				      const struct reel_mmap_record *map)
{
	struct reel_shown *shown = visit->shown;
	if (is_user_map(map)) {
		REEL_TRY(sync_task(visit, map->pid, map->tid, false));
		shown->was_agreed = agrees(visit, map->pid);
	}
	REEL_TRY(mirror_record(shown, *record));
	const struct reel_mapping *made = reel_maps_find(
		is_user_map(map) ? find_mirrored(shown, map->pid, map->pid).maps : mirrored_kernel(shown), map->start);
	return made ? reel_builds_use(shown->builds, visit->input, made->image, &shown->options->files) : NULL;
}

/**
 * Most task records need only names. perf goes on using the old maps after an exec, for the samples taken within that
 * call, so it gets them beforehand; and a parent's maps serve all its children, unless the parent may be unwanted.
 */
static struct reel_error *prepare_change(struct visit *visit, const struct reel_record *record)
{
	struct reel_mmap_record map;
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	bool is_map = record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2;
	if (is_map && reel_mmap_decode(record, &map))
		return prepare_map(visit, record, &map);
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm))
		REEL_TRY(sync_task(visit, comm.pid, comm.tid, comm.misc & REEL_MISC_COMM_EXEC));
	if (record->type == REEL_RECORD_EXIT && reel_fork_decode(record, &fork))
		REEL_TRY(sync_task(visit, fork.pid, fork.tid, false));
	if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork)) {
		bool inherits = fork.pid != fork.parent_pid && !(fork.misc & REEL_MISC_FORK_NO_MAPS) &&
				!(visit->shown->options->coverage.flags & REEL_COVERAGE_FILTERED);
		REEL_TRY(sync_task(visit, fork.parent_pid, fork.parent_tid, inherits));
		if (fork.tid != fork.pid && fork.pid != fork.parent_pid)
			REEL_TRY(sync_task(visit, fork.pid, fork.pid, false));
		REEL_TRY(introduce(visit, fork.pid, fork.tid));
	}
	return mirror_record(visit->shown, *record);
}

struct reel_error *reel_shown_prepare(struct reel_shown *shown, const struct reel_record *record)
{
	shown->mirrored = shown->restated.size;
	shown->was_agreed = false;
	if (record->type >= REEL_RECORD_KERNEL_END)
		return NULL;
	struct visit visit = visit_for(shown, record);
	bool changes_tasks = reel_record_changes_tasks(record->type);
	if (changes_tasks && visit.key.position)
		visit.key.position--;
	REEL_TRY(sync_kernel(&visit));
	return changes_tasks ? prepare_change(&visit, record) : prepare_event(&visit, record);
}

/** Keeps memory flat in a file that never ends, at the price of restating the living once more. */
static struct reel_error *start_over(struct reel_shown *shown)
{
	REEL_LOCAL(reel_buffer) kernel = { .swap = shown->restated.swap };
	const struct reel_meta *meta = shown->options->meta;
	reel_restate_kernel(&(struct reel_restatement){ .out = &kernel, .event = meta->events.items[0] },
			    mirrored_kernel(shown));
	REEL_TRY(reel_buffer_check(&kernel));
	struct reel_tasks *mirror = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(mirror);
	forget_threads(shown);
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
	struct visit visit = visit_for(shown, record);
	struct reel_agreement *agreement;
	struct reel_mmap_record map;
	struct reel_fork_record exit;
	// One MMAP applied to both sides keeps them alike, which spares a process with many maps their comparison.
	if (was_written && shown->was_agreed && reel_mmap_decode(record, &map) &&
	    (agreement = find_agreement(&visit, map.pid)))
		agree(shown, agreement, find_truth(&visit, map.pid, map.pid).maps,
		      find_mirrored(shown, map.pid, map.pid).maps);
	if (record->type == REEL_RECORD_EXIT && reel_fork_decode(record, &exit) &&
	    (agreement = find_agreement(&visit, exit.tid)))
		agree(shown, agreement, NULL, NULL);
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
	if (shown->options->omits_unsampled && !is_of_kernel && !find_thread(shown, reel_cursor_u32(&body)))
		return true;
	return is_map && shown->builds->has_conflicts && reel_mmap_decode(record, &map) && is_user_map(&map) &&
	       !map.identity.build_id.size && reel_builds_disputed(shown->builds, input_of(shown, record), map.path);
}

static void forget_all(struct reel_shown *shown)
{
	forget_threads(shown);
	REEL_EACH(kernel, &shown->kernels)
		hold_truth(shown, kernel, NULL);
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
	reel_vec_release(&shown->threads);
	reel_vec_release(&shown->kernels);
	reel_buffer_release(&shown->restated);
}
