#include "symbols/unwind.h"

#include <sys/utsname.h>

#include "format/features.h"
#include "symbols/cpu_state.h"
#include "symbols/places.h"

// A stack copy has at most 64 KiB, and a frame takes at least 8 bytes of it.
#define MAX_FRAMES 8192
#define NOT_IN_DWARF 0xff
#define X86_64_RETURN 16
#define ARM64_LINK 30
// Pointer authentication signs a return address in the bits above these.
#define ARM64_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct reel_architecture {
	uint16_t machine;
	uint8_t pc_bit, stack_bit; // In perf's register mask.
	uint8_t stack_register, frame_register;
	uint64_t address_mask;
	const uint8_t *numbers; // From perf's bits to DWARF's numbers; NULL where they are the same.
	size_t number_count;
};

static const uint8_t x86_64_numbers[] = {
	0, 3, 2, 1, 4, 5, 6, 7, X86_64_RETURN, [9 ... 15] = NOT_IN_DWARF, 8, 9, 10, 11, 12, 13, 14, 15,
};
static const struct reel_architecture x86_64 = {
	EM_X86_64, 8, 7, 7, 6, UINT64_MAX, x86_64_numbers, REEL_COUNT(x86_64_numbers)
};
static const struct reel_architecture arm64 = {
	EM_AARCH64, 32, 31, 31, 29, ARM64_ADDRESS_MASK, NULL, REEL_CFI_REGISTERS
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

static const struct reel_rule *rule_at(struct walk *walk, const struct reel_place *place, uint64_t ip)
{
	uint64_t address = ip + place->stretch.bias;
	struct reel_cached_fact *cached = reel_fact_slot(walk->resolver->rules, place->object, address);
	if (REEL_LIKELY(cached->object == place->object && cached->address == address))
		return cached->fact;
	const struct reel_rule *rule = NULL;
	if (can_unwind_in(walk, place->object) && !reel_cfi_find(place->object->binary, address, &rule))
		reel_symbols_fail(walk->resolver->symbols);
	*cached = (struct reel_cached_fact){ place->object, address, rule };
	return rule;
}

static bool is_in_stub(const struct reel_place *place, uint64_t ip)
{
	const struct reel_symtab *table = place->object->table;
	uint32_t owner = table->owners.items[reel_symtab_find(&table->index, ip + place->stretch.bias)];
	return owner != REEL_NO_SYMBOL && table->symbols.items[owner].is_plt;
}

/** For code without rules. Some linkers give none to their stubs, which have no frame. */
static bool step_without_rule(struct walk *walk, const struct reel_place *place, uint64_t ip)
{
	struct reel_cpu_state *cpu = &walk->cpu;
	if (is_in_stub(place, ip)) {
		if (walk->architecture == &arm64) {
			cpu->pc = cpu->registers[ARM64_LINK];
			return true;
		}
		cpu->registers[cpu->stack_register] += sizeof(uint64_t);
		return reel_cpu_read(cpu, cpu->registers[cpu->stack_register] - sizeof(uint64_t), &cpu->pc);
	}
	// Generated code keeps frame pointers. Code whose rules we lack may not, and a guess would skip its callers.
	const struct reel_object *object = place->object;
	return (object->kind == REEL_OBJECT_JIT || (object->binary && object->binary->code)) &&
	       reel_cpu_follow_frame_pointer(cpu);
}

/** The chain has room for MAX_FRAMES more. */
static void walk_stack(struct walk *walk)
{
	struct reel_resolver *resolver = walk->resolver;
	struct reel_cpu_state *cpu = &walk->cpu;
	bool is_exact = true;
	for (size_t depth = 0; depth < MAX_FRAMES; depth++) {
		uint64_t ip = cpu->pc - !is_exact, stack = cpu->registers[cpu->stack_register];
		const struct reel_place *place = reel_space_find(resolver, walk->space, walk->record, ip);
		if (ip >= REEL_CONTEXT_FIRST ||
		    (depth && (!place->mapping || place->mapping->misc & REEL_MISC_MMAP_DATA)))
			return;
		resolver->chain.items[resolver->chain.count++] = ip;
		const struct reel_rule *rule = rule_at(walk, place, ip);
		if (!(rule ? reel_cpu_step(cpu, rule) : step_without_rule(walk, place, ip)))
			return;
		cpu->pc &= walk->architecture->address_mask;
		// Only a function that has called nothing can do without stack of its own.
		if (cpu->registers[cpu->stack_register] < stack + !is_exact)
			return;
		is_exact = rule && rule->is_signal;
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
	const struct reel_rule *rule =
		rule_at(walk, reel_space_find(walk->resolver, walk->space, walk->record, ip), ip);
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
	else
		walk_stack(walk);
	return true;
}

void reel_resolver_unwind(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, struct reel_sample *sample)
{
	enum { MARKERS = 4 };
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
