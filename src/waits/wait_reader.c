#include "waits/wait_reader.h"

#include <unistd.h>
#include <xxhash.h>

#include "elf/kallsyms.h"
#include "format/callchain.h"
#include "format/features.h"
#include "format/syscalls.h"
#include "os/cgroups.h"
#include "recorder/stacks/python_stacks.h"
#include "waits/frame_pointer.h"
#include "waits/timed_read.h"
#include "waits/wait_object.h"

#define FIRST_COPY REEL_KIB(16)
#define MAX_COPY REEL_MIB(1)
/** A note that is older than this when it is ready could miss its place in the stream. */
#define FRESH REEL_MS(4)
/** A walk that takes longer has loaded a binary's tables, which happens once. */
#define MAX_WALK_COST REEL_MS(2)

enum { COPY_GROWTH = 4, MAX_KERNEL_FRAMES = 64, MAX_NAMED_FRAMES = 24 };

struct reel_wait_reader {
	struct reel_wait_reader_options options;
	struct reel_table kernel_functions; // Addresses, by the hash of the name.
	struct reel_cgroup_mount freezers[2], targets;
	struct reel_syscalls syscalls;
	struct reel_wait_objects objects;
	struct reel_timed_reads reads;

	/* Of the present thread. */
	struct reel_buffer text, kernel_text, stack, chain, record, names[MAX_NAMED_FRAMES];
	struct reel_walk walk;
	const char *functions[MAX_KERNEL_FRAMES + MAX_NAMED_FRAMES];
	size_t function_count;
	bool is_brief;
};

/** /proc shows a kernel stack by names alone, and a call chain needs addresses. */
static struct reel_error *read_kernel_functions(struct reel_wait_reader *reader)
{
	REEL_LOCAL(reel_kallsyms_reader) list = { 0 };
	if (!reel_pseudo_text(&reader->text, AT_FDCWD, "/proc/self/stack"))
		return NULL;
	REEL_AUTO(reel_error) unreadable = reel_kallsyms_reader_open(&list);
	for (struct reel_kallsyms_line line; !unreadable && reel_kallsyms_reader_next(&list, &line);) {
		if (!line.address || !strchr("tTwW", line.type) || !strncmp(line.name, "__pfx_", strlen("__pfx_")))
			continue;
		union reel_value *address =
			reel_table_put(&reader->kernel_functions, XXH64(line.name, strlen(line.name), 0));
		REEL_TRY_ALLOC(address);
		// Of several functions with one name, an offset may fit only the right one. The low bit marks those.
		address->number = address->number ? address->number | 1 : line.address << 1;
	}
	return NULL;
}

struct reel_error *reel_wait_reader_new(const struct reel_wait_reader_options *options, struct reel_wait_reader **out)
{
	struct reel_wait_reader *reader = *out = calloc(1, sizeof *reader);
	REEL_TRY_ALLOC(reader);
	reader->options = *options;
	reader->syscalls = reel_syscalls_for(reel_meta_string(options->event->meta, REEL_FEATURE_ARCH));
	reader->freezers[0] = reel_cgroup_mount_find("freezer");
	if (reader->freezers[0].is_version_1) // The second version can be mounted beside it, and can freeze too.
		reader->freezers[1] = reel_cgroup_mount_find("");
	reader->targets = reel_cgroup_mount_find("perf_event");
	return read_kernel_functions(reader);
}

void reel_wait_reader_free(struct reel_wait_reader *reader)
{
	if (!reader)
		return;
	struct reel_buffer *buffers[] = { &reader->text, &reader->kernel_text, &reader->stack, &reader->chain,
					  &reader->record };
	for (size_t i = 0; i < REEL_COUNT(buffers); i++)
		reel_buffer_release(buffers[i]);
	for (size_t i = 0; i < MAX_NAMED_FRAMES; i++)
		reel_buffer_release(&reader->names[i]);
	reel_table_release(&reader->kernel_functions);
	reel_syscalls_release(&reader->syscalls);
	reel_wait_objects_release(&reader->objects);
	reel_timed_reads_release(&reader->reads);
	reel_walk_release(&reader->walk);
	free(reader);
}

/* Cgroups */

static bool is_in_target_cgroup(struct reel_wait_reader *reader, uint32_t tid)
{
	const char *own = reel_cgroup_of(&reader->targets, tid, &reader->text);
	return own && reel_cgroup_is_within(&reader->targets, own, reader->options.cgroups);
}

static bool is_frozen(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread)
{
	// The first version shows a frozen thread as D, and the second as S.
	const struct reel_cgroup_mount *mount =
		&reader->freezers[reader->freezers[0].is_version_1 && thread->state != 'D'];
	const char *cgroup = reel_cgroup_of(mount, thread->tid, &reader->text);
	return cgroup && reel_cgroup_is_frozen(mount, cgroup);
}

/* Stacks */

static void add_kernel_stack(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread)
{
	struct reel_kernel_frame frames[MAX_KERNEL_FRAMES];
	size_t count =
		reader->kernel_functions.count ?
			reel_blocked_thread_kernel_stack(thread, frames, REEL_COUNT(frames), &reader->kernel_text) :
			0;
	for (size_t i = 0; i < count; i++) {
		const char *name = reader->functions[reader->function_count++] = frames[i].function;
		const union reel_value *found =
			reel_table_find(&reader->kernel_functions, XXH64(name, strlen(name), 0));
		if (!found)
			continue;
		if (!reader->chain.size)
			reel_buffer_u64(&reader->chain, PERF_CONTEXT_KERNEL);
		uint64_t start = (uint64_t)((int64_t)found->number >> 1);
		reel_buffer_u64(&reader->chain, start + (found->number & 1 ? 1 : frames[i].offset));
	}
}

static bool may_read_memory(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread)
{
	return reader->options.reads_memory && reel_timed_reads_allow(&reader->reads, thread->pid);
}

/** Copies the stack up to `size` bytes in all. False if there was no more of it. */
static bool copy_stack(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread, size_t size)
{
	struct reel_buffer *stack = &reader->stack;
	size_t wanted = size - stack->size;
	uint8_t *room = reel_buffer_room(stack, wanted);
	if (!room)
		return false;
	uint64_t address = thread->sp + stack->size;
	// A brief wait would be over before another thread had started.
	size_t got = reader->is_brief ?
			     reel_thread_memory_read(thread->tid, address, room, wanted) :
			     reel_timed_read(&reader->reads, thread->pid, thread->tid, address, room, wanted);
	stack->size += got;
	return got;
}

/** Replaces the chain's user part, which starts at byte `start`, if the thread is in Python and has still not run. */
static void add_python_frames(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread,
			      const struct reel_maps *maps, uint64_t time, size_t start)
{
	struct reel_recorder *recorder = reader->options.recorder;
	struct reel_python_stacks *python = reel_recorder_python_stacks(recorder);
	const struct reel_script_target target = { thread->pid,
						   thread->tid,
						   0,
						   time,
						   maps,
						   reader->options.event->meta->events.items[0],
						   .records = &reader->record };
	size_t native = reader->walk.frames.count;
	if (python)
		reel_python_stacks_add_present(python, &target, &reader->walk);
	if (reader->walk.frames.count == native || !reel_blocked_thread_is_unmoved(thread, &reader->text))
		return;
	reader->chain.size = start;
	reel_walk_append(&reader->walk, &reader->chain);
}

/** Go's scheduler never returns from runtime.mcall. Older versions leave a frame pointer there that leads nowhere. */
static bool has_left_goroutine(struct reel_wait_reader *reader, const struct reel_blocked_code *code)
{
	if (!reader->walk.frames.count)
		return false;
	reel_unwinder_function(code->unwinder, code->pid, code->maps, reel_vec_last(&reader->walk.frames)->ip - 1,
			       &reader->text);
	return !strcmp(reel_buffer_string(&reader->text), "runtime.mcall");
}

/** Sets *time to a moment of the wait at which the last copy was complete. False if the thread has run. */
static bool add_user_stack(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread,
			   const struct reel_maps *maps, uint64_t *time)
{
	struct reel_recorder *recorder = reader->options.recorder;
	struct reel_blocked_code code = { reel_recorder_unwinder(recorder), thread->pid, thread->tid, maps };
	struct reel_walk *walk = &reader->walk;
	walk->frames.count = reader->stack.size = 0;
	walk->is_whole = false;
	bool is_readable = thread->has_registers && may_read_memory(reader, thread);
	for (size_t size = FIRST_COPY; !walk->is_whole && size <= MAX_COPY; size *= COPY_GROWTH) {
		bool has_more = is_readable && copy_stack(reader, thread, size);
		if (!has_more && size > FIRST_COPY)
			break;
		uint64_t now = reel_recorder_now(recorder);
		if (!reel_blocked_thread_is_unmoved(thread, &reader->text)) {
			if (size == FIRST_COPY)
				return false;
			break;
		}
		*time = now;
		if (!has_more)
			break;
		struct reel_user_state state = { .pc = thread->pc,
						 .sp = thread->sp,
						 .stack = reel_buffer_bytes(&reader->stack) };
		size_t before = walk->frames.count;
		bool lacked = before && walk->lacks_frame_pointer;
		reel_unwinder_walk(code.unwinder, code.pid, maps, &state, walk);
		if (walk->lacks_frame_pointer)
			reel_frame_pointer_recover(&code, &state, walk);
		// A longer copy has not helped, so it was something else that ended the walk.
		if (walk->frames.count == before && (!lacked || size > REEL_KIB(64)))
			break;
	}
	is_readable = is_readable && may_read_memory(reader, thread);
	walk->is_whole = walk->is_whole || has_left_goroutine(reader, &code);
	if (!thread->has_registers && reader->chain.size)
		return true; // A kernel thread.
	if (!walk->frames.count && thread->has_registers)
		reader->chain.failed |=
			!reel_vec_push(&walk->frames, (struct reel_walked_frame){ thread->pc, thread->sp });
	size_t user_part = reader->chain.size;
	reel_walk_append(walk, &reader->chain);
	for (size_t i = 0; is_readable && i < REEL_MIN(walk->frames.count, MAX_NAMED_FRAMES); i++) {
		reel_unwinder_function(code.unwinder, code.pid, maps, walk->frames.items[i].ip - (i > 0),
				       &reader->names[i]);
		reader->functions[reader->function_count++] = reel_buffer_string(&reader->names[i]);
	}
	if (is_readable)
		add_python_frames(reader, thread, maps, *time, user_part);
	return true;
}

/* The note */

/** A 32-bit program has other numbers for its calls. Only such a one has its stack and its code in the lowest 4 GiB. */
static const char *call_name(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread,
			     const struct reel_maps *maps)
{
	bool is_compat = sizeof(long) == 8 && thread->sp <= UINT32_MAX && !reel_maps_next(maps, UINT32_MAX);
	return (thread->syscall < 0 ? NULL : reel_syscall_name(&reader->syscalls, thread->syscall, is_compat)) ?: "";
}

static void describe(struct reel_wait_reader *reader, const struct reel_blocked_thread *thread,
		     const struct reel_wait_request *request, struct reel_wait_note *note)
{
	note->call = call_name(reader, thread, request->maps);
	note->is_frozen = !request->is_brief && is_frozen(reader, thread);
	struct reel_wait_evidence evidence = {
		.state = thread->state,
		.is_frozen = note->is_frozen,
		.call = note->call,
		.functions = reader->functions,
		.function_count = reader->function_count,
	};
	note->kind = reel_wait_classify(&reader->options.rules, &evidence);
	reader->objects.reads_memory = may_read_memory(reader, thread);
	if (!request->is_brief || reel_wait_kind_is_stall(note->kind))
		reel_wait_object_find(&reader->objects, thread, &evidence, note);
	if (note->object == REEL_ON_TASK && note->kind == REEL_WAIT_WORK)
		note->kind = REEL_WAIT_CHILD;
	evidence.is_held = note->object == REEL_ON_MUTEX;
	if (evidence.is_held)
		note->kind = reel_wait_classify(&reader->options.rules, &evidence);
}

static void inject(struct reel_wait_reader *reader, const struct reel_wait_note *note)
{
	enum { MAX_CHAIN = 4096 };
	struct reel_words chain = { reader->chain.data, reader->chain.size / sizeof(uint64_t), false };
	if (chain.count > MAX_CHAIN) {
		chain.count = MAX_CHAIN;
		reel_store64(reader->chain.data + (MAX_CHAIN - 1) * sizeof(uint64_t), REEL_TRUNCATED_FRAME, false);
	}
	struct reel_recorder *recorder = reader->options.recorder;
	if (reader->chain.failed || !reel_wait_note_encode(reader->options.event, note, chain, &reader->record))
		reel_recorder_report(recorder, reel_error_nomem());
	else // It is refused only once the recorder has stopped.
		reel_error_free(reel_recorder_inject(recorder, reel_buffer_bytes(&reader->record)));
}

/** Gives the part of its CPU time that was spent on loading tables. */
static uint64_t read_wait(struct reel_wait_reader *reader, struct reel_wait_request *request)
{
	struct reel_blocked_thread thread;
	if ((request->checks_cgroup && !is_in_target_cgroup(reader, request->tid)) ||
	    !reel_blocked_thread_read(request->pid, request->tid, &thread, &reader->text))
		return 0;
	uint64_t place = reel_hash_word(reel_hash_word(thread.sp) ^ thread.pc) ^ (uint64_t)thread.syscall;
	if (place == request->place && thread.state == 'S')
		return 0;
	struct reel_wait_note note = {
		.pid = thread.pid,
		.tid = thread.tid,
		.cpu = request->cpu,
		.state = thread.state,
		.syscall = thread.syscall,
		.owner_pid = REEL_NO_ID,
		.owner_tid = REEL_NO_ID,
	};
	memcpy(note.arguments, thread.arguments, sizeof note.arguments);
	struct reel_proc_task task;
	if (note.cpu == REEL_NO_ID)
		note.cpu = reel_proc_task(thread.pid, thread.tid, &task) ? task.cpu : 0;
	reader->chain.size = reader->record.size = reader->function_count = 0;
	reader->is_brief = request->is_brief;
	add_kernel_stack(reader, &thread);
	uint64_t start = reel_clock_now(CLOCK_THREAD_CPUTIME_ID);
	if (!add_user_stack(reader, &thread, request->maps, &note.time))
		return 0;
	uint64_t loading = reel_sub_saturating(reel_clock_now(CLOCK_THREAD_CPUTIME_ID) - start, MAX_WALK_COST);

	describe(reader, &thread, request, &note);
	// The owner was read after the check above, so it counts only if the wait has lasted until now too.
	uint64_t now = reel_recorder_now(reader->options.recorder);
	if (note.object || now - note.time > FRESH) {
		if (reel_blocked_thread_is_unmoved(&thread, &reader->text)) {
			note.time = now;
		} else {
			note.owner_pid = note.owner_tid = REEL_NO_ID;
			note.owner_name = NULL;
		}
	}
	request->place = reel_wait_kind_is_stall(note.kind) ? 0 : place;
	inject(reader, &note);
	return loading;
}

uint64_t reel_wait_reader_read(struct reel_wait_reader *reader, struct reel_wait_request *request)
{
	uint64_t start = reel_clock_now(CLOCK_THREAD_CPUTIME_ID);
	start += read_wait(reader, request);
	return reel_sub_saturating(reel_clock_now(CLOCK_THREAD_CPUTIME_ID), start);
}
