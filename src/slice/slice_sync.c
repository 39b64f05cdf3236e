/*
 * Restates the difference between the truth and what the file has said.
 *
 * Restating all the maps of a process for one sample can cost far more than the input holds: each of a thousand
 * children may have inherited a thousand maps. Such a process gets only the maps that each sample touches, until it
 * has had about as many samples as it has maps.
 */
#include <sys/mman.h>

#include "slice/slice_maps.h"
#include "slice/slice_visit.h"

enum { FEW_INHERITED_MAPS = 8, FEW_MAPS = 64 }; // So many are restated at once.

/** perf removes a parent that it knows under another pid, although that thread may be alive. */
static struct reel_error *restate_fork(const struct reel_visit *visit, struct reel_task task)
{
	uint32_t parent = task.tid == task.pid ? task.parent_pid : task.pid;
	const struct reel_shown_thread *known = reel_shown_thread(visit->shown, parent);
	if (parent == task.tid || (known && known->pid != parent))
		parent = REEL_NO_ID;
	task.parent_pid = task.parent_tid = parent;
	reel_restate_fork(&visit->to, &task);
	return reel_visit_apply(visit);
}

static struct reel_error *restate_mapping(const struct reel_visit *visit, const struct reel_task *task,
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

static struct reel_error *sync_maps(const struct reel_visit *visit, const struct reel_task *leader)
{
	struct reel_agreement *agreement = reel_visit_agreement(visit, leader->pid);
	const struct reel_maps *mirrored = reel_shown_task(visit->shown, leader->pid, leader->pid).maps;
	if (agreement->truth == leader->maps && agreement->mirror == mirrored)
		return NULL;
	REEL_EACH_MAPPING(mapping, leader->maps)
		REEL_TRY(restate_mapping(visit, leader, mirrored, *mapping));
	REEL_TRY(reel_visit_apply(visit));
	agreement->was_compared = true;
	agreement->samples = 0;
	reel_shown_agree(visit->shown, agreement, leader->maps,
			 reel_shown_task(visit->shown, leader->pid, leader->pid).maps);
	return NULL;
}

/** Whether the file says something about the thread that only a FORK can take back. */
static bool is_stale(const struct reel_visit *visit, const struct reel_task *task, bool with_maps)
{
	const struct reel_shown_thread *thread = reel_shown_thread(visit->shown, task->tid);
	const struct reel_shown_thread *leader = reel_shown_thread(visit->shown, task->pid);
	if (thread->pid != task->pid || thread->generation != leader->generation)
		return true;
	if (leader->is_shared)
		return false;
	struct reel_task mirrored = reel_shown_task(visit->shown, task->pid, task->tid);
	if (mirrored.comm && !task->comm)
		return true;
	const struct reel_agreement *agreement = with_maps ? reel_visit_agreement(visit, task->pid) : NULL;
	return agreement && (agreement->truth != task->maps || agreement->mirror != mirrored.maps) &&
	       reel_maps_exceed(mirrored.maps, task->maps);
}

static bool needs_first_fork(const struct reel_shown *shown, const struct reel_task *task)
{
	if (!task->tid) // Readers know the idle task.
		return false;
	return shown->has_forgotten || (task->comm && (task->tid != task->pid || task->parent_pid != REEL_NO_ID));
}

static struct reel_error *sync_thread(const struct reel_visit *visit, const struct reel_task *task, bool with_maps)
{
	struct reel_shown *shown = visit->shown;
	size_t before = shown->restated.size;
	bool is_new = !reel_shown_thread(shown, task->tid);
	bool forks = is_new ? needs_first_fork(shown, task) : is_stale(visit, task, with_maps);
	if (forks)
		REEL_TRY(restate_fork(visit, *task));
	if (forks || is_new)
		REEL_TRY(reel_visit_introduce(visit, task->pid, task->tid));

	// Readers differ in the name that a FORK passes on, so one always follows.
	const char *comm = reel_shown_task(shown, task->pid, task->tid).comm;
	if (task->comm && (forks || !comm || strcmp(comm, task->comm) != 0)) {
		reel_restate_comm(&visit->to, task);
		REEL_TRY(reel_visit_apply(visit));
	}
	if (with_maps)
		REEL_TRY(sync_maps(visit, task));
	if (shown->restated.size != before)
		reel_shown_thread(shown, task->tid)->since = visit->to.time;
	return NULL;
}

static bool has_at_most(const struct reel_maps *maps, uint64_t count)
{
	REEL_EACH_MAPPING(mapping, maps)
		if (!count--)
			return false;
	return true;
}

/** A stack dump can lead a reader to any code. */
static bool may_need_any_map(const struct reel_record *record)
{
	return record->type == REEL_RECORD_SAMPLE && record->event->attr.sample_type & PERF_SAMPLE_STACK_USER;
}

/** Whether to compare all the process's maps now. A process with the lowest mapping of another is taken for a fork. */
static struct reel_error *affords_all_maps(const struct reel_visit *visit, const struct reel_task *leader,
					   bool *affords)
{
	struct reel_agreement *agreement = reel_visit_agreement(visit, leader->pid);
	const struct reel_mapping *lowest = reel_maps_next(leader->maps, 0);
	*affords = true;
	if (!lowest || may_need_any_map(visit->record) ||
	    (agreement->truth == leader->maps &&
	     agreement->mirror == reel_shown_task(visit->shown, leader->pid, leader->pid).maps))
		return NULL;
	union reel_value *first =
		reel_table_put(&visit->shown->layouts, reel_hash_word(lowest->start) + (uintptr_t)lowest->image);
	REEL_TRY_ALLOC(first);
	first->number = first->number ?: (uint64_t)leader->pid + 1;
	bool is_fork = first->number != (uint64_t)leader->pid + 1;
	if (!is_fork && !agreement->was_compared)
		return NULL;
	bool is_sample = visit->record->type == REEL_RECORD_SAMPLE;
	uint32_t paid = agreement->samples;
	agreement->samples += is_sample;
	uint64_t allowed = is_fork && is_sample ? FEW_INHERITED_MAPS : FEW_MAPS;
	*affords = has_at_most(leader->maps, allowed + (is_sample && !(paid & (paid - 1)) ? paid : 0));
	return NULL;
}

/** Sets *is_stale if the file maps an address that the process does not: only a FORK can take that back. */
static struct reel_error *restate_address(const struct reel_visit *visit, const struct reel_task *leader,
					  uint64_t address, bool *is_stale)
{
	const struct reel_maps *mirrored = reel_shown_task(visit->shown, leader->pid, leader->pid).maps;
	// A return address can lie just past the mapping of its call.
	const struct reel_mapping *mapping =
		reel_maps_find(leader->maps, address) ?: reel_maps_find(leader->maps, address - 1);
	*is_stale |= !mapping && reel_maps_find(mirrored, address);
	if (mapping)
		REEL_TRY(restate_mapping(visit, leader, mirrored, *mapping));
	return reel_visit_apply(visit);
}

static struct reel_error *restate_touched_maps(const struct reel_visit *visit, const struct reel_task *leader,
					       bool *is_stale)
{
	struct reel_sample sample;
	if (visit->record->type != REEL_RECORD_SAMPLE || !reel_sample_decode(visit->record, &sample))
		return restate_address(visit, leader, reel_maps_next(leader->maps, 0)->start,
				       is_stale); // So it has one.
	REEL_TRY(restate_address(visit, leader, sample.ip, is_stale));
	REEL_TRY(restate_address(visit, leader, sample.addr, is_stale));
	for (size_t i = 0; i < sample.callchain.count; i++)
		REEL_TRY(restate_address(visit, leader, reel_words_at(sample.callchain, i), is_stale));
	for (size_t i = 0; i < sample.branches.count; i++)
		if (i % 3 != 2) // From, to, flags.
			REEL_TRY(restate_address(visit, leader, reel_words_at(sample.branches, i), is_stale));
	return NULL;
}

static struct reel_error *sync_leader(struct reel_visit *visit, uint32_t pid, bool with_maps)
{
	struct reel_shown_thread *known = reel_shown_thread(visit->shown, pid);
	bool has_met = reel_visit_agreement(visit, pid);
	if (known && known->input != visit->input) {
		known->is_shared |= has_met;
		known->input = visit->input;
	}
	if (!has_met)
		REEL_TRY_ALLOC(reel_visit_add_agreement(visit, pid));
	struct reel_task leader = reel_visit_truth(visit, pid, pid);
	bool affords = true, is_stale = false;
	if (with_maps)
		REEL_TRY(affords_all_maps(visit, &leader, &affords));
	REEL_TRY(sync_thread(visit, &leader, with_maps && affords));
	if (affords)
		return NULL;
	visit->until = 0; // The next sample may touch other maps.
	size_t before = visit->shown->restated.size;
	REEL_TRY(restate_touched_maps(visit, &leader, &is_stale));
	if (visit->shown->restated.size != before)
		reel_shown_thread(visit->shown, pid)->since = visit->to.time;
	return is_stale ? sync_thread(visit, &leader, true) : NULL;
}

struct reel_error *reel_visit_sync_task(struct reel_visit *visit, uint32_t pid, uint32_t tid, bool with_maps)
{
	struct reel_task task = reel_visit_truth(visit, pid, tid);
	if (task.pid == REEL_NO_ID)
		return NULL;
	REEL_TRY(sync_leader(visit, task.pid, with_maps));
	return tid == task.pid || tid == REEL_NO_ID ? NULL : sync_thread(visit, &task, false);
}

static struct reel_error *restate_kernel(const struct reel_visit *visit, const struct reel_maps *truth,
					 const struct reel_maps *before)
{
	const struct reel_task kernel = { .pid = REEL_NO_ID };
	struct reel_shown *shown = visit->shown;
	struct reel_mapping text, shown_text;
	if (reel_kernel_text(truth, &text) && !reel_kernel_text(reel_shown_kernel(shown), &shown_text))
		REEL_TRY(restate_mapping(visit, &kernel, NULL, text));
	REEL_EACH_MAPPING(mapping, before)
		if (mapping->image->kind == REEL_IMAGE_KSYMBOL && !reel_maps_show(truth, mapping) &&
		    reel_maps_show(reel_shown_kernel(shown), mapping))
			reel_restate_ksymbol(&visit->to, mapping, true);
	REEL_TRY(reel_visit_apply(visit));
	REEL_EACH_MAPPING(mapping, truth)
		if (!reel_image_is_kernel_text(mapping->image))
			REEL_TRY(restate_mapping(visit, &kernel, reel_shown_kernel(shown), *mapping));
	return reel_visit_apply(visit);
}

struct reel_error *reel_visit_sync_kernel(struct reel_visit *visit)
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
	reel_shown_hold(shown, known, truth);
	if (shown->restated.size != before)
		shown->kernel_since = visit->to.time;
	return NULL;
}

struct reel_error *reel_visit_repeat_for_late(struct reel_visit *visit, uint32_t pid, uint32_t tid)
{
	struct reel_shown *shown = visit->shown;
	struct reel_task task = reel_visit_truth(visit, pid, tid);
	const struct reel_shown_thread *thread = reel_shown_thread(shown, tid),
				       *leader = reel_shown_thread(shown, task.pid);
	if (shown->kernel_since > visit->to.time)
		reel_restate_kernel(&visit->to, reel_shown_kernel(shown));
	if (thread && thread->since > visit->to.time)
		reel_restate_comm(&visit->to, &task);
	if (leader && leader->since > visit->to.time)
		REEL_EACH_MAPPING(mapping, task.maps)
			reel_restate_mapping(&visit->to, task.pid, task.pid, mapping);
	shown->mirrored = shown->restated.size;
	return reel_buffer_check(&shown->restated);
}

static bool has_user_address(const struct reel_record *sample)
{
	struct reel_words chain = reel_sample_callchain(sample);
	for (size_t i = 0; i + 1 < chain.count; i++)
		if (reel_words_at(chain, i) == PERF_CONTEXT_USER)
			return true;
	return (reel_record_misc(sample) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_USER ||
	       sample->event->attr.sample_type & PERF_SAMPLE_STACK_USER;
}

struct reel_error *reel_visit_repeat_after_exit(struct reel_visit *visit, const struct reel_record *sample)
{
	uint32_t tid = reel_sample_tid(sample);
	struct reel_task task = reel_visit_truth(visit, reel_sample_pid(sample), tid);
	struct reel_shown_thread *thread = reel_shown_thread(visit->shown, tid);
	const struct reel_shown_thread *leader = reel_shown_thread(visit->shown, task.pid);
	if (!thread || !leader)
		return NULL;
	if (thread->has_exited && !thread->was_renamed)
		reel_restate_comm(&visit->to, &task);
	thread->was_renamed = thread->has_exited;
	if (leader->has_exited && !thread->was_remapped && has_user_address(sample)) {
		REEL_EACH_MAPPING(mapping, reel_shown_task(visit->shown, task.pid, task.pid).maps)
			reel_restate_mapping(&visit->to, task.pid, tid, mapping);
		thread->was_remapped = true;
	}
	if (leader->has_exited && !thread->was_remapped)
		visit->until = 0; // The next sample may need them.
	return reel_buffer_check(&visit->shown->restated);
}
