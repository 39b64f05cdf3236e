#include "elf/function_walk.h"

#include <inttypes.h>

#include "elf/instruction.h"

#define MAX_FUNCTION_SIZE REEL_MIB(16)
#define MAX_PARTS 64
#define MAX_INSTRUCTION 15
#define EPILOGUE_LENGTH 12 // Instructions between the release of a frame and a tail call.
#define GO_PROLOGUE_LENGTH 8
#define GO_RESTART_LENGTH 80 // Instructions that save the arguments, grow the stack and restore them.

enum mark { UNDECODED, BEGINS, CONTINUES };

struct part {
	struct reel_code_range range;
	uint8_t *bytes; // Owned; the code, and then an enum mark for each of its bytes.
	size_t swept;	// The bytes before this one have been searched for code that no branch reaches.
};

struct reference {
	uint64_t address;
	bool is_access;
};

struct walker {
	const struct reel_code *code;	 // Borrowed.
	struct reel_function_walk *walk; // Borrowed.
	uint64_t entry;
	struct part parts[MAX_PARTS];
	size_t part_count;
	REEL_VEC(uint64_t) pending;
	REEL_VEC(struct reference) references;
	bool has_table;	   // Some jump stays inside the function, and its targets are not known.
	bool has_frame;	   // Some instruction grows the stack.
	uint64_t doubtful; // An indirect jump in a function without a frame: a tail call, or a computed goto.
	bool is_sweeping;
};

/** What the instructions since the last branch target did. */
struct history {
	unsigned sum;	       // The register that was last set to a sum, and has not changed since; or 0.
	unsigned since_shrink; // Instructions since the stack shrank; EPILOGUE_LENGTH or more if it did not.
	bool ends_in_call;
};

static void walker_release(struct walker *walker)
{
	for (size_t i = 0; i < walker->part_count; i++)
		free(walker->parts[i].bytes);
	reel_vec_release(&walker->pending);
	reel_vec_release(&walker->references);
}

static struct reel_error *uncertain(const char *why, uint64_t address)
{
	return reel_error_new(REEL_ERR_UNSUPPORTED, "its code cannot be decoded with certainty: %s at %#" PRIx64, why,
			      address);
}

static size_t size_of(const struct part *part)
{
	return part->range.end - part->range.start;
}

static uint8_t *mark_at(const struct part *part, uint64_t address)
{
	return part->bytes + size_of(part) + (address - part->range.start);
}

static struct part *part_at(struct walker *walker, uint64_t address)
{
	for (size_t i = 0; i < walker->part_count; i++)
		if (address - walker->parts[i].range.start < size_of(&walker->parts[i]))
			return &walker->parts[i];
	return NULL;
}

static struct reel_error *add_part(struct walker *walker, struct reel_code_range range)
{
	if (walker->part_count == MAX_PARTS || range.end - range.start > MAX_FUNCTION_SIZE)
		return uncertain("it is too large", range.start);
	struct part *part = &walker->parts[walker->part_count++];
	part->range = range;
	REEL_TRY_ALLOC(part->bytes = calloc(2, size_of(part)));
	return reel_code_read(walker->code, range.start, part->bytes, size_of(part)) ?
		       NULL :
		       uncertain("the file lacks the code", range.start);
}

static struct reel_error *decode(const struct walker *walker, const struct part *part, uint64_t address,
				 struct reel_instruction *instruction)
{
	struct reel_bytes rest = { part->bytes + (address - part->range.start), part->range.end - address };
	if (!reel_instruction_decode(walker->code->file->header.e_machine, rest, address, instruction))
		return uncertain("there is no known instruction", address);
	uint8_t *marks = mark_at(part, address);
	for (unsigned i = 0; i < instruction->length; i++) {
		if (marks[i] != UNDECODED)
			return uncertain("two instructions overlap", address);
		marks[i] = i ? CONTINUES : BEGINS;
	}
	return NULL;
}

static struct reel_error *add_exit(struct walker *walker, enum reel_exit_kind kind, uint64_t address, uint64_t target)
{
	REEL_TRY_ALLOC(reel_vec_push(&walker->walk->exits, (struct reel_exit){ kind, address, target }));
	return NULL;
}

/** To avoid a processor's erratum, arm64's linker moves single instructions away, each with a jump back. */
static uint64_t past_veneer(struct walker *walker, uint64_t jump, uint64_t target)
{
	uint8_t bytes[sizeof(uint32_t)];
	struct reel_instruction back;
	uint64_t second = target + sizeof bytes, next = jump + sizeof bytes;
	bool is_veneer =
		walker->code->file->header.e_machine == EM_AARCH64 && part_at(walker, next) &&
		reel_code_read(walker->code, second, bytes, sizeof bytes) &&
		reel_instruction_decode(EM_AARCH64, (struct reel_bytes){ bytes, sizeof bytes }, second, &back) &&
		back.flow == REEL_FLOW_JUMP && back.target == next;
	return is_veneer ? next : target;
}

static struct reel_error *follow_branch(struct walker *walker, uint64_t address, enum reel_exit_kind kind,
					uint64_t target)
{
	struct reel_code_range range;
	walker->walk->repeats_entry |= target == walker->entry;
	if (!part_at(walker, target))
		target = past_veneer(walker, address, target);
	if (!part_at(walker, target)) {
		// A jump that leaves a frame standing is no tail call.
		bool is_own =
			!reel_code_is_stub(walker->code, target) && reel_code_range_at(walker->code, target, &range) &&
			(strstr(range.name, ".cold") || reel_code_frame_at(walker->code, target) == REEL_FRAME_PRESENT);
		if (!is_own)
			return add_exit(walker, kind, address, target);
		REEL_TRY(add_part(walker, range));
	}
	REEL_TRY_ALLOC(reel_vec_push(&walker->pending, target));
	return NULL;
}

/** Whether an array of addresses leads into the function. In code that is not position-independent, a table does. */
static bool is_own_table(struct walker *walker, uint64_t table)
{
	bool is_wide = walker->code->file->header.e_ident[EI_CLASS] == ELFCLASS64;
	uint8_t entry[sizeof(uint64_t)] = { 0 };
	struct reel_code_range range;
	if (!reel_code_read(walker->code, table, entry, is_wide ? sizeof(uint64_t) : sizeof(uint32_t)))
		return false;
	uint64_t target = reel_load64(entry, REEL_HOST_BIG_ENDIAN);
	return target != walker->entry &&
	       (part_at(walker, target) || (reel_code_range_at(walker->code, target, &range) &&
					    (target != range.start || strstr(range.name, ".cold"))));
}

static struct reel_error *follow_indirect(struct walker *walker, const struct part *part, uint64_t address,
					  const struct reel_instruction *jump, const struct history *history)
{
	// Some compilers describe no epilogue in the unwind table, so the code itself has the first word.
	enum reel_frame_state frame = reel_code_frame_at(walker->code, address);
	bool keeps_frame =
		history->since_shrink >= EPILOGUE_LENGTH && (frame ? frame == REEL_FRAME_PRESENT : walker->has_frame);
	if (keeps_frame || part->range.is_go || jump->stays_inside ||
	    (history->sum && history->sum == jump->jumps_by) ||
	    (jump->is_indexed && is_own_table(walker, jump->reference))) {
		walker->has_table = true;
		return NULL;
	}
	if (!walker->has_frame && !jump->reference)
		walker->doubtful = address;
	return add_exit(walker, REEL_EXIT_INDIRECT, address, 0);
}

static void remember(struct history *history, const struct reel_instruction *instruction)
{
	if (instruction->is_sum || instruction->written == history->sum)
		history->sum = instruction->is_sum ? instruction->written : 0;
	history->since_shrink = instruction->shrinks_stack	    ? 0 :
				instruction->flow == REEL_FLOW_CALL ? EPILOGUE_LENGTH :
								      history->since_shrink + 1;
	if (!instruction->is_padding)
		history->ends_in_call = instruction->flow == REEL_FLOW_CALL;
}

/** Hand-written code may run on into the next function. Compiled code gets here after a call that never returns. */
static struct reel_error *run_off_end(struct walker *walker, uint64_t address, const struct history *history)
{
	enum { MAX_PADDING = 64 };
	struct reel_code_range next;
	for (uint64_t at = address; !history->ends_in_call && at < address + MAX_PADDING;) {
		uint8_t bytes[MAX_INSTRUCTION];
		struct reel_instruction padding;
		if (reel_code_range_at(walker->code, at, &next))
			return next.start == at ? add_exit(walker, REEL_EXIT_BRANCH, address, at) : NULL;
		if (!reel_code_read(walker->code, at, bytes, sizeof bytes) ||
		    !reel_instruction_decode(walker->code->file->header.e_machine,
					     (struct reel_bytes){ bytes, sizeof bytes }, at, &padding) ||
		    !padding.is_padding || padding.flow == REEL_FLOW_TRAP)
			break;
		at += padding.length;
	}
	return NULL;
}

/** Decodes from the address until the flow stops, or meets decoded code. */
static struct reel_error *run_from(struct walker *walker, uint64_t address)
{
	const struct part *part = part_at(walker, address);
	struct history history = { .since_shrink = EPILOGUE_LENGTH, .ends_in_call = walker->is_sweeping };
	for (struct reel_instruction at; address < part->range.end; address += at.length) {
		if (*mark_at(part, address) == BEGINS)
			return NULL;
		REEL_TRY(decode(walker, part, address, &at));
		walker->has_frame |= at.grows_stack;
		if (at.reference)
			REEL_TRY_ALLOC(
				reel_vec_push(&walker->references, (struct reference){ at.reference, at.is_access }));
		if (at.constant && walker->code->file->header.e_type == ET_EXEC)
			REEL_TRY_ALLOC(reel_vec_push(&walker->references, (struct reference){ at.constant, false }));
		// A call of the next instruction only reads the program counter.
		if (at.flow == REEL_FLOW_CALL && at.target != part->range.start && at.target != address + at.length &&
		    at.target - part->range.start < size_of(part))
			return uncertain("it calls into its own middle", address);
		if (at.flow == REEL_FLOW_BRANCH)
			REEL_TRY(follow_branch(walker, address, REEL_EXIT_BRANCH, at.target));
		else if (at.flow == REEL_FLOW_JUMP)
			return follow_branch(walker, address, REEL_EXIT_JUMP, at.target);
		else if (at.flow == REEL_FLOW_INDIRECT_JUMP)
			return follow_indirect(walker, part, address, &at, &history);
		else if (at.flow == REEL_FLOW_RETURN)
			return add_exit(walker, REEL_EXIT_RETURN, address, 0);
		else if (at.flow == REEL_FLOW_TRAP)
			return NULL;
		remember(&history, &at);
	}
	return run_off_end(walker, address, &history);
}

/** The first byte that is neither decoded nor padding; or 0. */
static uint64_t next_unreached(const struct walker *walker, struct part *part)
{
	while (part->swept < size_of(part)) {
		uint64_t address = part->range.start + part->swept;
		struct reel_bytes rest = { part->bytes + part->swept, size_of(part) - part->swept };
		struct reel_instruction padding = { .length = 1 };
		if (*mark_at(part, address) == UNDECODED &&
		    (!reel_instruction_decode(walker->code->file->header.e_machine, rest, address, &padding) ||
		     !padding.is_padding))
			return address;
		part->swept += padding.length;
	}
	return 0;
}

static struct reel_error *queue_unreached(struct walker *walker)
{
	// A cold part is entered at many places, which a walk that starts in it does not know.
	bool is_explained = walker->has_table || strstr(walker->parts[0].range.name, ".cold");
	for (size_t i = 0; i < walker->part_count; i++)
		is_explained |= walker->parts[i].range.has_landing_pads || walker->parts[i].range.is_go;
	for (size_t i = 0; i < walker->part_count; i++) {
		uint64_t address = next_unreached(walker, &walker->parts[i]);
		if (address && !is_explained && walker->doubtful)
			return uncertain("a jump may or may not leave the function", walker->doubtful);
		if (address && is_explained) {
			walker->is_sweeping = true;
			REEL_TRY_ALLOC(reel_vec_push(&walker->pending, address));
			break;
		}
	}
	return NULL;
}

/** Data gets decoded as unreached code, or after a call that never returns. What gives it away is its address. */
static struct reel_error *check_references(struct walker *walker)
{
	REEL_EACH(reference, &walker->references) {
		const struct part *part = part_at(walker, reference->address);
		if (part && *mark_at(part, reference->address) != UNDECODED &&
		    (reference->is_access || reference->address != part->range.start))
			return uncertain("there may be data among the code", reference->address);
	}
	return NULL;
}

static struct reel_error *walk_from_entry(struct walker *walker)
{
	struct reel_code_range range;
	if (!reel_can_decode(walker->code->file->header.e_machine))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "only code for x86 and arm64 can be decoded");
	if (!reel_code_range_at(walker->code, walker->entry, &range))
		return uncertain("nothing gives the size of the function", walker->entry);
	REEL_TRY(add_part(walker, range));
	REEL_TRY_ALLOC(reel_vec_push(&walker->pending, walker->entry));
	while (walker->pending.count) {
		REEL_TRY(run_from(walker, walker->pending.items[--walker->pending.count]));
		if (!walker->pending.count)
			REEL_TRY(queue_unreached(walker));
	}
	return check_references(walker);
}

struct reel_error *reel_function_walk(const struct reel_code *code, uint64_t entry, struct reel_function_walk *walk)
{
	REEL_LOCAL(walker) walker = { .code = code, .walk = walk, .entry = entry };
	return walk_from_entry(&walker);
}

void reel_function_walk_release(struct reel_function_walk *walk)
{
	reel_vec_release(&walk->exits);
}

/** Decodes at an address inside a range. */
static bool decode_alone(const struct reel_code *code, const struct reel_code_range *range, uint64_t address,
			 struct reel_instruction *instruction)
{
	uint8_t bytes[MAX_INSTRUCTION];
	size_t size = REEL_MIN(sizeof bytes, reel_sub_saturating(range->end, address));
	return address >= range->start && reel_code_read(code, address, bytes, size) &&
	       reel_instruction_decode(code->file->header.e_machine, (struct reel_bytes){ bytes, size }, address,
				       instruction);
}

/** Whether the code at the address makes a call, and then starts the function again. */
static bool restarts(const struct reel_code *code, const struct reel_code_range *range, uint64_t address)
{
	bool has_called = false;
	struct reel_instruction at;
	for (int i = 0; i < GO_RESTART_LENGTH && decode_alone(code, range, address, &at); i++, address += at.length) {
		if (at.flow > REEL_FLOW_CALL)
			return has_called && at.flow == REEL_FLOW_JUMP && at.target == range->start;
		has_called |= at.flow == REEL_FLOW_CALL;
	}
	return false;
}

uint64_t reel_function_entry(const struct reel_code *code, uint64_t start)
{
	struct reel_code_range range;
	struct reel_instruction at;
	uint64_t entry = start, address = start;
	if (!code->is_go || !reel_code_range_at(code, start, &range) || !range.is_go)
		return start;
	for (int i = 0; i < GO_PROLOGUE_LENGTH && decode_alone(code, &range, address, &at) && !at.grows_stack; i++) {
		address += at.length;
		if (at.flow == REEL_FLOW_BRANCH && restarts(code, &range, at.target))
			entry = address;
		else if (at.flow != REEL_FLOW_NEXT)
			break;
	}
	return entry;
}

/** Decoding straight on from the start would take data among the code for instructions, so branches are followed. */
static struct reel_error *check_inner_address(const struct reel_code *code, uint64_t start, uint64_t address)
{
	REEL_LOCAL(reel_function_walk) walk = { 0 };
	REEL_LOCAL(walker) walker = { .code = code, .walk = &walk, .entry = start };
	REEL_TRY(walk_from_entry(&walker));
	const struct part *part = part_at(&walker, address);
	if (!part || *mark_at(part, address) == UNDECODED)
		return uncertain("no branch leads to what may be data", address);
	struct reel_instruction before;
	bool follows_prefix = decode_alone(code, &part->range, address - 1, &before) && before.is_prefix &&
			      *mark_at(part, address - 1) == BEGINS;
	if (*mark_at(part, address) == CONTINUES || follows_prefix)
		return reel_error_new(REEL_ERR_USAGE,
				      "%#" PRIx64
				      " is in the middle of an instruction, where a probe would corrupt the "
				      "program; 'objdump -d' shows where each begins",
				      address);
	return NULL;
}

struct reel_error *reel_check_probe_address(const struct reel_code *code, uint64_t address, bool is_known)
{
	if (!reel_can_decode(code->file->header.e_machine))
		return NULL;
	struct reel_code_range range = { address, address + MAX_INSTRUCTION, "", false, false };
	if (!reel_code_range_at(code, address, &range) && !is_known)
		return uncertain("no function is known", address);
	if (!is_known && address != range.start)
		REEL_TRY(check_inner_address(code, range.start, address));
	struct reel_instruction at;
	if (decode_alone(code, &range, address, &at) && at.is_unsafe)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "the kernel cannot safely probe the instruction at %#" PRIx64, address);
	return NULL;
}

struct reel_error *reel_check_marker_address(const struct reel_code *code, uint64_t address)
{
	struct reel_instruction at;
	struct reel_code_range range = { address, address + MAX_INSTRUCTION, "", false, false };
	if (!reel_can_decode(code->file->header.e_machine))
		return NULL;
	// The code may end within the longest instruction's length.
	while (range.end > address && !decode_alone(code, &range, address, &at))
		range.end--;
	if (range.end > address && at.is_padding && at.flow == REEL_FLOW_NEXT)
		return NULL;
	return reel_error_new(REEL_ERR_UNSUPPORTED,
			      "its note points at %#" PRIx64 ", where there is no nop, so a probe could corrupt the "
			      "program; was the code rewritten after linking?",
			      address);
}
