#include "symbols/cpu_state.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define WORD sizeof(uint64_t)

/** The operations that compilers, linkers and libc put in call frame information. None of them jumps. */
struct machine {
	uint64_t values[MAX_DEPTH];
	size_t depth;
};

static bool push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MAX_DEPTH)
		return false;
	machine->values[machine->depth++] = value;
	return true;
}

static bool push_register(struct machine *machine, const struct reel_cpu_state *cpu, uint64_t number, uint64_t offset)
{
	return number < REEL_CFI_REGISTERS && push(machine, cpu->registers[number] + offset);
}

static bool combine(unsigned atom, uint64_t *a, uint64_t b)
{
	enum { BITS = 64 };
	switch (atom) {
	case DW_OP_plus:
		*a += b;
		return true;
	case DW_OP_minus:
		*a -= b;
		return true;
	case DW_OP_mul:
		*a *= b;
		return true;
	case DW_OP_and:
		*a &= b;
		return true;
	case DW_OP_or:
		*a |= b;
		return true;
	case DW_OP_shl:
		*a = b < BITS ? *a << b : 0;
		return true;
	case DW_OP_shr:
		*a = b < BITS ? *a >> b : 0;
		return true;
	case DW_OP_ge:
		*a = (int64_t)*a >= (int64_t)b;
		return true;
	case DW_OP_lt:
		*a = (int64_t)*a < (int64_t)b;
		return true;
	case DW_OP_drop:
		return true;
	default:
		return false;
	}
}

static bool operate(struct machine *machine, const Dwarf_Op *op, const struct reel_cpu_state *cpu, uint64_t frame)
{
	unsigned atom = op->atom;
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		return push(machine, atom - DW_OP_lit0);
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		return push(machine, op->number);
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return push_register(machine, cpu, atom - DW_OP_breg0, op->number);
	if (atom == DW_OP_bregx || atom == DW_OP_regx)
		return push_register(machine, cpu, op->number, atom == DW_OP_bregx ? op->number2 : 0);
	if (atom == DW_OP_call_frame_cfa)
		return push(machine, frame);
	if (!machine->depth)
		return false;
	uint64_t *top = &machine->values[machine->depth - 1];
	if (atom == DW_OP_deref)
		return reel_cpu_read(cpu, *top, top);
	if (atom == DW_OP_plus_uconst)
		return combine(DW_OP_plus, top, op->number);
	if (atom == DW_OP_dup)
		return push(machine, *top);
	machine->depth--;
	return machine->depth ? combine(atom, top - 1, *top) : atom == DW_OP_drop;
}

static bool evaluate(struct reel_expression expression, const struct reel_cpu_state *cpu, uint64_t frame,
		     uint64_t *result)
{
	struct machine machine;
	machine.depth = 0;
	for (size_t i = 0; i < expression.count; i++) {
		if (!operate(&machine, &expression.ops[i], cpu, frame))
			return false;
	}
	if (machine.depth)
		*result = machine.values[machine.depth - 1];
	return machine.depth;
}

/** The caller's value of the register. */
static bool recover(const struct reel_saved_register *saved, const struct reel_cpu_state *cpu, uint64_t frame,
		    uint64_t *value)
{
	*value = frame + (int64_t)saved->offset;
	if (REEL_UNLIKELY(saved->expression.ops) && !evaluate(saved->expression, cpu, frame, value))
		return false;
	if (saved->is_value || reel_cpu_read(cpu, *value, value))
		return true;
	// In an epilogue the rules still name the slots that were popped. Those registers have their values back.
	bool was_popped = reel_cpu_was_popped(cpu, *value);
	*value = cpu->registers[saved->number];
	return was_popped;
}

bool reel_cpu_step(struct reel_cpu_state *cpu, const struct reel_cfi_rule *rule)
{
	uint64_t frame = cpu->registers[rule->base] + (int64_t)rule->offset, values[REEL_CFI_REGISTERS];
	if (REEL_UNLIKELY(rule->expression.ops) && !evaluate(rule->expression, cpu, 0, &frame))
		return false;
	for (size_t i = 0; i < rule->count; i++) {
		if (recover(&rule->saved[i], cpu, frame, &values[i]))
			continue;
		if (rule->saved[i].number == rule->return_register)
			return false;
		values[i] = 0; // If a later frame needs it, the unwinding ends there.
	}
	cpu->registers[cpu->stack_register] = frame;
	for (size_t i = 0; i < rule->count; i++)
		cpu->registers[rule->saved[i].number] = values[i];
	cpu->pc = cpu->registers[rule->return_register];
	return true;
}

bool reel_cpu_follow_frame_pointer(struct reel_cpu_state *cpu)
{
	uint64_t record = cpu->registers[cpu->frame_register];
	uint64_t outer;
	if (record % WORD || record < cpu->registers[cpu->stack_register] || !reel_cpu_read(cpu, record, &outer) ||
	    !reel_cpu_read(cpu, record + WORD, &cpu->pc))
		return false;
	cpu->registers[cpu->stack_register] = record + 2 * WORD;
	cpu->registers[cpu->frame_register] = outer;
	return true;
}

void reel_cpu_load(struct reel_cpu_state *cpu, const struct reel_architecture *architecture, uint64_t mask,
		   struct reel_words values, struct reel_bytes stack)
{
	for (size_t i = 0; mask && i < values.count; i++, mask &= mask - 1) {
		unsigned bit = __builtin_ctzll(mask);
		uint64_t value = reel_words_at(values, i);
		if (bit == architecture->pc_bit)
			cpu->pc = value;
		if (bit >= architecture->number_count)
			continue;
		unsigned number = architecture->numbers ? architecture->numbers[bit] : bit;
		if (number != REEL_NOT_IN_DWARF)
			cpu->registers[number] = value;
	}
	cpu->stack_register = architecture->stack_register;
	cpu->frame_register = architecture->frame_register;
	cpu->stack = stack;
	cpu->stack_start = cpu->registers[cpu->stack_register];
	cpu->swap = values.swap;
}
