#include "recorder/binaries/usage.h"

#include "format/sample.h"

#define SEEN_PAGES 16384
#define PAGE_BITS 12
#define SEEN_THREADS 256
#define EXIT_MARGIN REEL_SECONDS(2) // Samples can follow an EXIT.

/** A thread's maps and the kernel's, as of one version of the tasks. */
struct outlook {
	const struct reel_maps *user, *kernel; // Borrowed.
	uint32_t pid, tid;
	uint64_t version;
};

struct census {
	struct reel_tasks *tasks; // Borrowed; as of the record at hand.
	struct reel_usage *usage; // Borrowed.
	struct reel_table known;  // The images that are listed.
	uint64_t version;	  // Of the tasks, plus 1.
	bool failed;
	struct outlook outlooks[SEEN_THREADS];
	struct {
		const struct reel_maps *maps;
		uint64_t page, version;
	} seen[SEEN_PAGES]; // Most addresses lie in a page that was looked up before.
};

static void use_mapping(struct census *census, const struct reel_mapping *mapping)
{
	if (!mapping || mapping->misc & REEL_MISC_MMAP_DATA ||
	    reel_table_find(&census->known, (uintptr_t)mapping->image))
		return;
	if (reel_table_put(&census->known, (uintptr_t)mapping->image) && reel_vec_push(census->usage, *mapping))
		mapping->image->references++;
	else
		census->failed = true;
}

static bool is_new(struct census *census, const struct reel_maps *maps, uint64_t page)
{
	size_t at = reel_hash_word(page + (uintptr_t)maps) % SEEN_PAGES;
	if (census->seen[at].maps == maps && census->seen[at].page == page &&
	    census->seen[at].version == census->version)
		return false;
	census->seen[at].maps = maps;
	census->seen[at].page = page;
	census->seen[at].version = census->version;
	return true;
}

static void use_address(struct census *census, const struct reel_maps *maps, uint64_t address)
{
	if (is_new(census, maps, address >> PAGE_BITS))
		use_mapping(census, reel_maps_find(maps, address));
}

static void use_all(struct census *census, const struct reel_maps *maps)
{
	if (!is_new(census, maps, UINT64_MAX))
		return;
	for (const struct reel_mapping *at = reel_maps_next(maps, 0); at; at = reel_maps_next(maps, at->end))
		use_mapping(census, at);
}

/** A recorder comes here for each sample that it writes, and maps seldom change. */
static const struct outlook *find_outlook(struct census *census, const struct reel_record *record)
{
	uint32_t pid = reel_sample_pid(record), tid = reel_sample_tid(record);
	struct outlook *outlook = &census->outlooks[tid % SEEN_THREADS];
	if (outlook->version == census->version && outlook->pid == pid && outlook->tid == tid)
		return outlook;
	struct reel_task task;
	reel_tasks_find(census->tasks, pid, tid, record->key, &task);
	*outlook = (struct outlook){ task.maps, reel_tasks_kernel(census->tasks, record->key, NULL, NULL), pid, tid,
				     census->version };
	return outlook;
}

static void count_sample(struct census *census, const struct reel_record *record)
{
	const struct outlook *outlook = find_outlook(census, record);
	bool is_kernel = (reel_record_misc(record) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	use_address(census, is_kernel ? outlook->kernel : outlook->user, reel_sample_ip(record));
	struct reel_words chain = reel_sample_callchain(record);
	for (size_t i = 0; i < chain.count; i++) {
		uint64_t ip = reel_words_at(chain, i);
		if (ip >= REEL_CONTEXT_FIRST)
			is_kernel = ip == (uint64_t)PERF_CONTEXT_KERNEL;
		else
			use_address(census, is_kernel ? outlook->kernel : outlook->user, ip);
	}
	if (record->event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		use_all(census, outlook->user);
}

static struct reel_error *count_batch(void *context, struct reel_batch *batch)
{
	struct census *census = context;
	uint64_t changed = 0;
	REEL_EACH(record, &batch->records) {
		census->version = *reel_tasks_version(census->tasks) + 1;
		if (record->type == REEL_RECORD_SAMPLE) {
			count_sample(census, record);
		} else if (reel_record_changes_tasks(record->type)) {
			REEL_TRY(reel_tasks_apply(census->tasks, record));
			changed = record->key.time;
		}
	}
	reel_tasks_forget(census->tasks, reel_sub_saturating(changed, EXIT_MARGIN));
	return census->failed ? reel_error_nomem() : NULL;
}

struct reel_error *reel_usage_find(struct reel_recording *recording, struct reel_usage *usage)
{
	REEL_AUTO_FREE struct census *census = calloc(1, sizeof *census);
	REEL_TRY_ALLOC(census);
	REEL_TRY(reel_recording_skip_timelines(recording));
	recording->is_for_sums = true;
	census->tasks = recording->parts.items[0].tasks;
	census->usage = usage;
	struct reel_pass pass = { .order = REEL_ORDER_FILE }; // A recorder writes in time order.
	reel_pass_add(&pass, (struct reel_stage){ count_batch, census, .is_serial = true });
	struct reel_error *error = reel_recording_run(recording, &pass);
	reel_table_release(&census->known);
	return error;
}

void reel_usage_release(struct reel_usage *usage)
{
	REEL_EACH(mapping, usage)
		reel_image_drop(mapping->image);
	reel_vec_release(usage);
}
