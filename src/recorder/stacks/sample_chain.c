#include "recorder/stacks/sample_chain.h"

#include "recorder/stacks/stack_holes.h"

#define WORD sizeof(uint64_t)
/** What a thread's outermost function may still read above its stack pointer. */
#define LAST_FRAME_BYTES 64

static struct reel_words words_from(struct reel_words words, size_t first)
{
	first = REEL_MIN(first, words.count);
	return (struct reel_words){ words.data + first * WORD, words.count - first, false };
}

static struct reel_words words_of(const struct reel_buffer *buffer)
{
	return (struct reel_words){ buffer->data, buffer->size / WORD, false };
}

/** Leaves the registers that the stored event has, which are some of those that were taken. */
static void select_registers(struct reel_sample_converter *converter, uint64_t taken, uint64_t stored,
			     struct reel_regs *registers)
{
	converter->registers.size = 0;
	for (size_t i = 0; stored && i < registers->values.count; i++, taken &= taken - 1)
		if (stored & taken & -taken)
			reel_buffer_u64(&converter->registers, reel_words_at(registers->values, i));
	registers->values = words_of(&converter->registers);
}

static void walk_stack(struct reel_sample_converter *converter, const struct reel_record *record,
		       const struct reel_maps *maps, const struct reel_sample *sample, struct reel_words fp_chain)
{
	struct reel_walk *walk = &converter->walk;
	const struct reel_user_state thread = { .register_mask = record->event->attr.sample_regs_user,
						.registers = sample->user_regs,
						.stack = sample->user_stack,
						.fp_chain = fp_chain };
	walk->frames.count = 0;
	walk->is_whole = false;
	if (converter->unwinder)
		reel_unwinder_walk(converter->unwinder, sample->origin.pid, maps, &thread, walk);
	else if (fp_chain.count)
		(void)reel_vec_push(&walk->frames, (struct reel_walked_frame){ .ip = reel_words_at(fp_chain, 0) });
}

/**
 * For `--call-graph dwarf`, cuts the copy to the stored size, or to what its frames take if that is more. False if
 * even the whole copy would give a reader less than the walk found.
 */
static bool fit_copy(const struct reel_walk *walk, size_t usual, struct reel_bytes *stack)
{
	size_t size = usual;
	if (walk->frames.count > 1) {
		uint64_t first = walk->frames.items[0].sp, last = reel_vec_last(&walk->frames)->sp;
		if (walk->is_whole && !last)
			return false;
		size = walk->is_whole ? REEL_MAX(usual, reel_align8(last - first + LAST_FRAME_BYTES)) : usual;
	}
	stack->size = REEL_MIN(stack->size, size);
	return true;
}

static void add_python_frames(struct reel_sample_converter *converter, const struct reel_sample *sample,
			      const struct reel_maps *maps)
{
	const struct reel_origin *origin = &sample->origin;
	const struct reel_script_target target = { origin->pid,
						   origin->tid,
						   origin->cpu,
						   origin->time,
						   maps,
						   converter->meta->events.items[0],
						   &converter->out,
						   &converter->announced };
	if (converter->python)
		reel_python_stacks_add_read(converter->python, &target, &converter->walk);
}

/** Gives whether the sample now has a stack that was read from its process. */
static bool read_past_hole(struct reel_sample_converter *converter, struct reel_taken_sample *taken,
			   const struct reel_sample *sample)
{
	const struct reel_walk *walk = &converter->walk;
	if (walk->is_whole || !walk->frames.count || !converter->reads_left ||
	    !reel_stack_may_have_hole(&taken->record, sample, walk->frames.items[0].sp))
		return false;
	converter->reads_left--;
	if (!reel_stack_read_again(&taken->record, sample, walk->frames.items[0].sp, &taken->stack))
		reel_buffer_release(&taken->stack);
	return taken->stack.size;
}

/**
 * A kernel thread has no user stack, and nor has a task whose memory is gone, in the middle of an exit or an exec. An
 * event that copies no stack also fires in tasks that are not recorded.
 */
static bool has_user_stack(const struct reel_record *record, const struct reel_sample *sample,
			   const struct reel_maps *maps, struct reel_words fp_chain)
{
	if (!sample->user_regs.abi || !record->event->attr.sample_stack_user)
		return sample->user_regs.abi && maps;
	bool is_in_kernel = (sample->misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	return sample->user_stack.size || !is_in_kernel ||
	       (fp_chain.count && reel_maps_find(maps, reel_words_at(fp_chain, 0)));
}

void reel_sample_convert(struct reel_sample_converter *converter, struct reel_taken_sample *taken)
{
	const struct reel_record *record = &taken->record;
	const struct reel_maps *maps = taken->maps;
	const struct reel_event *stored = converter->meta->events.items[record->event->index];
	struct reel_sample sample;
	if (!reel_sample_decode(record, &sample))
		return;
	struct reel_buffer *chain = &converter->chain;
	size_t kernel_part = reel_chain_user_part(sample.callchain);
	chain->size = 0;
	reel_buffer_add(chain, sample.callchain.data, kernel_part * WORD);
	const size_t other_bytes = record->size - sample.user_stack.size;
	const struct reel_words fp_chain = words_from(sample.callchain, kernel_part + 1);
	if (has_user_stack(record, &sample, maps, fp_chain)) {
		struct reel_walk *walk = &converter->walk;
		if (converter->unwinder && taken->stack.size) // Without one, the worker may still be writing it.
			sample.user_stack = reel_buffer_bytes(&taken->stack);
		walk_stack(converter, record, maps, &sample, fp_chain);
		if (read_past_hole(converter, taken, &sample))
			return;
		if (!stored->attr.sample_stack_user ||
		    !fit_copy(walk, stored->attr.sample_stack_user, &sample.user_stack)) {
			add_python_frames(converter, &sample, maps);
			// All that came with the stack's bytes, and more, has to fit into one record.
			size_t rest = other_bytes + 2 * WORD;
			size_t room = reel_sub_saturating(REEL_MAX_RECORD_SIZE, rest) / WORD;
			walk->is_whole &= walk->frames.count <= room;
			walk->frames.count = REEL_MIN(walk->frames.count, room);
			reel_walk_append(walk, chain);
			converter->truncated += !walk->is_whole;
			sample.user_stack.size = 0;
		}
	}
	sample.callchain = words_of(chain);
	select_registers(converter, record->event->attr.sample_regs_user, stored->attr.sample_regs_user,
			 &sample.user_regs);
	converter->out.failed |= chain->failed || converter->registers.failed;
	reel_sample_encode(stored, &sample, &converter->out);
}

void reel_sample_converter_release(struct reel_sample_converter *converter)
{
	reel_buffer_release(&converter->out);
	reel_table_release(&converter->announced);
	reel_walk_release(&converter->walk);
	reel_buffer_release(&converter->chain);
	reel_buffer_release(&converter->registers);
}
