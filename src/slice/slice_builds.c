#include "slice/slice_builds.h"

#include "tasks/restate.h"

enum { ENTRY_OVERHEAD = 128 }; // Its fixed part, and its path's padding.

struct reel_known_build {
	struct reel_build_id first;
	bool is_disputed;
};

static uint64_t key_of(uint32_t source, uint32_t path)
{
	return (uint64_t)source << 32 | path;
}

struct reel_error *reel_builds_add_source(struct reel_builds *builds, uint32_t source,
					  const struct reel_slice_source *from)
{
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(from->meta, &position, &entry);) {
		bool is_user = entry.cpumode == PERF_RECORD_MISC_USER;
		if (!is_user && from->ignores_kernel)
			continue;
		uint32_t path = reel_intern_add(&builds->paths, entry.path, strlen(entry.path));
		REEL_TRY_ALLOC(path != REEL_INTERN_NONE);
		if (reel_table_find(&builds->by_source, key_of(source, path)))
			continue;
		if (path == builds->known.count)
			REEL_TRY_ALLOC(reel_vec_push(&builds->known, (struct reel_known_build){ .first = entry.id }));
		else if (!reel_build_id_matches(&builds->known.items[path].first, &entry.id))
			builds->has_conflicts = builds->known.items[path].is_disputed = true;
		union reel_value *index = reel_table_put(&builds->by_source, key_of(source, path));
		REEL_TRY_ALLOC(index);
		index->number = builds->entries.count;
		entry.path = reel_intern_text(&builds->paths, path);
		REEL_TRY_ALLOC(reel_vec_push(&builds->entries, entry) &&
			       (is_user || reel_vec_push(&builds->kernel, entry)));
	}
	return NULL;
}

static const struct reel_build_id_entry *find_entry(const struct reel_builds *builds, uint32_t source, uint32_t path)
{
	const union reel_value *index = reel_table_find(&builds->by_source, key_of(source, path));
	return index ? &builds->entries.items[index->number] : NULL;
}

static uint32_t find_path(const struct reel_builds *builds, const char *path)
{
	return reel_intern_find(&builds->paths, path, strlen(path));
}

static bool is_listed(const struct reel_builds *builds, const char *path)
{
	return reel_intern_find(&builds->listed, path, strlen(path)) != REEL_INTERN_NONE;
}

static struct reel_error *list(struct reel_builds *builds, struct reel_build_id_entry entry)
{
	size_t length = strlen(entry.path);
	uint32_t number = reel_intern_add(&builds->listed, entry.path, length);
	REEL_TRY_ALLOC(number != REEL_INTERN_NONE);
	entry.path = reel_intern_text(&builds->listed, number);
	REEL_TRY_ALLOC(reel_vec_push(&builds->pending, entry));
	builds->pending_size += ENTRY_OVERHEAD + length;
	return NULL;
}

struct reel_error *reel_builds_start_file(struct reel_builds *builds)
{
	reel_intern_release(&builds->listed);
	builds->listed = (struct reel_intern){ 0 };
	builds->pending.count = 0;
	builds->pending_size = 0;
	// The entries of the kernel and its modules need not be named as their maps are, so all are kept.
	REEL_EACH(entry, &builds->kernel)
		if (!is_listed(builds, entry->path))
			REEL_TRY(list(builds, *entry));
	return NULL;
}

struct reel_error *reel_builds_use(struct reel_builds *builds, uint32_t source, const struct reel_image *image,
				   const struct reel_slice_files *files)
{
	struct reel_build_id_entry entry = {
		.cpumode = image->kind == REEL_IMAGE_USER ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL,
		.pid = -1,
		.id = image->identity.build_id,
		.path = reel_image_is_kernel_text(image) ? "[kernel.kallsyms]" : image->path,
	};
	if (image->kind == REEL_IMAGE_KSYMBOL || is_listed(builds, entry.path))
		return NULL;
	const struct reel_build_id_entry *known = find_entry(builds, source, find_path(builds, entry.path));
	if (known)
		return list(builds, *known);
	if (entry.id.size || (files->identify && files->identify(files->context, image, &entry.id)))
		return list(builds, entry);
	return NULL;
}

const struct reel_build_id *reel_builds_disputed(const struct reel_builds *builds, uint32_t source, const char *path)
{
	uint32_t number = builds->has_conflicts ? find_path(builds, path) : REEL_INTERN_NONE;
	if (number == REEL_INTERN_NONE || !builds->known.items[number].is_disputed)
		return NULL;
	const struct reel_build_id_entry *entry = find_entry(builds, source, number);
	return entry ? &entry->id : NULL;
}

struct reel_error *reel_builds_write(struct reel_builds *builds, struct reel_writer *writer)
{
	REEL_EACH(entry, &builds->pending)
		REEL_TRY(reel_writer_add_build_id(writer, entry));
	builds->pending.count = 0;
	builds->pending_size = 0;
	return NULL;
}

void reel_builds_release(struct reel_builds *builds)
{
	reel_intern_release(&builds->paths);
	reel_intern_release(&builds->listed);
	reel_table_release(&builds->by_source);
	reel_vec_release(&builds->known);
	reel_vec_release(&builds->entries);
	reel_vec_release(&builds->kernel);
	reel_vec_release(&builds->pending);
}
