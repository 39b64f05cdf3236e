#include "recorder/stacks/python_stacks.h"

#include <errno.h>
#include <pthread.h>

#include "base/units.h"
#include "order/chunk.h"
#include "os/blocked_thread.h"
#include "os/proc.h"
#include "recorder/stacks/python_processes.h"
#include "symbols/interpreters/cpython.h"

#define MAX_PAGES_A_READ 8192
#define MAX_KEPT_BYTES REEL_MIB(16) // In each of two generations.
#define MAX_CODE_BYTES REEL_MIB(32)
#define MAX_THREADS 4096
#define GENERATION_TIME REEL_SECONDS(5)
/** The user is told if more than one in so many samples lacks its frames. */
#define TOLERATED_SHARE 10

/** What is known of a file. */
struct build {
	bool has_python, is_told;
	struct reel_cpython_exports exports; // Its addresses count from where the start of the file would be mapped.
};

/** What is known of a process. */
struct interpreter {
	struct reel_python_mappings mappings; // From which it was made.
	bool is_known;			      // Its frames can be read.
	struct reel_cpython python;
	struct reel_table own_tids; // By our tid.
	size_t announcements;
};

struct reel_python_stacks {
	struct reel_keeper *keeper;	      // Borrowed.
	const struct reel_observer *observer; // Borrowed.
	void (*on_need)(void *context);
	void *context;

	pthread_mutex_t processes_lock; // Guards the next line. Nobody waits for anything under it.
	struct reel_python_processes processes;

	pthread_mutex_t lock;	  // Guards the rest.
	struct reel_table builds; // By image; owned.
	struct reel_table by_pid; // Interpreters; owned.
	size_t count_when_pruned, code_bytes;
	struct reel_table kept[2]; // Stacks by thread and time; owned. The second has the older ones.
	uint64_t kept_since, kept_bytes;
	uint64_t samples, samples_without;
	bool is_refused; // We may not read some process's memory.
	pid_t target;
	struct reel_target_memory memory;
};

static bool read_page(void *context, uint64_t address, uint8_t *page)
{
	struct reel_python_stacks *stacks = context;
	errno = 0;
	size_t size = reel_thread_memory_read(stacks->target, address, page, REEL_TARGET_PAGE);
	stacks->is_refused |= errno == EPERM;
	return size == REEL_TARGET_PAGE;
}

struct reel_python_stacks *reel_python_stacks_new(struct reel_keeper *keeper, const struct reel_observer *observer)
{
	struct reel_python_stacks *stacks = calloc(1, sizeof *stacks);
	if (!stacks)
		return NULL;
	stacks->keeper = keeper;
	stacks->observer = observer;
	pthread_mutex_init(&stacks->processes_lock, NULL);
	pthread_mutex_init(&stacks->lock, NULL);
	stacks->memory.read_page = read_page;
	stacks->memory.context = stacks;
	return stacks;
}

static void free_interpreter(void *value)
{
	struct interpreter *interpreter = value;
	if (interpreter) {
		reel_cpython_release(&interpreter->python);
		reel_table_release(&interpreter->own_tids);
	}
	free(interpreter);
}

static void free_stack(void *stack)
{
	if (stack)
		reel_script_stack_release(stack);
	free(stack);
}

static void free_all(struct reel_table *table, void (*free_value)(void *value))
{
	REEL_EACH_ENTRY(slot, table)
		free_value(slot->value.pointer);
	reel_table_release(table);
	*table = (struct reel_table){ 0 };
}

void reel_python_stacks_free(struct reel_python_stacks *stacks)
{
	if (!stacks)
		return;
	if (stacks->samples_without > stacks->samples / TOLERATED_SHARE + TOLERATED_SHARE)
		reel_note(
			stacks->observer, "%s of %s samples in Python have native frames only, as %s",
			reel_format_count(stacks->samples_without).text, reel_format_count(stacks->samples).text,
			stacks->is_refused ?
				"the process's memory may not be read; run as root or with CAP_SYS_PTRACE" :
				"the thread had moved on before its Python frames could be read; on a busy machine, --realtime 1 helps");
	free_all(&stacks->builds, free);
	free_all(&stacks->by_pid, free_interpreter);
	free_all(&stacks->kept[0], free_stack);
	free_all(&stacks->kept[1], free_stack);
	reel_python_processes_release(&stacks->processes);
	free(stacks);
}

/* Processes */

static void tell_need(const struct reel_python_stacks *stacks)
{
	if (stacks->on_need)
		stacks->on_need(stacks->context);
}

void reel_python_stacks_on_need(struct reel_python_stacks *stacks, void (*call)(void *context), void *context)
{
	stacks->on_need = call;
	stacks->context = context;
}

void reel_python_stacks_see(struct reel_python_stacks *stacks, const struct reel_meta *meta, struct reel_bytes records)
{
	bool has_news = false;
	pthread_mutex_lock(&stacks->processes_lock);
	for (struct reel_record record; reel_records_next(meta, &records, &record);)
		has_news |= reel_python_processes_see(&stacks->processes, &record);
	pthread_mutex_unlock(&stacks->processes_lock);
	if (has_news)
		tell_need(stacks);
}

static struct reel_python_mappings mappings_of(struct reel_python_stacks *stacks, uint32_t pid)
{
	pthread_mutex_lock(&stacks->processes_lock);
	const struct reel_python_mappings *found = reel_python_processes_find(&stacks->processes, pid);
	struct reel_python_mappings mappings = found ? *found : (struct reel_python_mappings){ 0 };
	pthread_mutex_unlock(&stacks->processes_lock);
	return mappings;
}

bool reel_python_stacks_has(struct reel_python_stacks *stacks, uint32_t pid)
{
	return mappings_of(stacks, pid).count;
}

static void move_exports(struct reel_cpython_exports *exports, uint64_t distance)
{
	exports->runtime += distance;
	exports->code_type += distance;
	exports->loop_start += distance;
	exports->loop_end += distance;
}

/** NULL if the file cannot be opened through this process. */
static struct build *find_build(struct reel_python_stacks *stacks, uint32_t pid, const struct reel_mapping *mapping)
{
	union reel_value *slot = reel_table_put(&stacks->builds, (uintptr_t)mapping->image);
	if (!slot || slot->pointer)
		return slot ? slot->pointer : NULL;
	REEL_AUTO_CLOSE int fd = reel_keeper_open(stacks->keeper, pid, mapping);
	REEL_AUTO(reel_elf) file = fd < 0 ? NULL : reel_elf_open(fd);
	struct build *build = slot->pointer = file ? calloc(1, sizeof *build) : NULL;
	if (!build || !reel_cpython_find_exports(file, &build->exports))
		return build;
	REEL_EACH(segment, &file->segments) {
		if (!build->has_python && build->exports.loop_start - segment->address < segment->file_size) {
			build->has_python = true;
			move_exports(&build->exports, segment->offset - segment->address);
		}
	}
	return build;
}

static void open_interpreter(struct reel_python_stacks *stacks, uint32_t pid, struct interpreter *interpreter)
{
	for (size_t i = 0; i < interpreter->mappings.count && !interpreter->is_known; i++) {
		const struct reel_mapping *mapping = &interpreter->mappings.files[i];
		struct build *build = find_build(stacks, pid, mapping);
		if (!build || !build->has_python)
			continue;
		struct reel_cpython_exports *exports = &interpreter->python.exports;
		*exports = build->exports;
		move_exports(exports, mapping->start - mapping->offset);
		interpreter->is_known = reel_cpython_open(&interpreter->python, &stacks->memory);
		uint8_t byte;
		if (interpreter->is_known || build->is_told)
			continue;
		// CPython's data may not be mapped yet, or not be ours to read. The next call tries again.
		if (exports->version &&
		    !reel_target_memory_read(&stacks->memory, exports->runtime, &byte, sizeof byte)) {
			interpreter->mappings.count = 0;
			continue;
		}
		reel_note(stacks->observer,
			  "stacks in %s have native frames only: Python frames are read from the standard "
			  "64-bit releases of CPython 3.11 to 3.14",
			  mapping->image->path);
		build->is_told = true;
	}
}

static bool is_same_program(const struct reel_python_mappings *a, const struct reel_python_mappings *b)
{
	return a->since == b->since && a->count == b->count &&
	       a->files[a->count - 1].start == b->files[b->count - 1].start;
}

/** Takes the lock, unless it gives NULL because the process has no Python. */
static struct interpreter *enter(struct reel_python_stacks *stacks, uint32_t pid, uint32_t tid)
{
	struct reel_python_mappings mappings = mappings_of(stacks, pid);
	if (!mappings.count)
		return NULL;
	pthread_mutex_lock(&stacks->lock);
	stacks->target = (pid_t)tid;
	reel_target_memory_begin(&stacks->memory, MAX_PAGES_A_READ);
	struct interpreter *interpreter = reel_table_get(&stacks->by_pid, pid);
	if (interpreter && is_same_program(&interpreter->mappings, &mappings))
		return interpreter;
	reel_prune_ended(&stacks->by_pid, &stacks->count_when_pruned, free_interpreter);
	union reel_value *slot =
		(interpreter = calloc(1, sizeof *interpreter)) ? reel_table_put(&stacks->by_pid, pid) : NULL;
	if (!slot) {
		free(interpreter);
		pthread_mutex_unlock(&stacks->lock);
		return NULL;
	}
	free_interpreter(slot->pointer);
	slot->pointer = interpreter;
	interpreter->mappings = mappings;
	open_interpreter(stacks, pid, interpreter);
	return interpreter;
}

/* Reading */

/** The thread's id in its own pid namespace. */
static uint32_t own_tid(struct interpreter *interpreter, uint32_t tid)
{
	if (interpreter->own_tids.count > MAX_THREADS)
		reel_table_clear(&interpreter->own_tids);
	union reel_value *known = reel_table_put(&interpreter->own_tids, tid);
	if (known && !known->number)
		known->number = reel_proc_inner_id(tid) ?: tid;
	return known ? known->number : tid;
}

static bool read_stack(struct reel_python_stacks *stacks, struct interpreter *interpreter, uint32_t pid, uint32_t tid,
		       struct reel_script_stack *stack)
{
	if (!interpreter->is_known)
		return false;
	size_t before = interpreter->python.codes.bytes;
	bool is_read =
		reel_cpython_read(&interpreter->python, &stacks->memory, own_tid(interpreter, tid), pid == tid, stack);
	stacks->code_bytes += reel_sub_saturating(interpreter->python.codes.bytes, before);
	if (stacks->code_bytes > MAX_CODE_BYTES) {
		REEL_EACH_ENTRY(slot, &stacks->by_pid)
			reel_cpython_codes_release(&((struct interpreter *)slot->value.pointer)->python.codes);
		stacks->code_bytes = 0;
	}
	return is_read;
}

static uint64_t key_of(uint32_t tid, uint64_t time)
{
	return reel_hash_word(tid) + time;
}

/** Takes over the stack. One whose sample never comes goes with its generation. */
static void keep(struct reel_python_stacks *stacks, uint64_t key, uint64_t now, struct reel_script_stack *stack)
{
	if (now - stacks->kept_since > GENERATION_TIME || stacks->kept_bytes > MAX_KEPT_BYTES) {
		free_all(&stacks->kept[1], free_stack);
		stacks->kept[1] = stacks->kept[0];
		stacks->kept[0] = (struct reel_table){ 0 };
		stacks->kept_since = now;
		stacks->kept_bytes = 0;
	}
	stacks->kept_bytes += stack->names.capacity + stack->frames.capacity * sizeof *stack->frames.items;
	union reel_value *slot = reel_table_put(&stacks->kept[0], key);
	free_stack(slot ? slot->pointer : stack);
	if (slot)
		slot->pointer = stack;
}

void reel_python_stacks_read_ahead(struct reel_python_stacks *stacks, uint32_t pid, uint32_t tid, uint64_t time,
				   uint64_t deadline)
{
	struct interpreter *interpreter = enter(stacks, pid, tid);
	if (!interpreter)
		return;
	struct reel_script_stack *stack = reel_clock_now(CLOCK_MONOTONIC) < deadline ? calloc(1, sizeof *stack) : NULL;
	bool is_read = stack && read_stack(stacks, interpreter, pid, tid, stack);
	if (is_read && stack->read_at <= deadline)
		keep(stacks, key_of(tid, time), stack->read_at, stack);
	else
		free_stack(stack);
	pthread_mutex_unlock(&stacks->lock);
}

static struct reel_script_runner runner_of(struct interpreter *interpreter)
{
	const struct reel_cpython_exports *exports = &interpreter->python.exports;
	return (struct reel_script_runner){ exports->loop_start, exports->loop_end, interpreter->mappings.since,
					    &interpreter->announcements };
}

void reel_python_stacks_add_read(struct reel_python_stacks *stacks, const struct reel_script_target *target,
				 struct reel_walk *walk)
{
	struct interpreter *interpreter = enter(stacks, target->pid, target->tid);
	if (!interpreter)
		return;
	uint64_t key = key_of(target->tid, target->time);
	struct reel_table *table = &stacks->kept[!reel_table_find(&stacks->kept[0], key)];
	struct reel_script_stack *stack = reel_table_get(table, key);
	reel_table_remove(table, key);
	const struct reel_script_runner runner = runner_of(interpreter);
	bool is_in_python =
		stack || ((interpreter->is_known || stacks->is_refused) && reel_script_runner_is_in(&runner, walk));
	stacks->samples += is_in_python;
	stacks->samples_without += is_in_python && !(stack && reel_script_frames_insert(&runner, stack, target, walk));
	pthread_mutex_unlock(&stacks->lock);
	if (is_in_python && !stack)
		tell_need(stacks);
	free_stack(stack);
}

void reel_python_stacks_add_present(struct reel_python_stacks *stacks, const struct reel_script_target *target,
				    struct reel_walk *walk)
{
	struct interpreter *interpreter = enter(stacks, target->pid, target->tid);
	if (!interpreter)
		return;
	REEL_LOCAL(reel_script_stack) stack = { 0 };
	const struct reel_script_runner runner = runner_of(interpreter);
	if (read_stack(stacks, interpreter, target->pid, target->tid, &stack))
		reel_script_frames_insert(&runner, &stack, target, walk);
	pthread_mutex_unlock(&stacks->lock);
}
