#include "symbols/stack_walk.h"

#include "format/callchain.h"
#include "symbols/cpu_state.h"

#define WORD UINT64_C(8)
/** A function without unwind tables is taken to have made its frame this many bytes after its start. */
#define MAX_PROLOGUE 64
#define MAX_PUSHED 2

struct walker {
	const struct reel_architecture *architecture; // All borrowed.
	const struct reel_code_source *code;
	const struct reel_user_state *thread;
	struct reel_walk *walk;
	struct reel_cpu_state cpu;
	uint64_t first_fp;
	size_t whole_count; // The stack is whole with this many frames, though there may be more; or 0.
	bool is_exact;	    // The pc is where the thread was interrupted, and no return address.
	bool knows_fp;	    // It was given, or some frame has restored it.
	bool has_true_sp;   // On arm64, a frame record does not tell where its frame ends.
};

/** A return address can be the start of the next function, so the call before it is looked up. */
static struct reel_unwind_step step_at(const struct walker *walker, uint64_t pc, bool is_exact)
{
	return pc < REEL_CONTEXT_FIRST ? walker->code->step_at(walker->code->context, pc - !is_exact, is_exact) :
					 (struct reel_unwind_step){ .kind = REEL_STEP_NO_CODE };
}

static bool add_frame(struct walker *walker, uint64_t ip, uint64_t sp)
{
	struct reel_walk *walk = walker->walk;
	return walk->frames.count < REEL_MAX_FRAMES &&
	       reel_vec_push(&walk->frames, (struct reel_walked_frame){ ip, sp });
}

static bool read_code(const struct walker *walker, uint64_t address, void *bytes, size_t size)
{
	return walker->code->read && walker->code->read(walker->code->context, address, bytes, size);
}

/* Along the kernel's chain */

/** The index in the kernel's chain of the return address in the current frame record, or 0 if it missed that record. */
static size_t find_join(const struct walker *walker)
{
	const struct reel_cpu_state *cpu = &walker->cpu;
	struct reel_words chain = walker->thread->fp_chain;
	uint64_t record = walker->first_fp, first_return;
	size_t index = 1;
	// At a probe on a function's first instruction, newer kernels add the caller, which no frame record has.
	if (chain.count > 2 && reel_cpu_read(cpu, record + WORD, &first_return))
		index += first_return != reel_words_at(chain, 1) && first_return == reel_words_at(chain, 2);
	for (; index < chain.count; index++) {
		if (record == cpu->registers[cpu->frame_register])
			return index;
		if (!reel_cpu_read(cpu, record, &record))
			break;
	}
	return 0;
}

static bool keeps_frame_pointer(struct reel_unwind_step step)
{
	return step.rule ? step.rule->record_offset != 0 :
			   step.kind == REEL_STEP_FRAME_POINTER || step.kind == REEL_STEP_GENERATED ||
				   step.kind == REEL_STEP_OTHER_STACK;
}

/** Adds the callers of a frame that keeps a frame pointer, for as long as they keep one too. */
static void follow_chain(struct walker *walker, size_t index)
{
	struct reel_words chain = walker->thread->fp_chain;
	for (; index && index < chain.count; index++) {
		uint64_t ip = reel_words_at(chain, index) & walker->architecture->address_mask;
		struct reel_unwind_step step = step_at(walker, ip, false);
		if (step.kind == REEL_STEP_NO_CODE || !add_frame(walker, ip, 0))
			return;
		walker->walk->is_whole = step.kind == REEL_STEP_OUTERMOST;
		if (!keeps_frame_pointer(step))
			return;
	}
}

/* Code without unwind tables */

/** Leaves a function that has put `pushed` bytes on the stack, and has not changed the frame pointer. */
static bool leave_without_frame(struct walker *walker, uint64_t pushed)
{
	struct reel_cpu_state *cpu = &walker->cpu;
	if (walker->architecture->has_link_register) {
		cpu->pc = cpu->registers[walker->architecture->return_register];
		return walker->is_exact;
	}
	cpu->registers[cpu->stack_register] += pushed + WORD;
	return reel_cpu_read(cpu, cpu->registers[cpu->stack_register] - WORD, &cpu->pc);
}

/** On x86-64: whether the word on top of the stack is the return address of the interrupted function. */
static bool has_return_on_top(const struct walker *walker, struct reel_unwind_step step)
{
	enum { CALL = 0xe8 };
	const struct reel_cpu_state *cpu = &walker->cpu;
	uint64_t top;
	if (!reel_cpu_read(cpu, cpu->registers[cpu->stack_register], &top) ||
	    step_at(walker, top, false).kind == REEL_STEP_NO_CODE)
		return false;
	// Compiled code can have a stale return address there, in a slot that it has yet to fill.
	uint8_t call[5];
	return step.is_handwritten || (read_code(walker, top - sizeof call, call, sizeof call) && call[0] == CALL &&
				       cpu->pc - (top + (int32_t)reel_load32(call + 1, false)) < MAX_PROLOGUE);
}

/** On x86-64, an interrupted function may have no frame yet, or none any more. Gives how much it has pushed, or -1. */
static int pushed_without_frame(const struct walker *walker, struct reel_unwind_step step)
{
	enum { PUSH_RBP = 0x55, RET = 0xc3, RET_AND_POP = 0xc2 };
	if (!walker->is_exact || walker->architecture->machine != EM_X86_64)
		return -1;
	uint8_t next[3];
	if (read_code(walker, walker->cpu.pc, next, sizeof next)) {
		if (next[0] == PUSH_RBP || next[0] == RET || next[0] == RET_AND_POP)
			return 0;
		// The two encodings of `mov %rsp,%rbp`.
		if (!memcmp(next, "\x48\x89\xe5", sizeof next) || !memcmp(next, "\x48\x8b\xec", sizeof next))
			return WORD;
	}
	return has_return_on_top(walker, step) ? 0 : -1;
}

static bool leave_by_frame_pointer(struct walker *walker, struct reel_unwind_step step)
{
	struct reel_cpu_state *cpu = &walker->cpu;
	int pushed = pushed_without_frame(walker, step);
	if (pushed >= 0)
		return leave_without_frame(walker, pushed);
	walker->walk->lacks_frame_pointer = !walker->knows_fp;
	if (!walker->knows_fp)
		return false;
	walker->has_true_sp = !walker->architecture->has_link_register;
	return reel_cpu_follow_frame_pointer(cpu);
}

/* The walk */

static bool leave_by_rule(struct walker *walker, const struct reel_cfi_rule *rule)
{
	struct reel_cpu_state *cpu = &walker->cpu;
	walker->walk->lacks_frame_pointer =
		!walker->knows_fp && !rule->expression.ops && rule->base == cpu->frame_register;
	if (walker->walk->lacks_frame_pointer || (!walker->has_true_sp && !rule->record_offset))
		return false;
	if (!walker->has_true_sp && rule->base == cpu->stack_register)
		cpu->registers[cpu->stack_register] =
			cpu->registers[cpu->frame_register] - rule->record_offset - rule->offset;
	walker->has_true_sp = true;
	if (!reel_cpu_step(cpu, rule))
		return false;
	// In an epilogue the rule still names a slot that has been popped, and the copy does not have it.
	for (const struct reel_saved_register *saved = rule->saved; saved < rule->saved + rule->count; saved++)
		walker->knows_fp |= saved->number == cpu->frame_register &&
				    !reel_cpu_was_popped(cpu, cpu->registers[cpu->stack_register] + saved->offset);
	return true;
}

/** For a rule on the stack pointer: passes over pushed words, until the return address is one in code. */
static bool leave_past_pushes(struct walker *walker, const struct reel_cfi_rule *rule)
{
	const struct reel_cpu_state before = walker->cpu;
	struct reel_cpu_state after[MAX_PUSHED + 1];
	// Looking at an address ends the life of the rule.
	size_t count = 0;
	for (; count < REEL_COUNT(after); count++) {
		after[count] = before;
		after[count].registers[before.stack_register] += count * WORD;
		if (!reel_cpu_step(&after[count], rule))
			break;
	}
	for (size_t i = 0; i < count; i++) {
		if (step_at(walker, after[i].pc, false).kind != REEL_STEP_NO_CODE) {
			walker->cpu = after[i];
			return walker->knows_fp = true;
		}
	}
	return false;
}

/** On failure the frame pointer is as it was. */
static bool leave_frame(struct walker *walker, struct reel_unwind_step step)
{
	if (step.rule)
		return (step.may_have_pushed ? leave_past_pushes : leave_by_rule)(walker, step.rule);
	if (step.kind == REEL_STEP_STUB)
		return leave_without_frame(walker, 0);
	return keeps_frame_pointer(step) && leave_by_frame_pointer(walker, step);
}

static void walk_copy(struct walker *walker)
{
	struct reel_cpu_state *cpu = &walker->cpu;
	for (bool is_first = true;; is_first = false) {
		uint64_t sp = cpu->registers[cpu->stack_register];
		struct reel_unwind_step step = step_at(walker, cpu->pc, walker->is_exact);
		if (cpu->pc >= REEL_CONTEXT_FIRST || (step.kind == REEL_STEP_NO_CODE && !is_first) ||
		    !add_frame(walker, cpu->pc + (walker->is_exact && !is_first), sp))
			return;
		walker->walk->is_whole = step.kind == REEL_STEP_OUTERMOST;
		walker->whole_count = step.may_be_root ? walker->walk->frames.count : walker->whole_count;
		// The innermost frame may not have set its frame pointer yet, unless its rule relies on that.
		bool can_join = keeps_frame_pointer(step) &&
				(!walker->is_exact || !step.rule || step.rule->base == cpu->frame_register);
		bool is_signal = step.rule && step.rule->is_signal;
		if (!leave_frame(walker, step)) {
			follow_chain(walker, can_join ? find_join(walker) : 0);
			return;
		}
		// Only a function that has called nothing can do without stack of its own. A signal may have its own
		// stack.
		if (!is_signal && cpu->registers[cpu->stack_register] < sp + !walker->is_exact)
			return;
		cpu->pc &= walker->architecture->address_mask;
		walker->is_exact = is_signal;
	}
}

/** A 32-bit process has other registers and words. It gets the kernel's chain, as far as that stays within code. */
static void walk_32_bits(struct walker *walker)
{
	struct reel_words chain = walker->thread->fp_chain;
	add_frame(walker, walker->cpu.pc, 0);
	for (size_t i = 1; i < chain.count; i++) {
		uint64_t ip = reel_words_at(chain, i);
		if (step_at(walker, ip, false).kind == REEL_STEP_NO_CODE || !add_frame(walker, ip, 0))
			return;
	}
}

void reel_walk_stack(const struct reel_architecture *architecture, const struct reel_code_source *code,
		     const struct reel_user_state *thread, struct reel_walk *walk)
{
	walk->frames.count = 0;
	walk->is_whole = walk->lacks_frame_pointer = false;
	struct walker walker = { architecture, code, thread, walk, .is_exact = true, .has_true_sp = true };
	struct reel_cpu_state *cpu = &walker.cpu;
	cpu->pc = thread->pc;
	cpu->registers[architecture->stack_register] = thread->sp;
	cpu->registers[architecture->frame_register] = thread->fp;
	reel_cpu_load(cpu, architecture, thread->register_mask, thread->registers.values, thread->stack);
	walker.first_fp = cpu->registers[architecture->frame_register];
	walker.knows_fp = thread->register_mask || thread->fp;
	if (thread->register_mask && thread->registers.abi == PERF_SAMPLE_REGS_ABI_32)
		walk_32_bits(&walker);
	else
		walk_copy(&walker);
	if (!walk->is_whole && walker.whole_count) {
		walk->frames.count = walker.whole_count;
		walk->is_whole = true;
		walk->lacks_frame_pointer = false;
	}
}

void reel_walk_append(const struct reel_walk *walk, struct reel_buffer *chain)
{
	reel_buffer_u64(chain, PERF_CONTEXT_USER);
	REEL_EACH(frame, &walk->frames)
		reel_buffer_u64(chain, frame->ip);
	if (!walk->is_whole)
		reel_buffer_u64(chain, REEL_TRUNCATED_FRAME);
}

void reel_walk_release(struct reel_walk *walk)
{
	reel_vec_release(&walk->frames);
}

size_t reel_chain_user_part(struct reel_words chain)
{
	size_t at = 0;
	while (at < chain.count && reel_words_at(chain, at) != (uint64_t)PERF_CONTEXT_USER &&
	       reel_words_at(chain, at) != REEL_CONTEXT_USER_DEFERRED)
		at++;
	return at;
}
