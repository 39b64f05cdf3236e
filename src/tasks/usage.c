#include "tasks/usage.h"

#include "format/sample.h"
#include "tasks/restate.h"

#define SEEN_PAGES 16384
#define PAGE_BITS 12
#define SEEN_THREADS 256

/** A thread's maps and the kernel's, as of one version of the tasks. */
struct outlook {
	const struct reel_maps *user, *kernel; // Borrowed.
	uint32_t pid, tid;
	uint64_t version;
};

struct reel_usage_finder {
	const struct reel_tasks *tasks;		// Borrowed.
	REEL_VEC(struct reel_mapping) mappings; // Their images are counted.
	struct reel_table known;		// Those images.
	uint64_t taken;				// Usages so far.
	uint64_t version;			// Above 0. It grows with that number, and with the tasks' version.
	bool failed;
	struct outlook outlooks[SEEN_THREADS];
	struct {
		const struct reel_maps *maps;
		uint64_t page, version;
	} seen[SEEN_PAGES]; // Most addresses lie in a page that was looked up before.
};

struct reel_usage_finder *reel_usage_finder_new(const struct reel_tasks *tasks)
{
	struct reel_usage_finder *finder = calloc(1, sizeof *finder);
	if (finder)
		finder->tasks = tasks;
	return finder;
}

static void forget_images(struct reel_usage_finder *finder)
{
	REEL_EACH(mapping, &finder->mappings)
		reel_image_drop(mapping->image);
	reel_vec_release(&finder->mappings);
	reel_table_release(&finder->known);
}

void reel_usage_finder_free(struct reel_usage_finder *finder)
{
	if (finder)
		forget_images(finder);
	free(finder);
}

static void use_mapping(struct reel_usage_finder *finder, const struct reel_mapping *mapping)
{
	if (!mapping || mapping->misc & REEL_MISC_MMAP_DATA ||
	    reel_table_find(&finder->known, (uintptr_t)mapping->image))
		return;
	if (reel_table_put(&finder->known, (uintptr_t)mapping->image) && reel_vec_push(&finder->mappings, *mapping))
		mapping->image->references++;
	else
		finder->failed = true;
}

static bool is_new(struct reel_usage_finder *finder, const struct reel_maps *maps, uint64_t page)
{
	size_t at = reel_hash_word(page + (uintptr_t)maps) % SEEN_PAGES;
	if (finder->seen[at].maps == maps && finder->seen[at].page == page &&
	    finder->seen[at].version == finder->version)
		return false;
	finder->seen[at].maps = maps;
	finder->seen[at].page = page;
	finder->seen[at].version = finder->version;
	return true;
}

static void use_address(struct reel_usage_finder *finder, const struct reel_maps *maps, uint64_t address)
{
	if (is_new(finder, maps, address >> PAGE_BITS))
		use_mapping(finder, reel_maps_find(maps, address));
}

static void use_all(struct reel_usage_finder *finder, const struct reel_maps *maps)
{
	if (!is_new(finder, maps, UINT64_MAX))
		return;
	for (const struct reel_mapping *at = reel_maps_next(maps, 0); at; at = reel_maps_next(maps, at->end))
		use_mapping(finder, at);
}

/** A recorder comes here for each sample that it writes, and maps seldom change. */
static const struct outlook *find_outlook(struct reel_usage_finder *finder, const struct reel_record *record)
{
	uint32_t pid = reel_sample_pid(record), tid = reel_sample_tid(record);
	struct outlook *outlook = &finder->outlooks[tid % SEEN_THREADS];
	if (outlook->version == finder->version && outlook->pid == pid && outlook->tid == tid)
		return outlook;
	struct reel_task task;
	reel_tasks_find(finder->tasks, pid, tid, record->key, &task);
	*outlook = (struct outlook){ task.maps, reel_tasks_kernel(finder->tasks, record->key, NULL, NULL), pid, tid,
				     finder->version };
	return outlook;
}

static void add_sample(struct reel_usage_finder *finder, const struct reel_record *record)
{
	const struct outlook *outlook = find_outlook(finder, record);
	bool is_kernel = (reel_record_misc(record) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	use_address(finder, is_kernel ? outlook->kernel : outlook->user, reel_sample_ip(record));
	struct reel_words chain = reel_sample_callchain(record);
	for (size_t i = 0; i < chain.count; i++) {
		uint64_t ip = reel_words_at(chain, i);
		if (ip >= REEL_CONTEXT_FIRST)
			is_kernel = ip == (uint64_t)PERF_CONTEXT_KERNEL;
		else
			use_address(finder, is_kernel ? outlook->kernel : outlook->user, ip);
	}
	if (record->event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		use_all(finder, outlook->user);
}

void reel_usage_finder_add(struct reel_usage_finder *finder, const struct reel_record *records, size_t count)
{
	finder->version = *reel_tasks_version(finder->tasks) + finder->taken + 1;
	for (const struct reel_record *record = records; record < records + count; record++)
		if (record->type == REEL_RECORD_SAMPLE)
			add_sample(finder, record);
}

static bool copy_mapping(struct reel_mapping *copy, const struct reel_mapping *mapping)
{
	size_t size = sizeof *mapping->image + strlen(mapping->image->path) + 1;
	*copy = *mapping;
	if ((copy->image = malloc(size)))
		memcpy(copy->image, mapping->image, size);
	return copy->image;
}

struct reel_error *reel_usage_finder_take(struct reel_usage_finder *finder, struct reel_usage *usage)
{
	struct reel_mapping text;
	bool ok = !finder->failed && reel_vec_resize(&usage->mappings, finder->mappings.count);
	for (size_t i = 0; ok && i < finder->mappings.count; i++)
		ok = copy_mapping(&usage->mappings.items[i], &finder->mappings.items[i]);
	if (ok && reel_kernel_text(reel_tasks_kernel(finder->tasks, REEL_KEY_LAST, NULL, NULL), &text))
		ok = copy_mapping(&usage->kernel_text, &text);
	forget_images(finder);
	finder->taken++;
	finder->failed = false;
	usage->is_known = ok;
	return ok ? NULL : reel_error_nomem();
}

void reel_usage_release(struct reel_usage *usage)
{
	REEL_EACH(mapping, &usage->mappings)
		free(mapping->image);
	reel_vec_release(&usage->mappings);
	free(usage->kernel_text.image);
	*usage = (struct reel_usage){ 0 };
}

struct reel_usage reel_usage_take(struct reel_usage *usage)
{
	struct reel_usage taken = *usage;
	*usage = (struct reel_usage){ 0 };
	return taken;
}
