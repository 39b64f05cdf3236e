#include "recorder/binaries/usage.h"

#include "format/sample.h"

#define SEEN_PAGES 16384
#define PAGE_BITS 12
#define SEEN_THREADS 256

/** A thread's maps and the kernel's, which hold for from <= key < until. */
struct outlook {
	const struct reel_tasks *tasks; // Borrowed, as are the maps.
	const struct reel_maps *user, *kernel;
	uint32_t pid, tid;
	struct reel_key from, until;
};

struct census {
	const struct reel_recording *recording; // Borrowed.
	struct reel_usage *usage;		// Borrowed.
	struct reel_table known;		// The images that are listed, and the maps that are listed whole.
	bool failed;
	struct outlook outlooks[SEEN_THREADS];
	struct {
		const struct reel_maps *maps;
		uint64_t page;
	} seen[SEEN_PAGES]; // Most addresses lie in a page that was looked up before.
};

static bool is_new(struct census *census, const void *thing)
{
	size_t before = census->known.count;
	census->failed |= !reel_table_put(&census->known, (uintptr_t)thing);
	return census->known.count > before;
}

static void use_mapping(struct census *census, const struct reel_mapping *mapping)
{
	if (mapping && !(mapping->misc & REEL_MISC_MMAP_DATA) && is_new(census, mapping->image))
		census->failed |= !reel_vec_push(census->usage, *mapping);
}

static void use_address(struct census *census, const struct reel_maps *maps, uint64_t address)
{
	uint64_t page = address >> PAGE_BITS;
	size_t at = reel_hash_word(page + (uintptr_t)maps) % SEEN_PAGES;
	if (census->seen[at].maps == maps && census->seen[at].page == page)
		return;
	census->seen[at].maps = maps;
	census->seen[at].page = page;
	use_mapping(census, reel_maps_find(maps, address));
}

static void use_all(struct census *census, const struct reel_maps *maps)
{
	if (!is_new(census, maps))
		return;
	for (const struct reel_mapping *at = reel_maps_next(maps, 0); at; at = reel_maps_next(maps, at->end))
		use_mapping(census, at);
}

/** A recorder comes here for each sample that it writes, and maps seldom change. */
static const struct outlook *find_outlook(struct census *census, const struct reel_record *record)
{
	const struct reel_tasks *tasks = reel_recording_tasks(census->recording, record);
	uint32_t pid = reel_sample_pid(record), tid = reel_sample_tid(record);
	struct outlook *outlook = &census->outlooks[tid % SEEN_THREADS];
	if (outlook->tasks == tasks && outlook->pid == pid && outlook->tid == tid &&
	    !reel_key_before(record->key, outlook->from) && reel_key_before(record->key, outlook->until))
		return outlook;
	struct reel_task task;
	reel_tasks_find(tasks, pid, tid, record->key, &task);
	*outlook = (struct outlook){ .tasks = tasks, .user = task.maps, .pid = pid, .tid = tid };
	outlook->kernel = reel_tasks_kernel(tasks, record->key, &outlook->from, &outlook->until);
	if (reel_key_before(outlook->from, task.from))
		outlook->from = task.from;
	if (reel_key_before(task.until, outlook->until))
		outlook->until = task.until;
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
	REEL_EACH(record, &batch->records)
		count_sample(census, record);
	return census->failed ? reel_error_nomem() : NULL;
}

struct reel_error *reel_usage_find(struct reel_recording *recording, struct reel_usage *usage)
{
	REEL_AUTO_FREE struct census *census = calloc(1, sizeof *census);
	REEL_TRY_ALLOC(census);
	census->recording = recording;
	census->usage = usage;
	struct reel_pass pass = { .order = REEL_ORDER_ANY, .samples_only = true };
	reel_pass_add(&pass, (struct reel_stage){ count_batch, census, .is_serial = true });
	struct reel_error *error = reel_recording_run(recording, &pass);
	reel_table_release(&census->known);
	return error;
}

void reel_usage_release(struct reel_usage *usage)
{
	reel_vec_release(usage);
}
