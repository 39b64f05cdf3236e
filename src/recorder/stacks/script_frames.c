#include "recorder/stacks/script_frames.h"

#include <sys/mman.h>

#include "base/hash.h"
#include "format/callchain.h"

/** A process that makes up functions without end must not fill the task state. */
#define MAX_ANNOUNCEMENTS 100000

static bool is_in_loop(const struct reel_script_runner *runner, const struct reel_walked_frame *frame)
{
	return frame->ip >= runner->loop_start && frame->ip < runner->loop_end;
}

bool reel_script_runner_is_in(const struct reel_script_runner *runner, const struct reel_walk *walk)
{
	REEL_EACH(frame, &walk->frames) {
		if (is_in_loop(runner, frame))
			return true;
	}
	return false;
}

/** Where the native frame ends, or 0 if the walk does not tell. */
static uint64_t top_of(const struct reel_walk *walk, const struct reel_walked_frame *frame)
{
	return frame < reel_vec_last(&walk->frames) ? frame[1].sp : 0;
}

static const struct reel_script_frame *next_entry(const struct reel_script_stack *stack,
						  const struct reel_script_frame *from)
{
	while (from <= reel_vec_last(&stack->frames) && !from->entry)
		from++;
	return from <= reel_vec_last(&stack->frames) ? from : NULL;
}

static bool fits(const struct reel_script_runner *runner, const struct reel_script_stack *stack,
		 const struct reel_walk *walk)
{
	const struct reel_script_frame *entry = next_entry(stack, stack->frames.items);
	// The compiler moves a part of the loop elsewhere. A frame of that part has its entry just as far below its
	// top.
	uint64_t usual_depth = 0, other_depth = 0;
	const struct reel_walked_frame *frame = walk->frames.items;
	for (uint64_t top; (top = top_of(walk, frame)); frame++) {
		if (!entry || entry->entry >= top) {
			// The innermost frame may be just starting or ending.
			if (is_in_loop(runner, frame) && frame != walk->frames.items)
				return false;
			continue;
		}
		uint64_t depth = top - entry->entry;
		if (entry->entry < frame->sp || (!is_in_loop(runner, frame) && other_depth && other_depth != depth))
			return false;
		*(is_in_loop(runner, frame) ? &usual_depth : &other_depth) = depth;
		entry = next_entry(stack, entry + 1);
	}
	return (usual_depth && other_depth ? usual_depth == other_depth : usual_depth || other_depth) &&
	       (!entry || !walk->is_whole);
}

/** Gives the start of the addresses that stand for the function, and makes sure that a map names them. 0 on failure. */
static uint64_t announce(const struct reel_script_runner *runner, const struct reel_script_target *target,
			 const char *name)
{
	uint64_t digest = reel_hash_word(reel_hash_bytes(name, strlen(name)) + runner->seed);
	uint64_t start = REEL_SCRIPT_ADDRESSES | (digest * REEL_SCRIPT_LINES & (REEL_SCRIPT_ADDRESS_COUNT - 1));
	const struct reel_mapping *known = reel_maps_find(target->maps, start);
	if (known && reel_script_name(known->image->path) && !strcmp(reel_script_name(known->image->path), name))
		return start;
	union reel_value *pending = target->announced ? reel_table_put(target->announced, start + target->pid) : NULL;
	if (pending && pending->number == digest)
		return start;
	if (*runner->announcements >= MAX_ANNOUNCEMENTS)
		return 0;
	++*runner->announcements;
	if (pending)
		pending->number = digest;
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, REEL_PYTHON_PREFIX "%s", name);
	const struct reel_mmap_record map = { REEL_RECORD_MMAP2,
					      PERF_RECORD_MISC_USER,
					      target->pid,
					      target->tid,
					      start,
					      REEL_SCRIPT_LINES,
					      .prot = PROT_READ | PROT_EXEC,
					      .flags = MAP_PRIVATE,
					      .path = reel_buffer_string(&path) };
	const struct reel_origin origin = {
		.pid = target->pid, .tid = target->tid, .cpu = target->cpu, .time = target->time - 1
	};
	return !path.failed && reel_mmap_encode(&map, target->event, &origin, target->records) ? start : 0;
}

bool reel_script_frames_insert(const struct reel_script_runner *runner, const struct reel_script_stack *stack,
			       const struct reel_script_target *target, struct reel_walk *walk)
{
	REEL_LOCAL(reel_walk) merged = { .is_whole = walk->is_whole };
	if (!stack->frames.count || !walk->frames.count || !fits(runner, stack, walk) ||
	    !reel_vec_reserve(&merged.frames, walk->frames.count + stack->frames.count))
		return false;
	const struct reel_script_frame *call = stack->frames.items, *entry = next_entry(stack, call);
	REEL_EACH(frame, &walk->frames) {
		merged.frames.items[merged.frames.count++] = *frame;
		if (!entry || entry->entry >= top_of(walk, frame))
			continue;
		for (; call < entry; call++) {
			uint64_t start = announce(runner, target, (const char *)stack->names.data + call->name);
			if (!start)
				return false;
			uint64_t line = call->line < REEL_SCRIPT_LINES ? call->line : 0;
			merged.frames.items[merged.frames.count++] =
				(struct reel_walked_frame){ start + line, frame->sp };
		}
		entry = next_entry(stack, ++call);
	}
	reel_walk_release(walk);
	*walk = merged;
	merged.frames.items = NULL;
	return true;
}
