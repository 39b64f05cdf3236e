#include "elf/probe_sites.h"

#include <inttypes.h>

#include "base/units.h"
#include "elf/demangle.h"
#include "elf/function_walk.h"

/* Tail calls are followed into this many functions, and until a probe has this many places. */
#define MAX_FOLLOWED 32
#define MAX_FOLLOWED_PLACES 64

struct addresses {
	REEL_VEC(uint64_t) list;
};

static void addresses_release(struct addresses *addresses)
{
	reel_vec_release(&addresses->list);
}

static bool has_address(const struct addresses *addresses, uint64_t address)
{
	REEL_EACH(each, &addresses->list)
		if (*each == address)
			return true;
	return false;
}

/* Functions by name */

bool reel_probe_function_name(const struct reel_code_symbol *symbol, struct reel_buffer *name)
{
	static const char *const copies[] = { "@@", ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
	const char *cold = strstr(symbol->name, ".cold");
	name->size = 0;
	reel_demangle(symbol->name, name);
	const char *text = reel_buffer_string(name);
	for (size_t i = 0; i < REEL_COUNT(copies); i++) {
		const char *suffix = strstr(text, copies[i]);
		name->size = suffix ? REEL_MIN(name->size, (size_t)(suffix - text)) : name->size;
	}
	reel_buffer_text(name, symbol->is_plt ? "@plt" : "");
	return !(cold && strchr(".", cold[strlen(".cold")])) && !strstr(symbol->name, ".part.");
}

static struct reel_error *no_function(const struct reel_code *code, const char *name)
{
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_LOCAL(reel_buffer) plain = { 0 };
	REEL_EACH(symbol, &code->symbols)
		if (reel_probe_function_name(symbol, &plain) && !symbol->is_plt)
			REEL_TRY_ALLOC(reel_names_add(&names, "%s", reel_buffer_string(&plain)));
	return reel_probe_not_found(
		"function", name, &names,
		"it may be inlined, stripped or in a library; 'perfreel list uprobe:PATH' names the others");
}

static struct reel_error *add_start(const struct reel_code *code, const struct reel_code_symbol *symbol,
				    uint64_t offset, struct addresses *starts)
{
	unsigned machine = code->file->header.e_machine;
	uint64_t address = symbol->start;
	if (symbol->is_indirect)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "'%s' only picks an implementation when the program starts; "
				      "probe that one, by the name that 'perfreel report' shows",
				      symbol->name);
	if (offset && offset >= symbol->size)
		return reel_error_new(REEL_ERR_USAGE, "the function is only %" PRIu64 " bytes long", symbol->size);
	if (machine == EM_ARM && address & 1)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the kernel cannot probe Thumb code");
	// On POWER, calls from within the file skip the function's first instructions.
	if (machine == EM_PPC64 && !offset)
		address += PPC64_LOCAL_ENTRY_OFFSET(symbol->other);
	if (symbol->is_label && !symbol->size) // It may as well be the name of a table.
		REEL_TRY(reel_check_probe_address(code, address, false));
	REEL_TRY_ALLOC(has_address(starts, address) || starts->list.count > REEL_MAX_PROBE_PLACES ||
		       reel_vec_push(&starts->list, address));
	return NULL;
}

static struct reel_error *find_starts(const struct reel_code *code, const char *name, uint64_t offset,
				      struct addresses *starts)
{
	if (!strncmp(name, "0x", 2)) {
		uint64_t address, unused;
		REEL_TRY(reel_parse_number(name, UINT64_MAX, &address));
		REEL_TRY(reel_code_offset(code, address, true, &unused));
		REEL_TRY(reel_check_probe_address(code, address, false));
		REEL_TRY_ALLOC(reel_vec_push(&starts->list, address));
		return NULL;
	}
	REEL_LOCAL(reel_buffer) plain = { 0 };
	// An outdated version often calls the present one, so it is taken only if there is no other.
	for (int is_outdated = 0; is_outdated <= 1 && !starts->list.count; is_outdated++)
		REEL_EACH(symbol, &code->symbols)
			if (symbol->is_outdated == is_outdated &&
			    ((!symbol->is_plt && !strcmp(symbol->name, name)) ||
			     (reel_probe_function_name(symbol, &plain) && !strcmp(reel_buffer_string(&plain), name))))
				REEL_TRY(add_start(code, symbol, offset, starts));
	return starts->list.count ? NULL : no_function(code, name);
}

static bool is_inside(const struct reel_code *code, uint64_t address)
{
	struct reel_code_range range;
	return reel_code_range_at(code, address, &range) && (range.start != address || strstr(range.name, ".cold"));
}

/* Returns */

struct exit_search {
	const struct reel_code *code;	  // Borrowed.
	struct reel_probe_places *places; // Borrowed.
	struct addresses walked;	  // The probed functions, and then those that tail calls were followed into.
	size_t probed_count, attempts;
	struct addresses jumped_to;
	REEL_VEC(struct reel_probe_place) tail_calls; // The jumps; `function` is the target.
};

static void exit_search_release(struct exit_search *search)
{
	addresses_release(&search->walked);
	addresses_release(&search->jumped_to);
	reel_vec_release(&search->tail_calls);
}

static struct reel_error *add_exits(struct exit_search *search, uint64_t function, unsigned flags)
{
	REEL_LOCAL(reel_function_walk) walk = { 0 };
	REEL_TRY(reel_function_walk(search->code, reel_function_entry(search->code, function), &walk));
	if (flags && search->places->list.count + walk.exits.count > MAX_FOLLOWED_PLACES)
		return reel_error_new(REEL_ERR_LIMIT, "too many returns");
	REEL_TRY_ALLOC(!walk.repeats_entry || reel_vec_push(&search->jumped_to.list, function));
	REEL_EACH(exit, &walk.exits) {
		struct reel_probe_place place = { .address = exit->address, .function = function, .flags = flags };
		if (exit->address == function) // The entry's probe may fire second, and then stands for the whole call.
			place.flags |= REEL_PLACE_LEAVES;
		if (exit->kind != REEL_EXIT_RETURN)
			place.flags |= REEL_PLACE_TAIL_CALL;
		// A probe on a branch would also fire when it is not taken, so the target has to do.
		if (exit->kind == REEL_EXIT_BRANCH)
			place = (struct reel_probe_place){ .address = exit->target,
							   .flags = REEL_PLACE_TAIL_CALL | REEL_PLACE_SHARED };
		if (exit->kind < REEL_EXIT_JUMP) {
			REEL_TRY(reel_probe_place_add(search->code, place, search->places));
			continue;
		}
		place.function = exit->target;
		REEL_TRY_ALLOC(reel_vec_push(&search->tail_calls, place));
	}
	return NULL;
}

/** Adds the returns of the jump's target. If those cannot be had, the jump itself is the end. */
static struct reel_error *follow_tail_call(struct exit_search *search, struct reel_probe_place jump)
{
	struct reel_code_range range;
	uint64_t target = jump.function;
	REEL_TRY_ALLOC(reel_vec_push(&search->jumped_to.list, target));
	if (has_address(&search->walked, target))
		return NULL;
	bool is_stub = reel_code_is_stub(search->code, target);
	if (!is_stub && search->attempts++ < MAX_FOLLOWED) {
		size_t place_count = search->places->list.count, call_count = search->tail_calls.count;
		REEL_AUTO(reel_error) error = add_exits(search, target, REEL_PLACE_SHARED);
		REEL_TRY_ALLOC(error ? error->code != REEL_ERR_NOMEM : reel_vec_push(&search->walked.list, target));
		if (!error)
			return NULL;
		search->places->list.count = place_count;
		search->tail_calls.count = call_count;
	}
	// Compilers branch to the end of a function for cases that cannot happen. No code lies there.
	if (jump.address == target && !is_stub && !reel_code_range_at(search->code, target, &range))
		return NULL;
	return reel_probe_place_add(search->code, jump, search->places);
}

static struct reel_error *find_exits(struct exit_search *search)
{
	search->probed_count = search->walked.list.count;
	for (size_t i = 0; i < search->probed_count; i++)
		REEL_TRY(add_exits(search, search->walked.list.items[i], 0));
	for (size_t i = 0; i < search->tail_calls.count; i++)
		REEL_TRY(follow_tail_call(search, search->tail_calls.items[i]));
	return NULL;
}

/** Searches for the bytes of direct calls. A match that is no instruction is no return address either. */
static struct reel_error *find_other_callers(const struct exit_search *search, const struct reel_elf_segment *segment)
{
	enum { STEP = 1 << 16, X86_CALL = 0xe8, X86_CALL_SIZE = 5, ARM64_CALL = 0x25 };
	const struct addresses followed = { { search->walked.list.items + search->probed_count,
					      search->walked.list.count - search->probed_count, 0 } };
	bool is_arm = search->code->file->header.e_machine == EM_AARCH64;
	size_t length = is_arm ? sizeof(uint32_t) : X86_CALL_SIZE;
	REEL_AUTO_FREE uint8_t *bytes = malloc(STEP + length);
	REEL_TRY_ALLOC(bytes);
	for (uint64_t done = 0; done < segment->file_size; done += STEP) {
		size_t size = REEL_MIN(STEP + length, segment->file_size - done);
		if (!reel_code_read(search->code, segment->address + done, bytes, size))
			break;
		for (size_t at = 0; at + length <= size; at += is_arm ? length : 1) {
			const uint8_t *candidate =
				is_arm ? bytes + at : memchr(bytes + at, X86_CALL, size - length + 1 - at);
			if (!candidate)
				break;
			at = (size_t)(candidate - bytes);
			uint32_t word = reel_load32(bytes + at + !is_arm, REEL_HOST_BIG_ENDIAN);
			if (is_arm && word >> 26 != ARM64_CALL)
				continue;
			uint64_t next = segment->address + done + at + length;
			uint64_t target = is_arm ? next - length + (uint64_t)((int32_t)(word << 6) / 16) :
						   next + (uint64_t)(int32_t)word;
			if (has_address(&followed, target))
				REEL_TRY_ALLOC(reel_table_put(&search->places->other_callers, next));
		}
	}
	return NULL;
}

static struct reel_error *check_returning(const struct reel_code *code, uint64_t start)
{
	struct reel_code_range range;
	if (is_inside(code, start))
		return reel_error_new(REEL_ERR_USAGE, "a return probe needs the start of a function");
	if (reel_code_range_at(code, start, &range) && range.is_go &&
	    (!code->go_uses_registers || strstr(range.name, ".abi0")))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "no register names the goroutine in Go's assembly code, or before Go 1.18");
	return NULL;
}

struct reel_error *reel_probe_find_returns(const struct reel_code *code, const char *name,
					   struct reel_probe_places *places)
{
	REEL_LOCAL(exit_search) search = { .code = code, .places = places };
	REEL_TRY(find_starts(code, name, 0, &search.walked));
	REEL_EACH(start, &search.walked.list)
		REEL_TRY(check_returning(code, *start));
	REEL_TRY(find_exits(&search));
	places->first_function = search.walked.list.items[0];
	if (!places->list.count)
		return reel_error_new(REEL_ERR_USAGE, "the function never returns");
	// If a followed function can jump back, a call of it may end as a call of the probed one.
	for (size_t i = 0; i < search.probed_count; i++)
		if (has_address(&search.jumped_to, search.walked.list.items[i]))
			return NULL;
	REEL_EACH(segment, &code->file->segments)
		if (segment->is_executable && search.walked.list.count > search.probed_count)
			REEL_TRY(find_other_callers(&search, segment));
	return NULL;
}

/* Entries */

struct reel_error *reel_probe_find_entries(const struct reel_code *code, const char *name, uint64_t offset,
					   struct reel_probe_places *places)
{
	REEL_LOCAL(reel_probe_places) exits = { 0 };
	REEL_LOCAL(exit_search) search = { .code = code, .places = &exits };
	REEL_TRY(find_starts(code, name, offset, &search.walked));
	reel_error_free(find_exits(&search)); // An entry can be probed without knowing the exits.
	for (size_t i = 0; i < search.probed_count; i++) {
		uint64_t start = search.walked.list.items[i];
		struct reel_probe_place place = { .address = start + offset, .function = start };
		if (offset)
			REEL_TRY(reel_check_probe_address(code, place.address, false));
		if (offset || is_inside(code, start))
			place.flags = REEL_PLACE_INSIDE;
		else if (has_address(&search.jumped_to, start))
			place.flags = REEL_PLACE_REPEATS;
		if (!(place.flags & REEL_PLACE_INSIDE))
			place.address = reel_function_entry(code, start);
		REEL_EACH(exit, &exits.list)
			if (exit->address == place.address && !(place.flags & REEL_PLACE_INSIDE))
				place.flags |= REEL_PLACE_LEAVES | (exit->flags & REEL_PLACE_TAIL_CALL);
		REEL_TRY(reel_probe_place_add(code, place, places));
	}
	return NULL;
}

/** Newer compilers of Rust put a namespace around the names of its runtime, and mangle them. */
static const char *runtime_name(const char *symbol)
{
	const char *rust = strncmp(symbol, "_R", 2) ? NULL : strstr(symbol, "__rustc10rust_panic");
	return rust ? rust + strlen("__rustc10") : symbol;
}

struct reel_error *reel_probe_find_unwinding(const struct reel_code *code, struct reel_probe_places *places)
{
	static const char *const names[] = { "__cxa_begin_catch", "__cxa_throw", "__cxa_rethrow",
					     "longjmp",		  "_longjmp",	 "siglongjmp",
					     "__longjmp_chk",	  "rust_panic",	 "runtime.gopanic" };
	REEL_EACH(symbol, &code->symbols) {
		for (size_t i = 0; i < REEL_COUNT(names); i++) {
			if (symbol->is_label || symbol->is_indirect ||
			    strcmp(runtime_name(symbol->name), names[i]) != 0)
				continue;
			struct reel_probe_place place = { .address = reel_function_entry(code, symbol->start),
							  .function = symbol->start,
							  .flags = !i			       ? REEL_PLACE_CATCH :
								   strstr(names[i], "longjmp") ? REEL_PLACE_LONGJMP :
												 0 };
			REEL_TRY(reel_probe_place_add(code, place, places));
		}
	}
	return NULL;
}
