/* Where a value is at the moment of a hit, in the words of tracefs: "%di", "+8(%sp)", "$arg2". */
#pragma once

#include "capture/probe_fields.h"
#include "elf/probe_sites.h"

struct reel_operand {
	struct reel_label fetch; // "" for a constant.
	uint64_t constant;
	struct reel_value_type type; // Its size is 0 if nothing tells.
};

/** One place of a probe. All pointers are borrowed. */
struct reel_operand_scope {
	enum reel_probe_kind kind;
	const struct reel_code *code; // NULL in the kernel.
	const struct reel_probe_place *place;
	const struct reel_parameters *parameters;
};

/** `source` is "argN", "retval" or a parameter's name. */
struct reel_error *reel_operand_find(const struct reel_operand_scope *scope, const char *source,
				     struct reel_operand *operand);
/** Appends what could stand in the braces, with commas between: "arg1:s32, arg2:u64". */
void reel_operands_describe(const struct reel_operand_scope *scope, struct reel_buffer *out);
