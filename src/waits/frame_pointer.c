#include "waits/frame_pointer.h"

#include <sys/mman.h>

#include "os/blocked_thread.h"

#define WORD UINT64_C(8)
#define UNKNOWN_SIZE UINT64_MAX
#define MAX_FRAME REEL_KIB(256)
/** Between a function's locals and its frame record: the registers that it saved, and arguments that it pushed. */
#define MAX_PUSHED (10 * WORD)

enum { MAX_CANDIDATES = 256, MAX_PROLOGUE = 160, MAX_CODE = 8192, CHECKED_CALLS = 4, CALL_BYTES = 8 };

enum call { NO_CALL, INDIRECT_CALL, DIRECT_CALL };

#if defined(__x86_64__)

static enum call decode_call(const uint8_t *end, uint64_t address, uint64_t *target)
{
	enum { CALL_RELATIVE = 0xe8, GROUP_5 = 0xff, EXTENSION = 0x38, CALL_EXTENSION = 0x10, SIB = 4, NO_BASE = 5 };
	if (end[-5] == CALL_RELATIVE) {
		*target = address + (uint64_t)(int32_t)reel_load32(end - 4, false);
		return DIRECT_CALL;
	}
	for (int length = 2; length < CALL_BYTES; length++) {
		int operand = end[1 - length], mode = operand >> 6, base = operand & 7;
		bool has_sib = mode != 3 && base == SIB;
		base = has_sib && length > 2 ? end[2 - length] & 7 : base;
		int displacement = mode == 1 ? 1 : mode == 2 || (!mode && base == NO_BASE) ? 4 : 0;
		if (end[-length] == GROUP_5 && (operand & EXTENSION) == CALL_EXTENSION &&
		    length == 2 + has_sib + displacement)
			return INDIRECT_CALL;
	}
	return NO_CALL;
}

/** What the prologue takes from the stack pointer for locals: one `sub`, or several with a probe after each. */
static uint64_t locals_size(const uint8_t *code, size_t size)
{
	static const char probe[] = "\x48\x83\x0c\x24\x00";
	for (size_t at = 0; at + 3 <= size; at++) // A register is subtracted, as for alloca.
		if ((code[at] & 0xfb) == 0x48 && code[at + 1] == 0x29 && (code[at + 2] & 0xc7) == 0xc4)
			return UNKNOWN_SIZE;
	size = REEL_MIN(size, MAX_PROLOGUE);
	uint64_t total = 0;
	for (size_t at = 0; at + 7 <= size; at++) {
		bool is_long = !memcmp(code + at, "\x48\x81\xec", 3);
		if (!is_long && memcmp(code + at, "\x48\x83\xec", 3) != 0)
			continue;
		int32_t amount = is_long ? (int32_t)reel_load32(code + at + 3, false) : (int8_t)code[at + 3];
		total += (uint64_t)REEL_MAX(amount, 0);
		if (at + 7 + sizeof probe > size || memcmp(code + at + 7, probe, sizeof probe - 1) != 0)
			break;
	}
	return total;
}

#else

/** For arm64, the only other architecture whose stacks are walked. */
static enum call decode_call(const uint8_t *end, uint64_t address, uint64_t *target)
{
	uint32_t instruction = reel_load32(end - 4, REEL_HOST_BIG_ENDIAN);
	*target = address - 4 + (uint64_t)((int32_t)(instruction << 6) >> 4);
	if (instruction >> 26 == 0x25) // BL.
		return DIRECT_CALL;
	return (instruction & 0xfefff000) == 0xd63f0000 ? INDIRECT_CALL :
							  NO_CALL; // BLR, with or without authentication.
}

/** The frame record lies below the locals. */
static uint64_t locals_size(const uint8_t *code, size_t size)
{
	(void)code, (void)size;
	return 0;
}

#endif

/** 0 if it is not known. */
static uint64_t function_start(const struct reel_blocked_code *code, uint64_t address)
{
	return reel_unwinder_function(code->unwinder, code->pid, code->maps, address, NULL);
}

enum evidence { IS_NO_RETURN, IS_FROM_OTHER, IS_POSSIBLE, IS_CERTAIN };

/** Whether the instruction before `address` called the function at `start`. A tail call makes it seem not to have. */
static enum evidence judge_return(const struct reel_blocked_code *code, uint64_t address, uint64_t start)
{
	const struct reel_mapping *mapping = reel_maps_find(code->maps, address - 1);
	uint8_t before[CALL_BYTES];
	if (!mapping || mapping->misc & REEL_MISC_MMAP_DATA ||
	    reel_thread_memory_read(code->tid, address - sizeof before, before, sizeof before) != sizeof before)
		return IS_NO_RETURN;
	uint64_t target = 0;
	enum call call = decode_call(before + sizeof before, address, &target);
	if (call != DIRECT_CALL || !start)
		return call ? IS_POSSIBLE : IS_NO_RETURN;
	if (target == start)
		return IS_CERTAIN;
	// Only a function with a name is known not to be a stub that leads to the one at `start`.
	REEL_LOCAL(reel_buffer) name = { 0 };
	bool is_function = reel_unwinder_function(code->unwinder, code->pid, code->maps, target, &name) == target &&
			   name.size && !strstr(reel_buffer_string(&name), "@plt");
	return is_function ? IS_FROM_OTHER : IS_POSSIBLE;
}

/** An old chain of records joins the live one at a call that went to another function. */
static bool has_sound_calls(const struct reel_blocked_code *code, const struct reel_walk *walk, size_t first)
{
	for (size_t i = first; i < first + CHECKED_CALLS && i + 1 < walk->frames.count; i++) {
		uint64_t start = function_start(code, walk->frames.items[i].ip - 1);
		if (judge_return(code, walk->frames.items[i + 1].ip, start) == IS_FROM_OTHER)
			return false;
	}
	return true;
}

static bool walks_whole(const struct reel_blocked_code *code, struct reel_user_state *thread, uint64_t fp,
			struct reel_walk *walk)
{
	thread->fp = fp;
	reel_unwinder_walk(code->unwinder, code->pid, code->maps, thread, walk);
	return walk->is_whole;
}

void reel_frame_pointer_recover(const struct reel_blocked_code *code, struct reel_user_state *thread,
				struct reel_walk *walk)
{
	size_t last = walk->frames.count - 1;
	struct reel_walked_frame frame = walk->frames.items[last];
	uint64_t start = function_start(code, frame.ip - (last > 0)), locals = UNKNOWN_SIZE;
	uint8_t body[MAX_CODE];
	if (start)
		locals = locals_size(
			body, reel_thread_memory_read(code->tid, start, body, REEL_MIN(frame.ip - start, sizeof body)));
	uint64_t lowest = frame.sp - thread->sp + (locals == UNKNOWN_SIZE ? 0 : locals), fallback = 0;
	uint64_t end =
		REEL_MIN(reel_add_saturating(lowest, MAX_FRAME), reel_sub_saturating(thread->stack.size, 2 * WORD - 1));
	for (uint64_t at = lowest, candidates = 0; at < end && candidates < MAX_CANDIDATES; at += WORD) {
		enum evidence evidence = judge_return(code, reel_load64(thread->stack.data + at + WORD, false), start);
		if (evidence == IS_NO_RETURN)
			continue;
		candidates++;
		if (evidence == IS_CERTAIN) {
			walks_whole(code, thread, thread->sp + at, walk);
			return;
		}
		// A frame of a fixed size has its record just above its locals, where no old one can be.
		if (locals != UNKNOWN_SIZE && at - lowest <= MAX_PUSHED &&
		    walks_whole(code, thread, thread->sp + at, walk))
			return;
		if (!fallback && evidence == IS_POSSIBLE && walks_whole(code, thread, thread->sp + at, walk))
			fallback = thread->sp + at;
	}
	if (!fallback || !walks_whole(code, thread, fallback, walk) || !has_sound_calls(code, walk, last))
		walks_whole(code, thread, 0, walk);
}
