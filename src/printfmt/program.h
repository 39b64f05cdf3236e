/*
 * A tracepoint's print format is a printf string with C expressions as its arguments. It is compiled once into a
 * program: steps for the string, and terms for the expressions. Formats and samples both come from a recording, so the
 * parser limits its depth, and a program reaches a sample's raw data only through checked fields. A compiled program is
 * read-only, and any number of threads may run it. libtraceevent is not used: its parser crashes on some formats and
 * loses parentheses, and its printer trusts every offset in a sample.
 */
#pragma once

#include "base/table.h"
#include "format/record.h"
#include "format/tracing.h"

#define REEL_PROGRAM_MAX_TERMS 16384
#define REEL_PROGRAM_MAX_WIDTH 1024
#define REEL_PROGRAM_MAX_OUTPUT REEL_KIB(256)

enum reel_term_op {
	REEL_TERM_CONSTANT, // `value`. An entry of a table has a text too.
	REEL_TERM_FIELD,
	REEL_TERM_LENGTH,  // Of `field`, in bytes.
	REEL_TERM_ELEMENT, // field[a], with elements of the type of the term.
	REEL_TERM_CHOICE,  // a ? b : c, of numbers or of texts.

	REEL_TERM_CAST, // From here on they depend on a and b alone.
	REEL_TERM_NOT,
	REEL_TERM_INVERT,
	REEL_TERM_OR,
	REEL_TERM_AND,
	REEL_TERM_EQUAL,
	REEL_TERM_UNEQUAL,
	REEL_TERM_LESS,
	REEL_TERM_LESS_OR_EQUAL,
	REEL_TERM_GREATER,
	REEL_TERM_GREATER_OR_EQUAL,
	REEL_TERM_BIT_OR,
	REEL_TERM_BIT_XOR,
	REEL_TERM_BIT_AND,
	REEL_TERM_SHIFT_LEFT,
	REEL_TERM_SHIFT_RIGHT,
	REEL_TERM_ADD,
	REEL_TERM_SUBTRACT,
	REEL_TERM_MULTIPLY,
	REEL_TERM_DIVIDE,
	REEL_TERM_REMAINDER,

	REEL_TERM_LITERAL,	 // From here on they give text.
	REEL_TERM_STRING,	 // `field`, up to a NUL.
	REEL_TERM_KERNEL_STRING, // The constant string at address a.
	REEL_TERM_FLAGS,	 // The names of a's bits, from the table b to c, with its text between them.
	REEL_TERM_SYMBOL,	 // The name of a, from the table b to c.
	REEL_TERM_HEX,		 // The first a bytes of `field`, with its text between them.
	REEL_TERM_ARRAY,	 // The first a elements of `field`, of b bytes each.
	REEL_TERM_BITMASK,
	REEL_TERM_CPU_LIST,
};

/** A stretch of the program's text. */
struct reel_excerpt {
	uint32_t start, size;
};

/** Operands come before the terms that use them. Term 0 is the constant 0, and also stands for "none". */
struct reel_term {
	uint8_t op;
	uint8_t size, is_signed; // The C type in which it is calculated.
	uint8_t depth;		 // Of the tree of its operands.
	uint32_t a, b, c;
	uint32_t field; // An index into the tracepoint's fields.
	struct reel_excerpt text;
	uint64_t value;
};

enum reel_step_flag {
	REEL_STEP_LEFT = 1,
	REEL_STEP_ZEROS = 2,
	REEL_STEP_PREFIX = 4,
	REEL_STEP_PLUS = 8,
	REEL_STEP_BLANK = 16,
};

/** Plain text, and the conversion that follows it. */
struct reel_step {
	struct reel_excerpt text;
	char conversion; // As for printf; 0 if there is none.
	char style[7];	 // What follows %p, with a NUL.
	uint8_t flags, size;
	uint32_t width, precision, argument; // Terms.
};

struct reel_program {
	REEL_VEC(struct reel_term) terms;
	REEL_VEC(struct reel_step) steps;
	struct reel_buffer text;
};

void reel_program_release(struct reel_program *program);

/** Fills a zeroed program. One whose format cannot be used is left without steps. `long_size` is 4 or 8. */
struct reel_error *reel_program_compile(const struct reel_tracepoint *tracepoint, unsigned long_size,
					struct reel_program *program);

/** Cuts a number to a C type, and extends it again by that type's sign. */
static inline uint64_t reel_term_fit(uint64_t value, unsigned size, bool is_signed)
{
	unsigned spare = 64 - 8 * size;
	return is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

/** For the terms from CAST to REMAINDER. False for a division by zero. */
bool reel_term_calculate(const struct reel_term *term, uint64_t a, uint64_t b, uint64_t *result);

/** What a program runs on. */
struct reel_program_input {
	const struct reel_tracepoint *tracepoint;
	struct reel_bytes raw;
	const struct reel_table *kernel_strings; // From addresses to strings.
	unsigned long_size;
	/** Gives the name of the kernel function at an address, and the offset in it; or NULL. It may be NULL itself.
	 */
	const char *(*name_function)(const void *context, uint64_t address, uint64_t *offset);
	const void *context;
};

/** Appends text that is not yet escaped. False, with part of it written, if the raw data does not fit the format. */
bool reel_program_run(const struct reel_program *program, const struct reel_program_input *input,
		      struct reel_buffer *out);

/** Whether %p with this style shows the bytes that its argument points to: an IP or MAC address, or a UUID. */
bool reel_style_is_address(const char *style);
/** False if there are too few bytes, or the style is not known. */
bool reel_address_print(const char *style, struct reel_bytes bytes, bool swap, struct reel_buffer *out);
