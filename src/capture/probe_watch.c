#include "capture/probe_watch.h"

#include <unistd.h>

#include "capture/probe.h"
#include "os/work_queue.h"

#define YOUNG_ROUNDS 5 // A new process is looked at this often: it may enter its container a little later.
#define SURVEY_ROUNDS 60

struct change {
	struct reel_spec *spec;	      // Borrowed.
	struct reel_probe_file *file; // Borrowed.
	bool is_new;		      // Otherwise it is to be retired.
	struct reel_error *error;     // Owned; why a new file has no probe. Or NULL.
};

struct reel_probe_watch {
	struct reel_probe_events events;
	struct reel_worker worker;
	struct reel_work work;
	_Atomic bool is_working; // While it is set, the worker owns all below, and the probes' lists of files.

	const struct reel_capture *capture; // Borrowed; the worker reads only what never changes.
	struct reel_table members;	    // The target's threads, unless it is all tasks.
	struct reel_table ages;		    // By pid: in how many rounds it was seen.
	uint64_t round;
	REEL_VEC(struct change) changes;
	REEL_VEC(int) closing; // Owned; the streams of files that are to be retired.
};

/* The worker */

static void finish_changes(struct reel_probe_watch *watch)
{
	REEL_EACH(fd, &watch->closing)
		close(*fd);
	REEL_EACH(change, &watch->changes) {
		if (!change->is_new)
			reel_probe_file_retire(change->file, &watch->events);
		reel_error_free(change->error);
	}
	watch->closing.count = watch->changes.count = 0;
}

static struct reel_error *list_targets(const struct reel_probe_watch *watch, const struct reel_proc_ids *all,
				       const struct reel_spec *spec, struct reel_probe_targets *targets)
{
	if (spec->cgroup >= 0)
		return reel_cgroup_processes(spec->cgroup, &targets->pids);
	targets->is_machine_wide = watch->capture->plan.cpu_wide;
	REEL_EACH(pid, &all->list)
		if (targets->is_machine_wide || reel_table_find(&watch->members, *pid))
			REEL_TRY_ALLOC(reel_vec_push(&targets->pids.list, *pid));
	REEL_EACH(tids, &watch->capture->tids.ranges)
		REEL_TRY_ALLOC(reel_vec_push(&targets->pids.list, tids->first));
	return NULL;
}

static bool is_among(const struct reel_found_files *found, const struct reel_probe_file *file)
{
	REEL_EACH(each, &found->list)
		if (reel_found_file_equals(each, &file->found))
			return true;
	return false;
}

/** Sets *live to the number of files that stay. `wanted` is NULL unless it is known to be complete. */
static struct reel_error *find_outdated(struct reel_probe_watch *watch, struct reel_spec *spec,
					const struct reel_found_files *wanted, size_t *live)
{
	*live = 0;
	REEL_EACH(file, &spec->probe->files) {
		if ((*file)->is_retired)
			continue;
		if (reel_probe_file_is_stale(*file) || (wanted && !is_among(wanted, *file)))
			REEL_TRY_ALLOC(reel_vec_push(&watch->changes, (struct change){ spec, *file, false, NULL }));
		else
			++*live;
	}
	return NULL;
}

static bool is_known(const struct reel_probe *probe, const struct reel_found_file *found)
{
	// An inode that has only been written to has its old probe until that is retired.
	REEL_EACH(file, &probe->files) {
		struct reel_found_file rewritten = *found;
		rewritten.status.st_mtim = (*file)->found.status.st_mtim;
		rewritten.status.st_size = (*file)->found.status.st_size;
		if (!(*file)->is_retired && reel_found_file_equals(&rewritten, &(*file)->found))
			return true;
	}
	return false;
}

static struct reel_error *find_newcomers(const struct reel_probe_watch *watch, const struct reel_probe *probe,
					 const struct reel_probe_targets *targets, struct reel_found_files *found)
{
	if (targets->is_machine_wide)
		REEL_TRY(reel_probe_files_at_path(probe->path, 0, found));
	REEL_EACH(pid, &targets->pids.list) {
		const union reel_value *age = reel_table_find(&watch->ages, *pid);
		// The first process stands for the old ones, whose path a deploy may have changed.
		if (!age || age->number <= YOUNG_ROUNDS || pid == targets->pids.list.items)
			REEL_TRY(reel_probe_files_at_path(probe->path, *pid, found));
	}
	return NULL;
}

static struct reel_error *look_after(struct reel_probe_watch *watch, const struct reel_proc_ids *all,
				     struct reel_spec *spec)
{
	struct reel_probe *probe = spec->probe;
	REEL_LOCAL(reel_probe_targets) targets = { 0 };
	REEL_LOCAL(reel_found_files) found = { 0 };
	REEL_TRY(list_targets(watch, all, spec, &targets));
	// Reading every process's maps is costly, and only tells which of several files nothing runs any more.
	bool surveys = watch->round % SURVEY_ROUNDS == 0 && probe->files.count > 1 && targets.pids.list.count;
	if (surveys)
		REEL_TRY(reel_probe_find_files(probe, &targets, &found));
	REEL_TRY(find_newcomers(watch, probe, &targets, &found));
	size_t live;
	REEL_TRY(find_outdated(watch, spec, surveys ? &found : NULL, &live));
	REEL_EACH(each, &found.list) {
		struct change change = { .spec = spec, .is_new = true };
		if (is_known(probe, each) || spec->is_member || spec->members || live++ >= REEL_PROBE_MAX_FILES)
			continue;
		REEL_TRY_ALLOC(reel_vec_reserve(&watch->changes, watch->changes.count + 1));
		change.error = reel_probe_add_file(probe, each, true, &change.file);
		if (!change.file)
			return change.error;
		change.error = change.error ? change.error : reel_probe_file_define(probe, change.file, &watch->events);
		watch->changes.items[watch->changes.count++] = change;
	}
	return NULL;
}

static struct reel_error *look_around(struct reel_probe_watch *watch)
{
	REEL_LOCAL(reel_proc_ids) all = { 0 };
	REEL_LOCAL(reel_table) earlier = watch->ages;
	watch->ages = (struct reel_table){ 0 };
	REEL_TRY_ALLOC(reel_proc_processes(&all));
	REEL_EACH(pid, &all.list) {
		const union reel_value *before = reel_table_find(&earlier, *pid);
		union reel_value *age = reel_table_put(&watch->ages, *pid);
		REEL_TRY_ALLOC(age);
		age->number = before ? before->number + 1 : watch->round ? 1 : YOUNG_ROUNDS;
	}
	watch->round++;
	REEL_EACH(spec, &watch->capture->plan.specs.list)
		if ((*spec)->probe && !reel_probe_in_kernel((*spec)->probe) && !(*spec)->left_out)
			REEL_TRY(look_after(watch, &all, *spec));
	return NULL;
}

static void work(struct reel_work *posted)
{
	struct reel_probe_watch *watch = REEL_CONTAINER(posted, struct reel_probe_watch, work);
	finish_changes(watch);
	reel_error_free(look_around(watch)); // Only memory can fail, and the next round tries again.
	watch->is_working = false;
}

/* The session's thread */

static bool has_site(const struct reel_probe_file *file, const struct reel_probe_site *site)
{
	return site && (uintptr_t)site - (uintptr_t)file->sites.items < file->sites.count * sizeof *site;
}

static struct reel_error *take_streams(struct reel_capture *capture, const struct reel_probe_file *file)
{
	struct reel_probe_watch *watch = capture->probes;
	REEL_EACH(ring, &capture->rings.list) {
		REEL_EACH(stream, &(*ring)->streams) {
			if (!has_site(file, stream->site))
				continue;
			REEL_TRY_ALLOC(reel_vec_reserve(&watch->closing, watch->closing.count + 1));
			int fd = reel_stream_detach(*ring, stream);
			stream->is_retired = true;
			if (fd >= 0)
				watch->closing.items[watch->closing.count++] = fd;
		}
	}
	return NULL;
}

static struct reel_error *apply_change(struct reel_capture *capture, struct change *change)
{
	if (!change->is_new)
		return take_streams(capture, change->file);
	REEL_EACH(site, &change->file->sites)
		if (!change->error)
			change->error = reel_streams_add_site(capture, change->spec, site);
	if (change->spec->probe->kind == REEL_UNWIND)
		return NULL;
	if (change->error)
		reel_note(capture->observer, "%s is missing from a new %s: %s", change->spec->name,
			  change->file->found.path, change->error->message);
	else
		reel_note(capture->observer, "%s is planted in a new %s", change->spec->name, change->file->found.path);
	return NULL;
}

/** A writer that waits for a lease should not have to wait for the worker's round too. Asking does not block. */
static struct reel_error *find_awaited(struct reel_capture *capture)
{
	REEL_EACH(spec, &capture->plan.specs.list) {
		for (size_t i = 0; (*spec)->probe && i < (*spec)->probe->files.count; i++) {
			struct reel_probe_file *file = (*spec)->probe->files.items[i];
			if (file->is_leased && reel_probe_file_is_stale(file))
				REEL_TRY_ALLOC(reel_vec_push(&capture->probes->changes,
							     (struct change){ *spec, file, false, NULL }));
		}
	}
	return NULL;
}

static struct reel_error *copy_members(struct reel_capture *capture)
{
	bool is_copied = true;
	const struct reel_table_slot *slot;
	reel_table_clear(&capture->probes->members);
	reel_rings_lock_members(&capture->rings);
	for (size_t at = 0; is_copied && (slot = reel_table_next(&capture->rings.members.started, &at));)
		is_copied = reel_table_put(&capture->probes->members, slot->key);
	reel_rings_unlock_members(&capture->rings);
	REEL_TRY_ALLOC(is_copied);
	return NULL;
}

void reel_probes_count_misses(struct reel_capture *capture)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	struct reel_ring_state *ring = *reel_vec_last(&capture->rings.list);
	REEL_EACH(spec, &capture->plan.specs.list) {
		struct reel_probe *probe = (*spec)->probe;
		if (!probe || probe->kind != REEL_KRETPROBE || (*spec)->left_out ||
		    !reel_pseudo_text(&text, capture->machine->tracefs, "kprobe_profile"))
			continue;
		uint64_t misses = reel_probe_event_misses(&capture->probes->events, &(*spec)->sites.items[0]->event,
							  reel_buffer_string(&text));
		if (misses <= probe->misses)
			continue;
		// As lost events they end every open span, since any of those may be waiting for a missed return.
		pthread_mutex_lock(&ring->lock);
		ring->lost_closed += misses - probe->misses;
		ring->may_have_lost = true;
		pthread_mutex_unlock(&ring->lock);
		probe->misses = misses;
	}
}

struct reel_error *reel_probes_poll(struct reel_capture *capture)
{
	struct reel_probe_watch *watch = capture->probes;
	reel_probes_count_misses(capture);
	if (!watch || !watch->worker.is_started || watch->is_working)
		return NULL;
	REEL_TRY(find_awaited(capture));
	// As at the start, return probes come first.
	for (int is_return = 1; is_return >= 0; is_return--)
		REEL_EACH(change, &watch->changes)
			if (change->spec->probe->model.is_return == is_return)
				REEL_TRY(apply_change(capture, change));
	REEL_TRY(copy_members(capture));
	watch->is_working = true;
	reel_work_queue_post(&watch->worker.queue, &watch->work);
	return NULL;
}

static struct reel_error *plant(struct reel_capture *capture, const struct reel_probe *probe)
{
	if (!capture->probes) {
		REEL_TRY_ALLOC(capture->probes = calloc(1, sizeof *capture->probes));
		capture->probes->capture = capture;
		capture->probes->work.run = work;
	}
	struct reel_probe_watch *watch = capture->probes;
	REEL_TRY(reel_probe_events_open(&watch->events, capture->machine, reel_probe_in_kernel(probe)));
	REEL_EACH(file, &probe->files)
		REEL_TRY(reel_probe_file_define(probe, *file, &watch->events));
	return reel_probe_in_kernel(probe) || watch->worker.is_started ?
		       NULL :
		       reel_worker_start(&watch->worker, "reel-probes");
}

struct reel_error *reel_probes_plant(struct reel_capture *capture)
{
	reel_probe_events_sweep(capture->machine);
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		REEL_AUTO(reel_error) error = spec->probe ? plant(capture, spec->probe) : NULL;
		spec->left_out |= error != NULL;
		if (error && !spec->optional)
			return reel_error_context(REEL_TAKE(error), "cannot plant %s", spec->name);
	}
	return NULL;
}

void reel_probes_uproot(struct reel_capture *capture)
{
	struct reel_probe_watch *watch = REEL_TAKE(capture->probes);
	if (!watch)
		return;
	reel_worker_stop(&watch->worker);
	finish_changes(watch);
	REEL_EACH(spec, &capture->plan.specs.list)
		for (size_t i = 0; (*spec)->probe && i < (*spec)->probe->files.count; i++)
			reel_probe_file_retire((*spec)->probe->files.items[i], &watch->events);
	reel_probe_events_release(&watch->events);
	reel_table_release(&watch->members);
	reel_table_release(&watch->ages);
	reel_vec_release(&watch->changes);
	reel_vec_release(&watch->closing);
	free(watch);
}
