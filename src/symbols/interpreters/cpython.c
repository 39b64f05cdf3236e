#include "symbols/interpreters/cpython.h"

#include "base/units.h"
#include "elf/elf_symbols.h"

#define MAX_FRAMES 2048
#define MAX_THREADS 4096
#define MAX_READINGS 10
#define OWNED_BY_ENTRY 3
#define POINTER_TAGS 3
/* Of a _PyCFrame in 3.11. In 3.12 the frame comes first. */
#define CFRAME_FRAME 8
#define CFRAME_PREVIOUS 16
/** A thread that has no state is looked for again after so many calls. No state lies at an address this low. */
#define CALLS_PER_SEARCH 8

static uint32_t read_version(const struct reel_elf *file, uint64_t address)
{
	uint64_t version = 0;
	REEL_EACH(segment, &file->segments) {
		if (address - segment->address < segment->file_size)
			reel_elf_read(file, segment->offset + (address - segment->address), &version, sizeof version);
	}
	return file->header.e_ident[EI_CLASS] == ELFCLASS64 ? version : 0;
}

bool reel_cpython_find_exports(const struct reel_elf *file, struct reel_cpython_exports *exports)
{
	*exports = (struct reel_cpython_exports){ 0 };
	Elf_Scn *section = reel_elf_section_of_type(file, SHT_DYNSYM, NULL);
	struct reel_elf_table symbols =
		reel_elf_table_open(file, section ? section : reel_elf_section_of_type(file, SHT_SYMTAB, NULL));
	for (size_t i = 0; i < symbols.count; i++) {
		GElf_Sym symbol;
		const char *name = reel_elf_table_get(&symbols, i, &symbol);
		if (!name || symbol.st_shndx == SHN_UNDEF)
			continue;
		if (!strcmp(name, "_PyRuntime")) {
			exports->runtime = symbol.st_value;
		} else if (!strcmp(name, "PyCode_Type")) {
			exports->code_type = symbol.st_value;
		} else if (!strcmp(name, "Py_Version")) {
			exports->version = read_version(file, symbol.st_value);
		} else if (!strcmp(name, "_PyEval_EvalFrameDefault") ||
			   (!exports->loop_end && !strcmp(name, "PyEval_EvalFrameEx"))) {
			exports->loop_start = symbol.st_value;
			exports->loop_end = symbol.st_value + symbol.st_size;
		}
	}
	return exports->loop_end;
}

bool reel_cpython_open(struct reel_cpython *python, struct reel_target_memory *memory)
{
	return reel_cpython_layout_find(memory, python->exports.version, python->exports.runtime, &python->layout);
}

void reel_cpython_release(struct reel_cpython *python)
{
	reel_table_release(&python->threads);
	reel_cpython_codes_release(&python->codes);
}

struct reader {
	struct reel_cpython *python; // Both borrowed.
	struct reel_target_memory *memory;
};

static uint64_t member(const struct reader *reader, uint64_t address, enum reel_cpython_member which)
{
	return reel_target_memory_word(reader->memory, address + reader->python->layout.at[which]);
}

/* Threads */

/** In 3.11 the child of a fork keeps its parent's id in the state of its first thread, which is last in the list. */
static bool is_state_of(const struct reader *reader, uint64_t state, uint32_t tid, bool is_leader)
{
	return member(reader, state, REEL_PY_THREAD_ID) == tid ||
	       (is_leader && reader->python->layout.minor == 11 && !member(reader, state, REEL_PY_NEXT_THREAD));
}

static uint64_t innermost_frame(const struct reader *reader, uint64_t state, uint64_t *cframe)
{
	unsigned minor = reader->python->layout.minor;
	*cframe = member(reader, state, REEL_PY_THREAD_FRAME);
	return minor > 12 ? *cframe :
			    reel_target_memory_word(reader->memory, *cframe + (minor == 11 ? CFRAME_FRAME : 0));
}

static uint64_t search_state(const struct reader *reader, uint32_t tid, bool is_leader)
{
	size_t steps = 0;
	uint64_t cframe, idle = 0;
	for (uint64_t interpreter = member(reader, reader->python->exports.runtime, REEL_PY_FIRST_INTERPRETER);
	     interpreter && ++steps < MAX_THREADS;
	     interpreter = member(reader, interpreter, REEL_PY_NEXT_INTERPRETER)) {
		for (uint64_t state = member(reader, interpreter, REEL_PY_FIRST_THREAD); state && ++steps < MAX_THREADS;
		     state = member(reader, state, REEL_PY_NEXT_THREAD)) {
			if (!is_state_of(reader, state, tid, is_leader))
				continue;
			if (innermost_frame(reader, state, &cframe))
				return state;
			idle = state;
		}
	}
	return idle;
}

/** 0 if the thread has none. */
static uint64_t find_state(const struct reader *reader, uint32_t tid, bool is_leader)
{
	struct reel_table *threads = &reader->python->threads;
	if (threads->count > MAX_THREADS)
		reel_table_clear(threads);
	union reel_value *known = reel_table_put(threads, tid);
	uint64_t cframe;
	if (!known || (known->number && known->number <= CALLS_PER_SEARCH && --known->number))
		return 0;
	if (!known->number || !is_state_of(reader, known->number, tid, is_leader) ||
	    !innermost_frame(reader, known->number, &cframe))
		known->number = search_state(reader, tid, is_leader);
	known->number = REEL_MAX(known->number, CALLS_PER_SEARCH);
	return known->number > CALLS_PER_SEARCH ? known->number : 0;
}

/* Frames */

struct raw_frame {
	uint64_t entry; // As in struct reel_script_frame.
	uint64_t code, instruction;
};

struct raw_frames {
	REEL_VEC(struct raw_frame) list;
};

static void raw_frames_release(struct raw_frames *frames)
{
	reel_vec_release(&frames->list);
}

static bool read_frames(const struct reader *reader, uint64_t state, struct raw_frames *frames)
{
	const struct reel_cpython_layout *layout = &reader->python->layout;
	uint64_t cframe;
	frames->list.count = 0;
	for (uint64_t frame = innermost_frame(reader, state, &cframe); frame;
	     frame = member(reader, frame, REEL_PY_PREVIOUS_FRAME)) {
		uint8_t owner;
		if (frames->list.count >= MAX_FRAMES || !reel_vec_reserve(&frames->list, frames->list.count + 2) ||
		    !reel_target_memory_read(reader->memory, frame + layout->at[REEL_PY_FRAME_OWNER], &owner,
					     sizeof owner))
			return false;
		if (layout->minor > 11 && owner == OWNED_BY_ENTRY) {
			frames->list.items[frames->list.count++] = (struct raw_frame){ .entry = frame };
			continue;
		}
		frames->list.items[frames->list.count++] =
			(struct raw_frame){ 0, member(reader, frame, REEL_PY_FRAME_CODE) & ~(uint64_t)POINTER_TAGS,
					    member(reader, frame, REEL_PY_FRAME_INSTRUCTION) };
		if (layout->minor == 11 && owner) {
			frames->list.items[frames->list.count++] = (struct raw_frame){ .entry = cframe };
			cframe = reel_target_memory_word(reader->memory, cframe + CFRAME_PREVIOUS);
		}
	}
	return frames->list.count && reel_vec_last(&frames->list)->entry;
}

/** Leaves out where the innermost call is, and where a function calls itself: these change too fast to be seen twice.
 */
static uint64_t digest_of(const struct raw_frames *frames)
{
	uint64_t digest = 0;
	REEL_EACH(frame, &frames->list) {
		bool counts = frame > frames->list.items && frame->code != frame[-1].code;
		digest = reel_hash_word(reel_hash_word(digest + frame->entry + frame->code) +
					(counts ? frame->instruction : 0));
	}
	return digest | 1;
}

/** Prefers the first reading, which is the closest in time. Taking any that repeats would favour the common stacks. */
static bool read_confirmed(const struct reader *reader, uint64_t state, struct raw_frames *chosen)
{
	REEL_LOCAL(raw_frames) latest = { 0 };
	uint64_t digests[MAX_READINGS];
	size_t count = 0;
	bool is_confirmed = false;
	REEL_LOCAL(raw_frames) repeated = { 0 };
	for (size_t reading = 0; reading < MAX_READINGS && !is_confirmed; reading++) {
		struct raw_frames *frames = count ? &latest : chosen;
		if (reading)
			reel_target_memory_forget(reader->memory);
		if (!read_frames(reader, state, frames))
			continue;
		digests[count] = digest_of(frames);
		size_t equal = 0;
		while (digests[equal] != digests[count])
			equal++;
		is_confirmed = count && !equal;
		if (equal < count && !repeated.list.count) {
			struct raw_frames spare = repeated;
			repeated = latest;
			latest = spare;
		}
		count++;
	}
	if (is_confirmed)
		return true;
	raw_frames_release(chosen);
	*chosen = repeated;
	repeated.list.items = NULL;
	return chosen->list.count;
}

bool reel_cpython_read(struct reel_cpython *python, struct reel_target_memory *memory, uint32_t tid, bool is_leader,
		       struct reel_script_stack *stack)
{
	const struct reader reader = { python, memory };
	REEL_LOCAL(raw_frames) frames = { 0 };
	stack->frames.count = stack->names.size = 0;
	uint64_t state = find_state(&reader, tid, is_leader), cframe;
	if (!state || !innermost_frame(&reader, state, &cframe) || !read_confirmed(&reader, state, &frames))
		return false;
	stack->read_at = reel_clock_now(CLOCK_MONOTONIC);
	REEL_EACH(frame, &frames.list) {
		if (frame->entry ? !reel_vec_push(&stack->frames, (struct reel_script_frame){ .entry = frame->entry }) :
				   !reel_cpython_code_add_call(&python->codes, memory, &python->layout,
							       python->exports.code_type, frame->code,
							       frame->instruction, stack))
			return false;
	}
	return true;
}
