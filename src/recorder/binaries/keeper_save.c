/* Puts what a saved recording needs into the build-id cache. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/kallsyms.h"
#include "os/io.h"
#include "recorder/binaries/keeper.h"
#include "recorder/binaries/keeper_state.h"
#include "recorder/binaries/usage.h"
#include "symbols/files/cache_writer.h"
#include "symbols/files/identity.h"

// A cache that is full or broken stays so. Saying it for each rotated file would drown all else.
#define COMPLAINT_INTERVAL REEL_SECONDS(600)

struct saving {
	struct reel_keeper *keeper;   // Borrowed.
	const struct reel_meta *meta; // Borrowed.
	struct reel_cache_writer writer;
	bool needs_kallsyms;
	struct reel_buffer kallsyms;	  // Empty until it is needed.
	struct reel_error *first_failure; // Owned.
	size_t failures;
};

static void note_failure(struct saving *saving, const char *what, struct reel_error *error)
{
	if (error && !saving->failures++)
		saving->first_failure = reel_error_context(error, "cannot cache %s", what);
	else
		reel_error_free(error);
}

static struct reel_cache_key key_for(const struct saving *saving, const char *path,
				     const struct reel_file_identity *identity, const char *leaf)
{
	struct reel_wanted wanted = { saving->meta, path, .identity = *identity };
	return (struct reel_cache_key){ reel_wanted_id(&wanted), path, leaf };
}

static struct reel_error *save_file(struct saving *saving, const struct reel_image *image)
{
	REEL_AUTO_FREE char *path = strndup(image->path, reel_path_live_length(image->path));
	REEL_TRY_ALLOC(path);
	struct reel_cache_key key = key_for(saving, path, &image->identity, REEL_LEAF_ELF);
	struct reel_build_id id;
	// perf caches by hard link, so its entry can have been written over since.
	REEL_AUTO_CLOSE int cached = reel_cache_open(saving->writer.directory, &key);
	if (cached >= 0 && reel_cache_touch(&saving->writer, &key) &&
	    (!image->identity.build_id.size ||
	     (reel_build_id_from_file(cached, &id) && reel_build_id_matches(&id, &key.id))))
		return NULL;
	struct reel_open_file loan;
	pthread_mutex_lock(&saving->keeper->lock);
	bool is_held = reel_open_files_borrow(&saving->keeper->files, &image->identity, &loan);
	pthread_mutex_unlock(&saving->keeper->lock);
	REEL_AUTO_CLOSE int held = is_held ? loan.fd : -1;
	if (is_held && reel_open_file_is_intact(&loan))
		return reel_cache_put_file(&saving->writer, &key, held);
	struct reel_mmap_record map = { .identity = image->identity, .path = path };
	REEL_AUTO_CLOSE int found = image->identity.build_id.size ? reel_open_mapped(&map) : -1;
	if (found >= 0)
		return reel_cache_put_file(&saving->writer, &key, found);
	if (is_held)
		return reel_error_new(REEL_ERR_CORRUPT, "it was written over");
	// Without a build id, it may never have been an ELF file.
	return image->identity.build_id.size ?
		       reel_error_new(REEL_ERR_SYSTEM, "it had gone before it could be opened") :
		       NULL;
}

static struct reel_error *save_vdso(struct saving *saving, const struct reel_image *image)
{
	const struct reel_elf *vdso = saving->keeper->vdso;
	struct reel_cache_key key = { image->identity.build_id, REEL_VDSO_NAME, REEL_LEAF_VDSO };
	if (!vdso || !reel_build_id_matches(&vdso->build_id, &key.id) || reel_cache_touch(&saving->writer, &key))
		return NULL;
	return reel_cache_put_bytes(&saving->writer, &key, reel_elf_bytes(vdso));
}

static void borrow_jit_files(struct reel_keeper *keeper, uint64_t tag, int *map, int *dump, struct reel_buffer *times)
{
	pthread_mutex_lock(&keeper->lock);
	struct reel_jit_process *process = reel_table_get(&keeper->watch.by_tag, tag);
	if (process) {
		reel_jit_watch_reopen(&keeper->watch, process);
		*map = fcntl(process->map_fd, F_DUPFD_CLOEXEC, 0);
		*dump = fcntl(process->dump_fd, F_DUPFD_CLOEXEC, 0);
		REEL_EACH(step, &process->growth) {
			reel_buffer_u64(times, step->after);
			reel_buffer_u64(times, step->by);
			reel_buffer_u64(times, step->size);
		}
	}
	pthread_mutex_unlock(&keeper->lock);
}

static struct reel_error *save_jit(struct saving *saving, const struct reel_file_identity *identity)
{
	REEL_AUTO_CLOSE int map = -1;
	REEL_AUTO_CLOSE int dump = -1;
	REEL_LOCAL(reel_buffer) times = { .swap = REEL_HOST_BIG_ENDIAN };
	borrow_jit_files(saving->keeper, identity->generation, &map, &dump, &times);
	struct reel_cache_key key = key_for(saving, REEL_JIT_NAME, identity, REEL_LEAF_JIT_DUMP);
	if (dump >= 0)
		REEL_TRY(reel_cache_put_log(&saving->writer, &key, dump));
	if (map < 0)
		return NULL;
	key.leaf = REEL_LEAF_JIT_MAP;
	REEL_TRY(reel_cache_put_log(&saving->writer, &key, map));
	key.leaf = REEL_LEAF_JIT_TIMES;
	REEL_TRY(reel_buffer_check(&times));
	return reel_cache_put_bytes(&saving->writer, &key, reel_buffer_bytes(&times));
}

static struct reel_error *read_kallsyms(struct saving *saving)
{
	if (saving->kallsyms.size)
		return NULL;
	struct reel_error *error = reel_io_slurp(AT_FDCWD, "/proc/kallsyms", REEL_MAX_KALLSYMS, &saving->kallsyms);
	if (error)
		saving->kallsyms.size = 0;
	return error;
}

/** Each module has a list of its own, as modules come and go while the kernel's list stays cached. */
static struct reel_error *save_module(struct saving *saving, const struct reel_mapping *mapping)
{
	const struct reel_image *image = mapping->image;
	struct reel_label leaf = reel_cache_boot_leaf(mapping->start);
	struct reel_cache_key key = { image->identity.build_id, image->path, leaf.text };
	if (!key.id.size || reel_cache_touch(&saving->writer, &key))
		return NULL;
	struct reel_build_id loaded = reel_running_module_id(image->path);
	if (!reel_build_id_matches(&loaded, &key.id))
		return reel_error_new(REEL_ERR_SYSTEM, "it has been unloaded");
	REEL_TRY(read_kallsyms(saving));
	REEL_LOCAL(reel_buffer) lines = { 0 };
	reel_kallsyms_extract(reel_buffer_bytes(&saving->kallsyms), image->path, &lines);
	REEL_TRY(reel_buffer_check(&lines));
	return reel_cache_put_bytes(&saving->writer, &key, reel_buffer_bytes(&lines));
}

static struct reel_error *save_kallsyms(struct saving *saving, const struct reel_tasks *tasks)
{
	const struct reel_mapping *core =
		reel_kernel_core(reel_tasks_kernel(tasks, (struct reel_key){ UINT64_MAX, 0 }, NULL, NULL));
	// Where the kernel hides its addresses from this user, the list has only zeros.
	if (!core || !core->offset || !core->image->identity.build_id.size)
		return NULL;
	struct reel_label leaf = reel_cache_boot_leaf(core->offset);
	struct reel_cache_key any_boot = { core->image->identity.build_id, REEL_KERNEL_NAME, REEL_LEAF_KALLSYMS };
	struct reel_cache_key this_boot = { any_boot.id, REEL_KERNEL_NAME, leaf.text };
	bool has_any = reel_cache_touch(&saving->writer, &any_boot);
	if (reel_cache_touch(&saving->writer, &this_boot) && has_any)
		return NULL;
	REEL_TRY(read_kallsyms(saving));
	if (!has_any)
		REEL_TRY(reel_cache_put_bytes(&saving->writer, &any_boot, reel_buffer_bytes(&saving->kallsyms)));
	return reel_cache_put_bytes(&saving->writer, &this_boot, reel_buffer_bytes(&saving->kallsyms));
}

static struct reel_error *save_image(struct saving *saving, const struct reel_mapping *mapping)
{
	const struct reel_image *image = mapping->image;
	if (image->kind == REEL_IMAGE_KERNEL) {
		saving->needs_kallsyms = true;
		if (!reel_path_is_kernel(image->path))
			return save_module(saving, mapping);
	}
	if (image->kind != REEL_IMAGE_USER)
		return NULL;
	struct reel_file_identity process = reel_jit_identity(0, &image->identity);
	if (process.generation)
		return save_jit(saving, &process);
	if (!strcmp(image->path, REEL_VDSO_NAME))
		return save_vdso(saving, image);
	return image->path[0] == '/' ? save_file(saving, image) : NULL;
}

static struct reel_error *save_all(struct saving *saving, const char *path)
{
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_LOCAL(reel_usage) usage = { 0 };
	REEL_TRY(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	REEL_TRY(reel_usage_find(recording, &usage));
	saving->meta = recording->parts.items->input->meta;
	// What is cached already must not make way for what is not.
	REEL_EACH(mapping, &usage) {
		struct reel_cache_key key = { mapping->image->identity.build_id, mapping->image->path, REEL_LEAF_ELF };
		reel_cache_touch(&saving->writer, &key);
	}
	REEL_EACH(mapping, &usage)
		note_failure(saving, mapping->image->path, save_image(saving, mapping));
	if (saving->needs_kallsyms)
		note_failure(saving, "kallsyms", save_kallsyms(saving, recording->parts.items->tasks));
	return NULL;
}

static void report(struct saving *saving)
{
	struct reel_keeper *keeper = saving->keeper;
	if (saving->writer.removed && !keeper->told_of_removal) {
		reel_note(keeper->observer,
			  "the build-id cache is at its limit of %s, so the files unused for longest are "
			  "being removed; --buildid-cache-limit raises it",
			  reel_format_size(saving->writer.limit).text);
		keeper->told_of_removal = true;
	}
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (!saving->failures || (keeper->complained_at && now - keeper->complained_at < COMPLAINT_INTERVAL))
		return;
	keeper->complained_at = now;
	REEL_LOCAL(reel_buffer) more = { 0 };
	if (saving->failures > 1)
		reel_buffer_printf(&more, " (nor %zu more files)", saving->failures - 1);
	if (saving->first_failure->code == REEL_ERR_LIMIT)
		reel_buffer_text(&more, "; raise --buildid-cache-limit");
	pthread_mutex_lock(&keeper->lock);
	if (keeper->files.refused)
		reel_buffer_text(&more, "; more files were mapped than could be held open");
	pthread_mutex_unlock(&keeper->lock);
	reel_note(keeper->observer, "%s%s", saving->first_failure->message, reel_buffer_string(&more));
}

void reel_keeper_save(struct reel_keeper *keeper, const char *path)
{
	if (!keeper->cache)
		return;
	struct saving saving = { keeper, .writer = { keeper->cache, .limit = keeper->cache_limit } };
	pthread_mutex_lock(&keeper->saving);
	note_failure(&saving, "the binaries of a recording", save_all(&saving, path));
	report(&saving);
	pthread_mutex_unlock(&keeper->saving);
	reel_error_free(saving.first_failure);
	reel_buffer_release(&saving.kallsyms);
}
