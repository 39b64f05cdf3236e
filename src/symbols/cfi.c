#include "symbols/cfi.h"

#include <dwarf.h>

#include "base/table.h"

#define X86_64_REGISTERS 17

struct reel_cfi {
	Dwarf_CFI *eh_frame; // Owned; or NULL.
	Dwarf *dwarf;	     // Owned; NULL until .eh_frame lacks an address.
	bool sought_dwarf;
	struct reel_table rules; // By address.
	struct reel_arena arena;
	bool failed;
};

void reel_cfi_free(struct reel_cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	reel_table_release(&cfi->rules);
	reel_arena_release(&cfi->arena);
	free(cfi);
}

static bool fits_offset(Dwarf_Word value)
{
	return (int64_t)value == (int32_t)value;
}

static struct reel_expression keep_expression(struct reel_cfi *cfi, const Dwarf_Op *ops, size_t count)
{
	const Dwarf_Op *copy = reel_arena_copy(&cfi->arena, ops, count * sizeof *ops);
	cfi->failed |= !copy;
	return (struct reel_expression){ copy, copy ? count : 0 };
}

/** libdw gives every rule as an expression. Nearly all are the frame's address plus a constant. */
static struct reel_saved_register compile_register(struct reel_cfi *cfi, unsigned number, const Dwarf_Op *ops,
						   size_t count)
{
	struct reel_saved_register saved = { number, .is_value = ops[count - 1].atom == DW_OP_stack_value };
	count -= saved.is_value;
	bool is_based = count && ops[0].atom == DW_OP_call_frame_cfa;
	if (is_based && count == 2 && ops[1].atom == DW_OP_plus_uconst && fits_offset(ops[1].number))
		saved.offset = (int32_t)ops[1].number;
	else if (!is_based || count != 1)
		saved.expression = keep_expression(cfi, ops, count);
	saved.is_value |= count == 1 && ops[0].atom == DW_OP_regx;
	return saved;
}

static struct reel_cfi_rule *compile(struct reel_cfi *cfi, Dwarf_Frame *frame, unsigned registers)
{
	struct reel_cfi_rule rule = { 0 };
	Dwarf_Op *ops, room[3];
	size_t count;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
	if (return_register < 0 || (unsigned)return_register >= registers || dwarf_frame_cfa(frame, &ops, &count) ||
	    !count)
		return NULL;
	rule.return_register = return_register;
	if (count == 1 && ops->atom == DW_OP_bregx && ops->number < registers && fits_offset(ops->number2)) {
		rule.base = ops->number;
		rule.offset = (int32_t)ops->number2;
	} else {
		rule.expression = keep_expression(cfi, ops, count);
	}
	struct reel_saved_register saved[REEL_CFI_REGISTERS];
	for (unsigned number = 0; number < registers; number++) {
		if (dwarf_frame_register(frame, (int)number, room, &ops, &count))
			return NULL;
		// "Undefined" counts for the return address alone. By default libdw also says it of rbx, which is kept.
		if (!count && ops && number == rule.return_register)
			rule.is_outermost = true;
		if (count)
			saved[rule.count++] = compile_register(cfi, number, ops, count);
	}
	struct reel_cfi_rule *kept = reel_arena_alloc(&cfi->arena, sizeof rule + rule.count * sizeof *saved);
	cfi->failed |= !kept;
	if (kept) {
		*kept = rule;
		memcpy(kept->saved, saved, rule.count * sizeof *saved);
	}
	return kept;
}

/** Go, and C that was built without unwind tables, have their rules among the debug information. */
static Dwarf_CFI *debug_frame(struct reel_cfi *cfi, struct reel_binary *binary)
{
	if (!cfi->sought_dwarf) {
		const struct reel_elf *file = reel_binary_dwarf(binary);
		if (file &&
		    (reel_elf_section(file, ".debug_frame", NULL) || reel_elf_section(file, ".zdebug_frame", NULL)))
			cfi->dwarf = dwarf_begin_elf(file->handle, DWARF_C_READ, NULL);
		cfi->sought_dwarf = true;
	}
	return cfi->dwarf ? dwarf_getcfi(cfi->dwarf) : NULL;
}

static struct reel_cfi_rule *work_out(struct reel_cfi *cfi, struct reel_binary *binary, uint64_t address)
{
	REEL_AUTO_FREE Dwarf_Frame *frame = NULL;
	if (dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) &&
	    dwarf_cfi_addrframe(debug_frame(cfi, binary), address, &frame))
		return NULL;
	const struct reel_elf *file = binary->code ? binary->code : binary->debug;
	return compile(cfi, frame, file->header.e_machine == EM_X86_64 ? X86_64_REGISTERS : REEL_CFI_REGISTERS);
}

static bool find_locked(struct reel_binary *binary, uint64_t address, const struct reel_cfi_rule **rule)
{
	if (!binary->cfi) {
		if (!(binary->cfi = calloc(1, sizeof *binary->cfi)))
			return false;
		binary->cfi->eh_frame = binary->code ? dwarf_getcfi_elf(binary->code->handle) : NULL;
	}
	struct reel_cfi *cfi = binary->cfi;
	union reel_value *known = reel_table_find(&cfi->rules, address);
	if (!known && (known = reel_table_put(&cfi->rules, address)))
		known->pointer = work_out(cfi, binary, address);
	*rule = known ? known->pointer : NULL;
	return known && !cfi->failed;
}

bool reel_cfi_find(struct reel_binary *binary, uint64_t address, const struct reel_cfi_rule **rule)
{
	*rule = NULL;
	pthread_mutex_lock(&binary->lock);
	bool succeeded = find_locked(binary, address, rule);
	pthread_mutex_unlock(&binary->lock);
	return succeeded;
}
