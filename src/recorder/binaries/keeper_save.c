/* Puts what a saved recording needs into the build-id cache. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/kallsyms.h"
#include "os/io.h"
#include "os/proc.h"
#include "os/process.h"
#include "recorder/binaries/cache_binary.h"
#include "recorder/binaries/keeper.h"
#include "recorder/binaries/read_usage.h"
#include "symbols/files/cache_writer.h"
#include "symbols/files/identity.h"

// A cache that is full or broken stays so. Saying it for each rotated file would drown all else.
#define COMPLAINT_INTERVAL REEL_SECONDS(600)
#define LONGEST_LINE REEL_KIB(16)
// Look for recordings that have gone once for every so many that are saved.
#define SAVES_PER_TIDYING 64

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

static struct reel_error *save_vdso(struct saving *saving, const struct reel_image *image)
{
	const struct reel_elf *vdso = saving->keeper->vdso;
	struct reel_cache_key key = { image->identity.build_id, REEL_VDSO_NAME, REEL_LEAF_VDSO };
	if (!vdso || !reel_build_id_matches(&vdso->build_id, &key.id) || reel_cache_touch(&saving->writer, &key))
		return NULL;
	return reel_cache_put_bytes(&saving->writer, &key, reel_elf_bytes(vdso));
}

/** A process's JIT files, for use outside the keeper's lock. */
struct jit_files {
	int map, dump; // Owned; or -1.
	uint64_t map_size;
	struct reel_buffer times;
	bool is_current; // No other program has had its pid yet.
	bool is_map_lost;
	uint32_t pid;
};

static void jit_files_release(struct jit_files *files)
{
	reel_auto_close(&files->map);
	reel_auto_close(&files->dump);
	reel_buffer_release(&files->times);
}

static void borrow_jit_files(struct reel_keeper *keeper, uint64_t tag, struct jit_files *files)
{
	pthread_mutex_lock(&keeper->lock);
	struct reel_jit_process *process = reel_table_get(&keeper->watch.by_tag, tag);
	if (process) {
		reel_jit_watch_reopen(&keeper->watch, process);
		files->map = fcntl(process->map_fd, F_DUPFD_CLOEXEC, 0);
		files->dump = fcntl(process->dump_fd, F_DUPFD_CLOEXEC, 0);
		files->map_size = reel_jit_process_map_size(process);
		files->is_current = !process->ended;
		files->is_map_lost = !files->map_size && (process->ended || process->has_foreign_map);
		files->pid = process->pid;
		REEL_EACH(step, &process->growth) {
			reel_buffer_u64(&files->times, step->after);
			reel_buffer_u64(&files->times, step->by);
			reel_buffer_u64(&files->times, step->size);
		}
	}
	pthread_mutex_unlock(&keeper->lock);
}

/** While the process lives, a last line without its newline may still be being written. */
static uint64_t finished_size(const struct jit_files *files)
{
	struct reel_proc_task task;
	if (!files->is_current || !reel_proc_task(files->pid, reel_process_living_thread(files->pid), &task) ||
	    task.state == 'Z')
		return files->map_size;
	char tail[LONGEST_LINE];
	size_t size = REEL_MIN(files->map_size, sizeof tail);
	uint64_t start = files->map_size - size;
	const char *newline =
		pread(files->map, tail, size, (off_t)start) == (ssize_t)size ? memrchr(tail, '\n', size) : NULL;
	return newline ? start + (newline + 1 - tail) : start;
}

static struct reel_error *save_jit(struct saving *saving, const struct reel_file_identity *identity)
{
	REEL_LOCAL(jit_files) files = { -1, -1, .times.swap = REEL_HOST_BIG_ENDIAN };
	borrow_jit_files(saving->keeper, identity->generation, &files);
	struct reel_cache_writer *writer = &saving->writer;
	struct reel_build_id id = reel_cache_made_up_id(saving->meta, REEL_JIT_NAME, identity);
	const struct reel_cache_key dump = { id, REEL_JIT_NAME, REEL_LEAF_JIT_DUMP },
				    map = { id, REEL_JIT_NAME, REEL_LEAF_JIT_MAP },
				    times = { id, REEL_JIT_NAME, REEL_LEAF_JIT_TIMES };
	if (files.dump >= 0)
		REEL_TRY(reel_cache_put_log(writer, &dump, files.dump, UINT64_MAX));
	if (files.map_size) {
		REEL_TRY(reel_cache_put_log(writer, &map, files.map, finished_size(&files)));
		REEL_TRY(reel_buffer_check(&files.times));
		return reel_cache_put_bytes(writer, &times, reel_buffer_bytes(&files.times));
	}
	reel_cache_touch(writer, &times);
	if (reel_cache_touch(writer, &map) || !files.is_map_lost)
		return NULL;
	return reel_cache_put_bytes(writer, &map,
				    (struct reel_bytes){ (const uint8_t *)REEL_JIT_NO_MAP, strlen(REEL_JIT_NO_MAP) });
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

static struct reel_error *save_kallsyms(struct saving *saving, const struct reel_mapping *core)
{
	// Where the kernel hides its addresses from this user, the list has only zeros.
	if (!core->image || !core->offset || !core->image->identity.build_id.size)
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
	return image->path[0] == '/' ? reel_cache_binary(saving->keeper, &saving->writer, saving->meta, image) : NULL;
}

static struct reel_error *save_all(struct saving *saving, const char *path, const struct reel_usage *usage)
{
	REEL_EACH(mapping, &usage->mappings)
		note_failure(saving, mapping->image->path, save_image(saving, mapping));
	if (saving->needs_kallsyms)
		note_failure(saving, "kallsyms", save_kallsyms(saving, &usage->kernel_text));
	return reel_cache_finish(&saving->writer, path, saving->keeper->saved++ % SAVES_PER_TIDYING == 0);
}

static struct reel_error *read_and_save_all(struct saving *saving, const char *path)
{
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_LOCAL(reel_usage) usage = { 0 };
	REEL_TRY(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	REEL_TRY(reel_usage_read(recording, &usage));
	saving->meta = recording->parts.items->input->meta;
	return save_all(saving, path, &usage);
}

static void report(struct saving *saving)
{
	struct reel_keeper *keeper = saving->keeper;
	if (saving->writer.removed && !keeper->told_of_removal) {
		reel_note(keeper->observer,
			  "the build-id cache is at its limit of %s, so files that no recording needs any more are "
			  "being removed; --buildid-cache-limit raises it",
			  reel_format_size(saving->writer.limit).text);
		keeper->told_of_removal = true;
	}
	if (saving->writer.used > saving->writer.limit && !keeper->told_of_excess) {
		reel_note(keeper->observer,
			  "the build-id cache holds %s, more than its limit, as recordings that still exist "
			  "need it all; delete some of them, or raise --buildid-cache-limit",
			  reel_format_size(saving->writer.used).text);
		keeper->told_of_excess = true;
	}
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (!saving->failures || (keeper->complained_at && now - keeper->complained_at < COMPLAINT_INTERVAL))
		return;
	keeper->complained_at = now;
	REEL_LOCAL(reel_buffer) more = { 0 };
	if (saving->failures > 1)
		reel_buffer_printf(&more, " (nor %zu more files)", saving->failures - 1);
	pthread_mutex_lock(&keeper->lock);
	if (keeper->files.refused)
		reel_buffer_text(&more, "; more files were mapped than could be held open");
	pthread_mutex_unlock(&keeper->lock);
	reel_note(keeper->observer, "%s%s", saving->first_failure->message, reel_buffer_string(&more));
}

void reel_keeper_save(struct reel_keeper *keeper, const char *path, const struct reel_meta *meta,
		      const struct reel_usage *usage)
{
	if (!keeper->cache)
		return;
	struct saving saving = { keeper, meta, .writer = { keeper->cache, .limit = keeper->cache_limit } };
	pthread_mutex_lock(&keeper->saving);
	note_failure(&saving, "the binaries of a recording",
		     usage->is_known ? save_all(&saving, path, usage) : read_and_save_all(&saving, path));
	report(&saving);
	pthread_mutex_unlock(&keeper->saving);
	reel_error_free(saving.first_failure);
	reel_buffer_release(&saving.kallsyms);
	reel_cache_writer_release(&saving.writer);
}
