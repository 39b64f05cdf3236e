#include "symbols/unwind.h"

#include "symbols/cpu_state.h"
#include "symbols/resolver_cache.h"

#define WORD 8

static bool has_register(const struct reel_attr *attr, unsigned bit)
{
	return attr->sample_regs_user >> bit & 1;
}

bool reel_unwind_applies(const struct reel_event *event)
{
	const uint64_t needed = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	const struct reel_architecture *architecture = reel_architecture_of(event->meta);
	return (event->attr.sample_type & needed) == needed && architecture &&
	       has_register(&event->attr, architecture->pc_bit) && has_register(&event->attr, architecture->stack_bit);
}

void reel_unwind_edit_attr(const struct reel_event *event, struct reel_attr *attr)
{
	if (!reel_unwind_applies(event))
		return;
	attr->sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	attr->sample_regs_user = 0;
	attr->sample_stack_user = 0;
	reel_attr_set(attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER, false);
}

struct walk {
	struct reel_resolver *resolver;
	const struct reel_record *record;
	const struct reel_architecture *architecture;
	struct reel_space *space;
	struct reel_cpu_state cpu;
};

static const struct reel_elf *debug_file_of(void *binary)
{
	return reel_binary_dwarf(binary);
}

static struct reel_unwind_step step_in_binary(const struct walk *walk, struct reel_binary *binary, uint64_t address)
{
	struct reel_unwind_step step = { .kind = REEL_STEP_UNKNOWN };
	if ((binary->code ? binary->code : binary->debug)->header.e_machine != walk->architecture->machine)
		return step;
	pthread_mutex_lock(&binary->lock);
	binary->cfi = binary->cfi ?: reel_cfi_new(walk->architecture, binary->code, debug_file_of, binary);
	if (!binary->cfi || !reel_cfi_find(binary->cfi, address, &step))
		reel_symbols_fail(walk->resolver->symbols);
	pthread_mutex_unlock(&binary->lock);
	return step;
}

static struct reel_unwind_step find_step(struct walk *walk, uint64_t ip)
{
	const struct reel_mapped_range *place = reel_space_find(walk->resolver, walk->space, walk->record, ip);
	struct reel_object *object = place->object;
	if (!place->mapping || place->mapping->misc & REEL_MISC_MMAP_DATA)
		return (struct reel_unwind_step){ .kind = REEL_STEP_NO_CODE };
	struct reel_unwind_step step = { .kind = object->kind == REEL_OBJECT_JIT ? REEL_STEP_GENERATED :
										   REEL_STEP_UNKNOWN };
	if (object->binary)
		step = step_in_binary(walk, object->binary, ip + place->stretch.bias);
	if (step.kind == REEL_STEP_UNKNOWN && object->kind == REEL_OBJECT_FILE &&
	    walk->record->event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		__atomic_store_n(&object->cut_stacks, true, __ATOMIC_RELAXED);
	return step;
}

/** Fills in the short form of a rule. False if it has none. */
static bool simplify(const struct reel_architecture *architecture, const struct reel_cfi_rule *rule,
		     struct reel_cached_step *step)
{
	step->is_from_pointer = rule->base == architecture->frame_register;
	step->frame_words = rule->offset / WORD;
	if (rule->is_signal || rule->expression.ops || rule->return_register != architecture->return_register ||
	    (!step->is_from_pointer && rule->base != architecture->stack_register) ||
	    step->frame_words * WORD != rule->offset)
		return false;
	for (const struct reel_saved_register *saved = rule->saved; saved < rule->saved + rule->count; saved++) {
		int16_t *offset = saved->number == rule->return_register	? &step->return_offset :
				  saved->number == architecture->frame_register ? &step->pointer_offset :
										  NULL;
		if (offset)
			*offset = (int16_t)saved->offset;
		if (offset && (saved->is_value || saved->expression.ops || !*offset || *offset != saved->offset))
			return false;
		if (saved->number == architecture->stack_register &&
		    (!saved->is_value || saved->offset || saved->expression.ops))
			return false;
	}
	return true;
}

static void work_out_step(struct walk *walk, uint64_t ip, struct reel_cached_step *cached)
{
	struct reel_unwind_step step = find_step(walk, ip);
	*cached = (struct reel_cached_step){ ip,	walk->space->maps, walk->space->version,
					     step.rule, .kind = step.kind, .is_handwritten = step.is_handwritten };
	cached->is_simple = step.rule && simplify(walk->architecture, step.rule, cached);
}

/** Valid until the next call. */
REEL_INLINE const struct reel_cached_step *step_at(struct walk *walk, uint64_t ip)
{
	// The next frame waits for this, so it is no proper hash. The low bits of return addresses vary well enough.
	const struct reel_maps *maps = walk->space->maps;
	struct reel_cached_step *step = &walk->resolver->steps[(ip ^ (uintptr_t)maps >> 4) % REEL_CACHED_STEPS];
	if (REEL_UNLIKELY(step->ip != ip || step->maps != maps || step->version != walk->space->version))
		work_out_step(walk, ip, step);
	return step;
}

/** As reel_cpu_step does it: a slot that has been popped leaves the register as it is. */
REEL_INLINE bool restore(const struct reel_cpu_state *cpu, uint64_t frame, int offset, uint64_t *value)
{
	return !offset || reel_cpu_read(cpu, frame + offset, value) || reel_cpu_was_popped(cpu, frame + offset);
}

/**
 * Nearly all stacks can be followed with three registers, which stay in ours. False if this one cannot, in which case
 * nothing has changed. The chain has room for REEL_MAX_FRAMES more.
 */
static bool walk_quickly(struct walk *walk)
{
	const struct reel_cpu_state cpu = walk->cpu;
	const uint64_t address_mask = walk->architecture->address_mask;
	uint64_t stack = cpu.registers[cpu.stack_register], pointer = cpu.registers[cpu.frame_register];
	uint64_t link = cpu.registers[walk->architecture->return_register], ip = cpu.pc;
	uint64_t *chain = walk->resolver->chain.items + walk->resolver->chain.count;
	size_t depth = 0;
	while (depth < REEL_MAX_FRAMES && ip < REEL_CONTEXT_FIRST) {
		const struct reel_cached_step *step = step_at(walk, ip);
		if (step->kind == REEL_STEP_NO_CODE && depth)
			break;
		chain[depth++] = ip;
		if (!step->is_simple) {
			if (step->kind < REEL_STEP_OUTERMOST)
				return false;
			break;
		}
		uint64_t frame = (step->is_from_pointer ? pointer : stack) + (uint64_t)step->frame_words * WORD;
		if (!restore(&cpu, frame, step->return_offset, &link) || frame < stack + (depth > 1))
			break;
		if (!restore(&cpu, frame, step->pointer_offset, &pointer))
			pointer = 0;
		stack = frame;
		ip = (link & address_mask) - 1;
	}
	walk->resolver->chain.count += depth;
	return true;
}

static struct reel_unwind_step cached_step_at(void *walk, uint64_t ip, bool is_exact)
{
	(void)is_exact;
	const struct reel_cached_step *step = step_at(walk, ip);
	return (struct reel_unwind_step){ step->rule, step->kind, .is_handwritten = step->is_handwritten };
}

/** With all registers. The chain has room for REEL_MAX_FRAMES more. */
static void walk_fully(struct walk *walk, const struct reel_sample *sample)
{
	struct reel_resolver *resolver = walk->resolver;
	const struct reel_user_state thread = { .register_mask = walk->record->event->attr.sample_regs_user,
						.registers = sample->user_regs,
						.stack = sample->user_stack };
	REEL_LOCAL(reel_walk) found = { 0 };
	reel_walk_stack(walk->architecture, &(struct reel_code_source){ cached_step_at, NULL, walk }, &thread, &found);
	REEL_EACH(frame, &found.frames)
		resolver->chain.items[resolver->chain.count++] = frame->ip - (frame != found.frames.items);
}

static void copy_chain(struct reel_resolver *resolver, struct reel_words chain, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		resolver->chain.items[resolver->chain.count++] = reel_words_at(chain, i);
}

/** On arm64 a leaf function need not make a frame record, so the kernel's chain can lack its caller. */
static bool add_leaf_caller(struct walk *walk, struct reel_words chain, size_t user_part)
{
	const uint8_t link = walk->architecture->return_register;
	if (!walk->architecture->has_link_register || !has_register(&walk->record->event->attr, link))
		return false;
	uint64_t ip = reel_words_at(chain, user_part + 1),
		 caller = walk->cpu.registers[link] & walk->architecture->address_mask;
	const struct reel_cfi_rule *rule = step_at(walk, ip)->rule;
	if (!rule || (user_part + 2 < chain.count && reel_words_at(chain, user_part + 2) == caller))
		return false;
	for (size_t i = 0; i < rule->count; i++) {
		if (rule->saved[i].number == link)
			return false;
	}
	copy_chain(walk->resolver, chain, 0, user_part + 2);
	walk->resolver->chain.items[walk->resolver->chain.count++] = caller;
	copy_chain(walk->resolver, chain, user_part + 2, chain.count);
	return true;
}

static bool add_user_part(struct walk *walk, const struct reel_sample *sample, size_t user_part)
{
	struct reel_resolver *resolver = walk->resolver;
	if (!walk->cpu.pc || !has_register(&walk->record->event->attr, walk->architecture->stack_bit))
		return false;
	copy_chain(resolver, sample->callchain, 0, user_part);
	if (!user_part && (sample->misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL) {
		resolver->chain.items[resolver->chain.count++] = PERF_CONTEXT_KERNEL;
		resolver->chain.items[resolver->chain.count++] = sample->ip;
	}
	resolver->chain.items[resolver->chain.count++] = PERF_CONTEXT_USER;
	if (sample->user_regs.abi == PERF_SAMPLE_REGS_ABI_32 || !walk_quickly(walk))
		walk_fully(walk, sample);
	return true;
}

void reel_resolver_unwind(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, struct reel_sample *sample)
{
	enum { MARKERS = 4 };
	if (!resolver->unwound_meta)
		reel_cache_populate(resolver->steps, sizeof resolver->steps);
	if (resolver->unwound_meta != record->event->meta) {
		resolver->unwound_meta = record->event->meta;
		resolver->architecture = reel_architecture_of(record->event->meta);
	}
	if (!resolver->architecture || !sample->user_regs.abi)
		return;
	if (!reel_vec_reserve(&resolver->chain, sample->callchain.count + MARKERS + REEL_MAX_FRAMES)) {
		reel_symbols_fail(resolver->symbols);
		return;
	}
	resolver->chain.count = 0;
	struct walk walk = { resolver, record, resolver->architecture,
			     .space = reel_thread_space(resolver, tasks, record) };
	reel_cpu_load(&walk.cpu, walk.architecture, record->event->attr.sample_regs_user, sample->user_regs.values,
		      sample->user_stack);
	size_t user_part = reel_chain_user_part(sample->callchain);
	bool has_stack_copies = record->event->attr.sample_type & PERF_SAMPLE_STACK_USER;
	bool is_changed = user_part + 1 < sample->callchain.count ?
				  add_leaf_caller(&walk, sample->callchain, user_part) :
				  has_stack_copies && add_user_part(&walk, sample, user_part);
	if (is_changed)
		sample->callchain =
			(struct reel_words){ (const uint8_t *)resolver->chain.items, resolver->chain.count, false };
}
