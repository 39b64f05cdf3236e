#include "symbols/cfi.h"

#include <dwarf.h>

#include "base/arena.h"
#include "base/table.h"
#include "elf/elf_dwarf.h"
#include "symbols/go_frames.h"

#define WORD 8
/** The code at an entry point that has no rules, as in the dynamic loader, is at most this long. */
#define ENTRY_CODE_SIZE 80
/** A rule, its slot in the table, and what libdw keeps of its function. */
#define BYTES_PER_STEP 512
#define MANY_STEPS 32768
/** With less .eh_frame than this, a file has only the rules of the C library's start files. */
#define LEAST_EH_FRAME 256

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct reel_cfi {
	const struct reel_architecture *architecture; // Static.
	bool has_code, has_tables;
	Dwarf_CFI *eh_frame;	 // Owned; or NULL.
	struct reel_bytes index; // Borrowed; .eh_frame_hdr.
	uint64_t index_address, entry;
	struct reel_go_frames go;
	GElf_Shdr stubs[REEL_COUNT(stub_sections)];
	reel_debug_file_fn *debug_file; // NULL once it has been called.
	void *context;
	Dwarf *dwarf;		 // Owned; or NULL.
	struct reel_table steps; // By address.
	struct reel_arena arena;
	size_t section_bytes;
	bool failed;
};

static void read_code_file(struct reel_cfi *cfi, const struct reel_elf *code)
{
	GElf_Shdr header = { 0 };
	cfi->has_code = true;
	cfi->entry = code->header.e_entry;
	cfi->eh_frame = dwarf_getcfi_elf(code->handle);
	cfi->go = reel_go_frames_read(code);
	reel_elf_section(code, ".eh_frame", &header);
	cfi->has_tables = header.sh_size >= LEAST_EH_FRAME;
	cfi->section_bytes = header.sh_size + cfi->go.values.size;
	cfi->index = reel_elf_section_bytes(code->swap ? NULL : reel_elf_section(code, ".eh_frame_hdr", &header));
	cfi->index_address = header.sh_addr;
	for (size_t i = 0; i < REEL_COUNT(stub_sections); i++)
		reel_elf_section(code, stub_sections[i], &cfi->stubs[i]);
}

struct reel_cfi *reel_cfi_new(const struct reel_architecture *architecture, const struct reel_elf *code,
			      reel_debug_file_fn *debug_file, void *context)
{
	struct reel_cfi *cfi = malloc(sizeof *cfi);
	if (!cfi)
		return NULL;
	*cfi = (struct reel_cfi){ architecture, .debug_file = debug_file, .context = context };
	if (code)
		read_code_file(cfi, code);
	if (code && !reel_elf_is_unchanged(code)) {
		dwarf_cfi_end(cfi->eh_frame);
		*cfi = (struct reel_cfi){ .architecture = architecture };
	}
	return cfi;
}

void reel_cfi_free(struct reel_cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	reel_table_release(&cfi->steps);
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

/** A frame record is the saved frame pointer with the return address above it. */
static int32_t find_record(const struct reel_architecture *architecture, const struct reel_cfi_rule *rule,
			   const struct reel_saved_register *saved)
{
	int64_t pointer = 0, address = 0;
	for (size_t i = 0; i < rule->count; i++) {
		if (saved[i].is_value || saved[i].expression.ops)
			continue;
		pointer = saved[i].number == architecture->frame_register ? saved[i].offset : pointer;
		address = saved[i].number == rule->return_register ? saved[i].offset : address;
	}
	// x86-64 code saves that register like any other, so only a rule that relies on it shows what it is for.
	bool is_pointer = architecture->has_link_register ||
			  (rule->base == architecture->frame_register && rule->offset == -pointer);
	return is_pointer && !rule->expression.ops && address == pointer + WORD ? (int32_t)pointer : 0;
}

static struct reel_unwind_step keep_rule(struct reel_cfi *cfi, const struct reel_cfi_rule *rule,
					 const struct reel_saved_register *saved)
{
	struct reel_cfi_rule *kept = reel_arena_alloc(&cfi->arena, sizeof *rule + rule->count * sizeof *saved);
	cfi->failed |= !kept;
	if (kept) {
		*kept = *rule;
		memcpy(kept->saved, saved, rule->count * sizeof *saved);
	}
	return (struct reel_unwind_step){ .rule = kept, .kind = kept ? REEL_STEP_RULE : REEL_STEP_UNKNOWN };
}

static struct reel_unwind_step compile(struct reel_cfi *cfi, Dwarf_Frame *frame)
{
	const struct reel_unwind_step unusable = { .kind = REEL_STEP_UNKNOWN };
	const unsigned registers = cfi->architecture->register_count;
	struct reel_cfi_rule rule = { 0 };
	Dwarf_Op *ops, room[3];
	size_t count;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
	if (return_register < 0 || (unsigned)return_register >= registers || dwarf_frame_cfa(frame, &ops, &count) ||
	    !count)
		return unusable;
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
			return unusable;
		// "Undefined" counts for the return address alone. By default libdw also says it of rbx, which is kept.
		if (!count && ops && number == rule.return_register)
			return (struct reel_unwind_step){ .kind = REEL_STEP_OUTERMOST };
		if (count)
			saved[rule.count++] = compile_register(cfi, number, ops, count);
	}
	rule.record_offset = find_record(cfi->architecture, &rule, saved);
	return keep_rule(cfi, &rule, saved);
}

static bool is_named(struct reel_go_frame frame, const char *name)
{
	return frame.name.size > strlen(name) && !memcmp(frame.name.data, name, strlen(name) + 1);
}

/** On x86-64, a Go function that has a frame saves the frame pointer below its return address. */
static struct reel_unwind_step compile_go(struct reel_cfi *cfi, struct reel_go_frame frame)
{
	const struct reel_architecture *architecture = cfi->architecture;
	// The scheduler runs on the thread's own stack, which starts anew each time that a goroutine calls it.
	bool enters_scheduler = is_named(frame, "runtime.mcall") || is_named(frame, "runtime.morestack");
	if (frame.switches_stacks)
		return (struct reel_unwind_step){ .kind = REEL_STEP_OTHER_STACK, .may_be_root = enters_scheduler };
	// Go counts a signal's handler as a start, as that has a stack of its own.
	if (frame.is_outermost)
		return (struct reel_unwind_step){ .kind = is_named(frame, "runtime.sigtramp") ? REEL_STEP_UNKNOWN :
												REEL_STEP_OUTERMOST };
	if (architecture->has_link_register)
		return (struct reel_unwind_step){ .kind = frame.size ? REEL_STEP_FRAME_POINTER : REEL_STEP_STUB };
	const struct reel_saved_register saved[] = { { architecture->return_register, .offset = -WORD },
						     { architecture->frame_register, .offset = -2 * WORD } };
	const struct reel_cfi_rule rule = {
		.base = architecture->stack_register,
		.offset = (int32_t)frame.size + WORD,
		.return_register = architecture->return_register,
		.record_offset = frame.size ? -2 * WORD : 0,
		.count = frame.size ? 2 : 1,
	};
	return keep_rule(cfi, &rule, saved);
}

/** C that was built without unwind tables, and Go before 1.18, have their rules among the debug information. */
static void read_debug_frame(struct reel_cfi *cfi)
{
	const struct reel_elf *file = cfi->debug_file && !cfi->go.count ? cfi->debug_file(cfi->context) : NULL;
	cfi->debug_file = NULL;
	if (!file || !(reel_elf_section(file, ".debug_frame", NULL) || reel_elf_section(file, ".zdebug_frame", NULL)))
		return;
	cfi->dwarf = reel_elf_begin_dwarf(file);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->handle, section));)
		cfi->section_bytes +=
			gelf_getshdr(section, &header) && !(header.sh_flags & SHF_ALLOC) ? header.sh_size : 0;
}

static struct reel_unwind_step step_without_rule(const struct reel_cfi *cfi, uint64_t address)
{
	if (!cfi->has_code)
		return (struct reel_unwind_step){ .kind = REEL_STEP_UNKNOWN };
	if (cfi->entry && address - cfi->entry < ENTRY_CODE_SIZE && cfi->has_tables)
		return (struct reel_unwind_step){ .kind = REEL_STEP_OUTERMOST };
	// Some linkers give their stubs no rules.
	for (const GElf_Shdr *stubs = cfi->stubs; stubs < cfi->stubs + REEL_COUNT(cfi->stubs); stubs++)
		if (address - stubs->sh_addr < stubs->sh_size)
			return (struct reel_unwind_step){ .kind = REEL_STEP_STUB };
	return (struct reel_unwind_step){ .kind = REEL_STEP_FRAME_POINTER, .is_handwritten = cfi->has_tables };
}

static struct reel_unwind_step work_out(struct reel_cfi *cfi, uint64_t address)
{
	REEL_AUTO_FREE Dwarf_Frame *frame = NULL;
	struct reel_go_frame go;
	if (reel_go_frames_find(&cfi->go, address, &go))
		return compile_go(cfi, go);
	if (!dwarf_cfi_addrframe(cfi->eh_frame, address, &frame))
		return compile(cfi, frame);
	read_debug_frame(cfi);
	if (cfi->dwarf && !dwarf_cfi_addrframe(dwarf_getcfi(cfi->dwarf), address, &frame))
		return compile(cfi, frame);
	return step_without_rule(cfi, address);
}

bool reel_cfi_find(struct reel_cfi *cfi, uint64_t address, struct reel_unwind_step *step)
{
	const struct reel_unwind_step *known = reel_table_get(&cfi->steps, address);
	*step = known ? *known : work_out(cfi, address);
	if (known)
		return true;
	union reel_value *slot = reel_table_put(&cfi->steps, address);
	return slot && (slot->pointer = reel_arena_copy(&cfi->arena, step, sizeof *step)) && !cfi->failed;
}

void reel_cfi_trim(struct reel_cfi *cfi)
{
	if (cfi->steps.count < MANY_STEPS)
		return;
	reel_table_clear(&cfi->steps);
	reel_arena_reset(&cfi->arena);
}

uint64_t reel_cfi_function_start(struct reel_cfi *cfi, uint64_t address)
{
	// Every linker writes this form: a count, then sorted pairs of 32-bit distances from the index.
	const uint8_t form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
				 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	enum { COUNT_AT = 8, PAIRS_AT = 12, PAIR_SIZE = 8 };
	REEL_AUTO_FREE Dwarf_Frame *frame = NULL;
	if (cfi->index.size < PAIRS_AT || memcmp(cfi->index.data, form, sizeof form) != 0 ||
	    dwarf_cfi_addrframe(cfi->eh_frame, address, &frame))
		return 0;
	size_t high =
		REEL_MIN(reel_load32(cfi->index.data + COUNT_AT, false), (cfi->index.size - PAIRS_AT) / PAIR_SIZE);
	uint64_t found = 0;
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		uint64_t start = cfi->index_address +
				 (int32_t)reel_load32(cfi->index.data + PAIRS_AT + middle * PAIR_SIZE, false);
		if (start <= address) {
			found = start;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

size_t reel_cfi_memory(const struct reel_cfi *cfi)
{
	return sizeof *cfi + cfi->section_bytes + cfi->index.size + cfi->steps.count * BYTES_PER_STEP;
}
