/* What the parser, the binder and the evaluator of expressions share. */
#pragma once

#include "base/arena.h"
#include "base/scanner.h"
#include "expr/expr.h"
#include "format/tracing.h"

enum reel_expr_op {
	REEL_OP_CONSTANT,
	REEL_OP_NAME, // Binding turns it into a constant, or into one of the following.
	REEL_OP_EXTRA,
	REEL_OP_NUMBER_FIELD,
	REEL_OP_TEXT_FIELD,
	REEL_OP_ELEMENT,
	REEL_OP_TID,
	REEL_OP_PID,
	REEL_OP_CPU,
	REEL_OP_COMM,
	REEL_OP_TIME,
	REEL_OP_PERIOD,
	REEL_OP_IP,
	REEL_OP_ADDR,
	REEL_OP_WEIGHT,
	REEL_OP_KERNEL,
	REEL_OP_STACK, // Has no value of its own: it is the left operand of a comparison, made with each function.

	REEL_OP_NOT, // From here on they have a left operand,
	REEL_OP_NEGATE,
	REEL_OP_INVERT,

	REEL_OP_OR, // and from here on a right one too.
	REEL_OP_AND,
	REEL_OP_EQUAL,
	REEL_OP_UNEQUAL,
	REEL_OP_LESS,
	REEL_OP_LESS_OR_EQUAL,
	REEL_OP_GREATER,
	REEL_OP_GREATER_OR_EQUAL,
	REEL_OP_MATCHES,
	REEL_OP_MISMATCHES,
	REEL_OP_BIT_OR, // The rest is arithmetic.
	REEL_OP_BIT_XOR,
	REEL_OP_BIT_AND,
	REEL_OP_SHIFT_LEFT,
	REEL_OP_SHIFT_RIGHT,
	REEL_OP_ADD,
	REEL_OP_SUBTRACT,
	REEL_OP_MULTIPLY,
	REEL_OP_DIVIDE,
	REEL_OP_REMAINDER,
};

/** Nodes lie in one array, each after its operands, with the root last. */
struct reel_expr_node {
	enum reel_expr_op op;
	enum reel_datum_kind kind; // Of its result; set by binding.
	uint16_t left, right;
	size_t place; // In the source, for messages.
	struct reel_datum constant;
	const char *name; // Owned by the expression.
	bool has_index;
	uint32_t index;			// Of an array's element, or of an extra.
	const struct reel_field *field; // Borrowed from the event.
};

struct reel_expr {
	REEL_VEC(struct reel_expr_node) nodes;
	REEL_VEC(const char *) names;
	const char *source; // All that was given to the parser. It and the other strings are in the arena.
	const char *text;
	struct reel_arena arena;
};

struct reel_formula {
	size_t count;
	struct reel_expr_node nodes[];
};

/* Words. Each reads at source[*at], and moves *at past what it has read. */

/** The length of the name at `text`, or 0. */
size_t reel_expr_name_length(const char *text);
struct reel_error *reel_expr_read_number(const char *source, size_t *at, uint64_t *number);
struct reel_error *reel_expr_read_string(const char *source, size_t *at, struct reel_buffer *text);
