#include "symbols/unwind.h"

#include <sys/utsname.h>

#include "format/features.h"
#include "symbols/cpu_state.h"
#include "symbols/resolver_cache.h"

// A stack copy has at most 64 KiB, and a frame takes at least 8 bytes of it.
#define MAX_FRAMES 8192
#define WORD 8
#define NOT_IN_DWARF 0xff
#define X86_64_RETURN 16
#define ARM64_LINK 30
// Pointer authentication signs a return address in the bits above these.
#define ARM64_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct reel_architecture {
	uint16_t machine;
	uint8_t pc_bit, stack_bit; // In perf's register mask.
	uint8_t stack_register, frame_register, return_register;
	uint64_t address_mask;
	const uint8_t *numbers; // From perf's bits to DWARF's numbers; NULL where they are the same.
	size_t number_count;
};

static const uint8_t x86_64_numbers[] = {
	0, 3, 2, 1, 4, 5, 6, 7, X86_64_RETURN, [9 ... 15] = NOT_IN_DWARF, 8, 9, 10, 11, 12, 13, 14, 15,
};
static const struct reel_architecture x86_64 = {
	.machine = EM_X86_64,
	.pc_bit = 8,
	.stack_bit = 7,
	.stack_register = 7,
	.frame_register = 6,
	.return_register = X86_64_RETURN,
	.address_mask = UINT64_MAX,
	.numbers = x86_64_numbers,
	.number_count = REEL_COUNT(x86_64_numbers),
};
static const struct reel_architecture arm64 = {
	.machine = EM_AARCH64,
	.pc_bit = 32,
	.stack_bit = 31,
	.stack_register = 31,
	.frame_register = 29,
	.return_register = ARM64_LINK,
	.address_mask = ARM64_ADDRESS_MASK,
	.number_count = REEL_CFI_REGISTERS,
};

static const struct reel_architecture *architecture_of(const struct reel_meta *meta)
{
	const char *name = reel_meta_string(meta, REEL_FEATURE_ARCH);
	struct utsname machine;
	if (!name && !uname(&machine))
		name = machine.machine;
	if (name && !strcmp(name, "x86_64"))
		return &x86_64;
	return name && (!strcmp(name, "aarch64") || !strcmp(name, "arm64")) ? &arm64 : NULL;
}

static bool has_register(const struct reel_attr *attr, unsigned bit)
{
	return attr->sample_regs_user >> bit & 1;
}

bool reel_unwind_applies(const struct reel_event *event)
{
	const uint64_t needed = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	const struct reel_architecture *architecture = architecture_of(event->meta);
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

static void load_registers(struct walk *walk, const struct reel_sample *sample)
{
	const struct reel_architecture *architecture = walk->architecture;
	struct reel_cpu_state *cpu = &walk->cpu;
	uint64_t mask = walk->record->event->attr.sample_regs_user;
	for (size_t i = 0; mask && i < sample->user_regs.values.count; i++, mask &= mask - 1) {
		unsigned bit = __builtin_ctzll(mask);
		uint64_t value = reel_words_at(sample->user_regs.values, i);
		if (bit == architecture->pc_bit)
			cpu->pc = value;
		if (bit >= architecture->number_count)
			continue;
		unsigned number = architecture->numbers ? architecture->numbers[bit] : bit;
		if (number != NOT_IN_DWARF)
			cpu->registers[number] = value;
	}
	cpu->stack_register = architecture->stack_register;
	cpu->frame_register = architecture->frame_register;
	cpu->stack = sample->user_stack;
	cpu->stack_start = cpu->registers[cpu->stack_register];
	cpu->swap = walk->record->event->layout.swap;
}

static bool can_unwind_in(const struct walk *walk, const struct reel_object *object)
{
	const struct reel_binary *binary = object->binary;
	return binary && (binary->code ? binary->code : binary->debug)->header.e_machine == walk->architecture->machine;
}

static bool is_in_stub(const struct reel_mapped_range *place, uint64_t ip)
{
	const struct reel_symtab *table = place->object->table;
	uint32_t owner = table->owners.items[reel_symtab_find(&table->index, ip + place->stretch.bias)];
	return owner != REEL_NO_SYMBOL && table->symbols.items[owner].is_plt;
}

static enum reel_step_kind kind_without_rule(const struct reel_mapped_range *place, uint64_t ip)
{
	if (!place->mapping || place->mapping->misc & REEL_MISC_MMAP_DATA)
		return REEL_STEP_NO_CODE;
	if (is_in_stub(place, ip)) // Some linkers give their stubs no rules.
		return REEL_STEP_STUB;
	// Generated code keeps frame pointers. Code whose rules we lack may not, and a guess would skip its callers.
	const struct reel_object *object = place->object;
	return object->kind == REEL_OBJECT_JIT || (object->binary && object->binary->code) ? REEL_STEP_FRAME_POINTER :
											     REEL_STEP_LAST;
}

static enum reel_step_kind simplify(const struct reel_architecture *architecture, struct reel_cached_step *step)
{
	const struct reel_cfi_rule *rule = step->rule;
	if (rule->is_outermost)
		return REEL_STEP_LAST;
	step->is_from_pointer = rule->base == architecture->frame_register;
	step->frame_words = rule->offset / WORD;
	if (rule->is_signal || rule->expression.ops || rule->return_register != architecture->return_register ||
	    (!step->is_from_pointer && rule->base != architecture->stack_register) ||
	    step->frame_words * WORD != rule->offset)
		return REEL_STEP_INTRICATE;
	for (const struct reel_saved_register *saved = rule->saved; saved < rule->saved + rule->count; saved++) {
		int16_t *offset = saved->number == rule->return_register	? &step->return_offset :
				  saved->number == architecture->frame_register ? &step->pointer_offset :
										  NULL;
		if (offset)
			*offset = (int16_t)saved->offset;
		if (offset && (saved->is_value || saved->expression.ops || !*offset || *offset != saved->offset))
			return REEL_STEP_INTRICATE;
		if (saved->number == architecture->stack_register &&
		    (!saved->is_value || saved->offset || saved->expression.ops))
			return REEL_STEP_INTRICATE;
	}
	return REEL_STEP_SIMPLE;
}

static void work_out_step(struct walk *walk, uint64_t ip, struct reel_cached_step *step)
{
	const struct reel_mapped_range *place = reel_space_find(walk->resolver, walk->space, walk->record, ip);
	*step = (struct reel_cached_step){ ip, walk->space->maps, .version = walk->space->version };
	if (can_unwind_in(walk, place->object) &&
	    !reel_cfi_find(place->object->binary, ip + place->stretch.bias, &step->rule))
		reel_symbols_fail(walk->resolver->symbols);
	step->kind = step->rule ? simplify(walk->architecture, step) : kind_without_rule(place, ip);
	if (!step->rule && step->kind == REEL_STEP_LAST && place->object->kind == REEL_OBJECT_FILE &&
	    walk->record->event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		__atomic_store_n(&place->object->cut_stacks, true, __ATOMIC_RELAXED);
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
	return !offset || reel_cpu_read(cpu, frame + offset, value) || frame + offset < cpu->stack_start;
}

/**
 * Nearly all stacks can be followed with three registers, which stay in ours. False if this one cannot, in which case
 * nothing has changed. The chain has room for MAX_FRAMES more.
 */
static bool walk_quickly(struct walk *walk)
{
	const struct reel_cpu_state cpu = walk->cpu;
	const uint64_t address_mask = walk->architecture->address_mask;
	uint64_t stack = cpu.registers[cpu.stack_register], pointer = cpu.registers[cpu.frame_register];
	uint64_t link = cpu.registers[walk->architecture->return_register], ip = cpu.pc;
	uint64_t *chain = walk->resolver->chain.items + walk->resolver->chain.count;
	size_t depth = 0;
	while (depth < MAX_FRAMES && ip < REEL_CONTEXT_FIRST) {
		const struct reel_cached_step *step = step_at(walk, ip);
		if (step->kind == REEL_STEP_NO_CODE && depth)
			break;
		chain[depth++] = ip;
		if (step->kind >= REEL_STEP_LAST)
			break;
		if (step->kind != REEL_STEP_SIMPLE)
			return false;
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

static bool leave_stub(struct walk *walk)
{
	struct reel_cpu_state *cpu = &walk->cpu;
	if (walk->architecture == &arm64) {
		cpu->pc = cpu->registers[ARM64_LINK];
		return true;
	}
	cpu->registers[cpu->stack_register] += WORD;
	return reel_cpu_read(cpu, cpu->registers[cpu->stack_register] - WORD, &cpu->pc);
}

static bool take_step(struct walk *walk, const struct reel_cached_step *step)
{
	if (step->rule)
		return reel_cpu_step(&walk->cpu, step->rule);
	if (step->kind == REEL_STEP_STUB)
		return leave_stub(walk);
	return step->kind == REEL_STEP_FRAME_POINTER && reel_cpu_follow_frame_pointer(&walk->cpu);
}

/** With all registers. The chain has room for MAX_FRAMES more. */
static void walk_fully(struct walk *walk)
{
	struct reel_resolver *resolver = walk->resolver;
	struct reel_cpu_state *cpu = &walk->cpu;
	bool is_exact = true;
	for (size_t depth = 0; depth < MAX_FRAMES; depth++) {
		uint64_t ip = cpu->pc - !is_exact, stack = cpu->registers[cpu->stack_register];
		const struct reel_cached_step *step = step_at(walk, ip);
		if (ip >= REEL_CONTEXT_FIRST || (depth && step->kind == REEL_STEP_NO_CODE))
			return;
		resolver->chain.items[resolver->chain.count++] = ip;
		// Only a function that has called nothing can do without stack of its own.
		if (!take_step(walk, step) || cpu->registers[cpu->stack_register] < stack + !is_exact)
			return;
		cpu->pc &= walk->architecture->address_mask;
		is_exact = step->rule && step->rule->is_signal;
	}
}

/** Where the user part starts, with its marker; or the chain's length. */
static size_t find_user_part(struct reel_words chain)
{
	size_t at = 0;
	while (at < chain.count && reel_words_at(chain, at) != (uint64_t)PERF_CONTEXT_USER &&
	       reel_words_at(chain, at) != REEL_CONTEXT_USER_DEFERRED)
		at++;
	return at;
}

static void copy_chain(struct reel_resolver *resolver, struct reel_words chain, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		resolver->chain.items[resolver->chain.count++] = reel_words_at(chain, i);
}

/** On arm64 a leaf function need not make a frame record, so the kernel's chain can lack its caller. */
static bool add_leaf_caller(struct walk *walk, struct reel_words chain, size_t user_part)
{
	if (walk->architecture != &arm64 || !has_register(&walk->record->event->attr, ARM64_LINK))
		return false;
	uint64_t ip = reel_words_at(chain, user_part + 1),
		 caller = walk->cpu.registers[ARM64_LINK] & ARM64_ADDRESS_MASK;
	const struct reel_cfi_rule *rule = step_at(walk, ip)->rule;
	if (!rule || rule->is_outermost ||
	    (user_part + 2 < chain.count && reel_words_at(chain, user_part + 2) == caller))
		return false;
	for (size_t i = 0; i < rule->count; i++) {
		if (rule->saved[i].number == ARM64_LINK)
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
	// A 32-bit process has other registers and words, so it gets its innermost frame alone.
	if (sample->user_regs.abi == PERF_SAMPLE_REGS_ABI_32)
		resolver->chain.items[resolver->chain.count++] = walk->cpu.pc;
	else if (!walk_quickly(walk))
		walk_fully(walk);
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
		resolver->architecture = architecture_of(record->event->meta);
	}
	if (!resolver->architecture || !sample->user_regs.abi)
		return;
	if (!reel_vec_reserve(&resolver->chain, sample->callchain.count + MARKERS + MAX_FRAMES)) {
		reel_symbols_fail(resolver->symbols);
		return;
	}
	resolver->chain.count = 0;
	struct walk walk = { resolver, record, resolver->architecture,
			     .space = reel_thread_space(resolver, tasks, record) };
	load_registers(&walk, sample);
	size_t user_part = find_user_part(sample->callchain);
	bool has_stack_copies = record->event->attr.sample_type & PERF_SAMPLE_STACK_USER;
	bool is_changed = user_part + 1 < sample->callchain.count ?
				  add_leaf_caller(&walk, sample->callchain, user_part) :
				  has_stack_copies && add_user_part(&walk, sample, user_part);
	if (is_changed)
		sample->callchain =
			(struct reel_words){ (const uint8_t *)resolver->chain.items, resolver->chain.count, false };
}
