#include "cli/inject_jit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/mman.h>

#include "cli/console.h"
#include "os/io.h"
#include "os/outfile.h"
#include "symbols/jit_export.h"

struct code_file {
	struct reel_build_id id;
	const char *path; // In the arena.
};

struct reel_jit_injector {
	const struct reel_recording *recording; // Borrowed.
	struct reel_resolver *resolver;		// Owned.
	struct reel_tasks *shown;		// Owned; the maps as a reader of the output has them.
	char *folder;				// Owned; absolute.
	struct reel_table files;		// From a function's identity to its struct code_file, in the arena.
	struct reel_arena arena;
};

struct reel_error *reel_jit_injector_new(const struct reel_reading *reading, const char *output,
					 struct reel_jit_injector **injector)
{
	struct reel_jit_injector *made = *injector = calloc(1, sizeof *made);
	REEL_AUTO_FREE char *copy = strdup(strncmp(output, "/dev/", strlen("/dev/")) ? output : "-");
	REEL_TRY_ALLOC(made && copy);
	made->recording = reading->recording;
	REEL_TRY_ALLOC(made->resolver = reel_resolver_new(reading->symbols));
	REEL_TRY_ALLOC(made->shown = reel_tasks_new(REEL_TASKS_PRESENT));
	made->folder = realpath(dirname(copy), NULL);
	return made->folder ? NULL : reel_error_system(errno, "cannot use the folder of %s", output);
}

void reel_jit_injector_free(struct reel_jit_injector *injector)
{
	if (!injector)
		return;
	reel_resolver_free(injector->resolver);
	reel_tasks_free(injector->shown);
	reel_table_release(&injector->files);
	reel_arena_release(&injector->arena);
	free(injector->folder);
	free(injector);
}

/** The name has part of the build id, so that another recording of the same pid cannot replace the file. */
static struct reel_error *write_file(struct reel_jit_injector *injector, uint32_t pid,
				     const struct reel_jit_function *function, void **written)
{
	REEL_LOCAL(reel_buffer) content = { 0 };
	REEL_LOCAL(reel_buffer) name = { 0 };
	struct reel_build_id id = reel_jit_export_elf(function, &content);
	reel_buffer_printf(&name, "%s/jitted-%" PRIu32 "-%" PRIu64 ".so", injector->folder, pid,
			   reel_load64(id.bytes, false));
	reel_buffer_char(&name, 0);
	REEL_TRY_ALLOC(!name.failed);
	struct code_file entry = { id, reel_arena_copy(&injector->arena, name.data, name.size) };
	REEL_TRY_ALLOC(entry.path && (*written = reel_arena_copy(&injector->arena, &entry, sizeof entry)));
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create_in(AT_FDCWD, entry.path, &file));
	file->skips_sync = true;
	REEL_TRY(reel_io_flush(file->fd, entry.path, &content));
	return reel_outfile_commit(file);
}

static struct reel_error *map_function(struct reel_jit_injector *injector, struct reel_batch *batch,
				       const struct reel_record *sample, const struct reel_jit_function *function,
				       uint64_t ip)
{
	struct reel_origin origin = { .pid = reel_sample_pid(sample),
				      .tid = reel_sample_tid(sample),
				      .cpu = reel_sample_cpu(sample),
				      .time = sample->key.time };
	union reel_value *slot = reel_table_put(&injector->files, (uintptr_t)function->identity);
	REEL_TRY_ALLOC(slot);
	if (!slot->pointer)
		REEL_TRY(write_file(injector, origin.pid, function, &slot->pointer));
	const struct code_file *file = slot->pointer;
	REEL_TRY_ALLOC(file);
	struct reel_task task;
	reel_tasks_find(injector->shown, origin.pid, origin.tid, sample->key, &task);
	const struct reel_mapping *shown = reel_maps_find(task.maps, REEL_MIN(ip, function->end - 1));
	if (shown && shown->start == function->start && strcmp(shown->image->path, file->path) == 0)
		return NULL;
	const struct reel_mmap_record map = { .type = REEL_RECORD_MMAP2,
					      .misc = PERF_RECORD_MISC_USER,
					      .pid = origin.pid,
					      .tid = origin.tid,
					      .start = function->start,
					      .length = function->end - function->start,
					      .offset = REEL_JIT_ELF_OFFSET,
					      .prot = PROT_READ | PROT_EXEC,
					      .flags = MAP_PRIVATE,
					      .identity.build_id = file->id,
					      .path = file->path };
	const struct reel_event *event = sample->event->meta->events.items[0];
	REEL_LOCAL(reel_buffer) bytes = { .swap = event->meta->swap };
	REEL_TRY_ALLOC(reel_mmap_encode(&map, event, &origin, &bytes));
	REEL_TRY(reel_batch_add_copy(
		batch, (struct reel_record){ bytes.data, event, sample->key, (uint32_t)bytes.size, map.type }));
	return reel_tasks_apply(injector->shown, reel_vec_last(&batch->records));
}

static struct reel_error *map_frames(struct reel_jit_injector *injector, struct reel_batch *batch,
				     const struct reel_record *sample, struct reel_stack stack)
{
	const struct reel_tasks *tasks = reel_recording_tasks(injector->recording, sample);
	struct reel_jit_function function;
	for (size_t i = stack.count; i--;) // The innermost comes last, and so wins where two overlap.
		if (reel_jit_export_find(injector->resolver, tasks, sample, &stack.frames[i], &function))
			REEL_TRY(map_function(injector, batch, sample, &function, stack.frames[i].ip));
	return NULL;
}

static struct reel_error *add_maps(void *context, struct reel_batch *batch)
{
	struct reel_jit_injector *injector = context;
	struct reel_records given = batch->records;
	batch->records = batch->spare;
	batch->records.count = 0;
	batch->spare = given;
	REEL_EACH(record, &given) {
		if (record->type == REEL_RECORD_SAMPLE) {
			const struct reel_tasks *tasks = reel_recording_tasks(injector->recording, record);
			REEL_TRY(map_frames(injector, batch, record,
					    reel_resolver_stack(injector->resolver, tasks, record)));
		} else {
			REEL_TRY(reel_tasks_apply(injector->shown, record));
		}
		REEL_TRY_ALLOC(reel_vec_push(&batch->records, *record));
	}
	return reel_resolver_check(injector->resolver);
}

struct reel_stage reel_jit_injector_stage(struct reel_jit_injector *injector)
{
	return (struct reel_stage){ .run = add_maps, .context = injector, .is_serial = true };
}

void reel_jit_injector_summarize(const struct reel_jit_injector *injector)
{
	if (injector->files.count)
		reel_note(reel_console(), "%s generated functions are in %s/jitted-*.so, which the output needs",
			  reel_format_count(injector->files.count).text, injector->folder);
	else
		reel_note(reel_console(), "no sample lies in code from a jitdump; node writes one with --perf-prof");
}
