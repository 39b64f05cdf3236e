#include "symbols/used_builds.h"

#include "format/features.h"
#include "symbols/files/cache.h"
#include "symbols/object.h"

/** Never the id that is made up for the cache: perf would take it for another kernel's, and name nothing. */
static struct reel_build_id kernel_id(const struct reel_wanted *kernel)
{
	bool is_running = reel_is_surely_from_here(kernel->meta) && reel_is_from_this_kernel(kernel->meta);
	return !kernel->identity.build_id.size && is_running ? reel_running_kernel_id() : kernel->identity.build_id;
}

static struct reel_build_id_entry entry_for(const struct reel_object *object)
{
	struct reel_build_id_entry entry = { .cpumode = PERF_RECORD_MISC_USER, .pid = -1, .path = object->wanted.path };
	if (object->kind == REEL_OBJECT_KERNEL && object->kallsyms)
		return (struct reel_build_id_entry){ PERF_RECORD_MISC_KERNEL, -1, kernel_id(&object->wanted),
						     REEL_KERNEL_NAME };
	if (object->kind == REEL_OBJECT_FILE && object->binary)
		entry.id = object->binary->code ? object->binary->code->build_id : object->wanted.identity.build_id;
	return entry;
}

static int compare_entries(const void *left, const void *right)
{
	const struct reel_build_id_entry *a = left, *b = right;
	return strcmp(a->path, b->path) ?: memcmp(a->id.bytes, b->id.bytes, sizeof a->id.bytes);
}

struct reel_error *reel_symbols_list_builds(const struct reel_symbols *symbols, struct reel_meta *meta)
{
	REEL_LOCAL(reel_intern) listed = { 0 };
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(meta, &position, &entry);)
		REEL_TRY_ALLOC(reel_intern_add(&listed, entry.path, strlen(entry.path)) != REEL_INTERN_NONE);
	REEL_LOCAL_VEC(struct reel_build_id_entry) found = { 0 };
	REEL_EACH(each, &symbols->objects.values) {
		const struct reel_object *object = *each;
		if (!object || object->wanted.meta != meta || !(entry = entry_for(object)).id.size)
			continue;
		if (reel_intern_find(&listed, entry.path, strlen(entry.path)) == REEL_INTERN_NONE)
			REEL_TRY_ALLOC(reel_vec_push(&found, entry));
	}
	reel_vec_sort(&found, compare_entries);
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	for (size_t first = 0, end; first < found.count; first = end) {
		for (end = first; end < found.count && !strcmp(found.items[end].path, found.items[first].path);)
			end++;
		// The feature has one id for a path. Where two builds had that path, either would misname the other.
		if (!compare_entries(&found.items[first], &found.items[end - 1]))
			reel_build_id_entry_encode(&found.items[first], 0, &body);
	}
	REEL_TRY(reel_buffer_check(&body));
	return body.size ? reel_meta_extend_feature(meta, REEL_FEATURE_BUILD_ID, reel_buffer_bytes(&body)) : NULL;
}
