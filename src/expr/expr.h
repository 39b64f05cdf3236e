/*
 * The one expression language: --where, the conditions and keys of spans, and triggers. docs/selectors.md describes it.
 * Parsing gives an array of nodes, each after its operands. Binding copies them for one event, turns names into field
 * offsets and checks the types. The result, a formula, never changes, so any number of threads may evaluate it.
 */
#pragma once

#include "format/record.h"
#include "tasks/tasks.h"

#define REEL_EXPR_MAX_NODES 512
#define REEL_EXPR_MAX_DEPTH 32

enum reel_datum_kind {
	REEL_DATUM_NONE, // The sample lacks the field, or the arithmetic has no result. Neither true nor false.
	REEL_DATUM_NUMBER,
	REEL_DATUM_TEXT,
};

/** A value. Numbers run from INT64_MIN to UINT64_MAX, so signed and unsigned fields compare as they should. */
struct reel_datum {
	enum reel_datum_kind kind;
	bool is_negative;
	uint64_t number;	// In two's complement.
	struct reel_bytes text; // Borrowed from the record, the tasks, the event or the expression. No NUL follows.
};

static inline struct reel_datum reel_datum_unsigned(uint64_t number)
{
	return (struct reel_datum){ .kind = REEL_DATUM_NUMBER, .number = number };
}

static inline struct reel_datum reel_datum_signed(int64_t number)
{
	return (struct reel_datum){ .kind = REEL_DATUM_NUMBER, .is_negative = number < 0, .number = (uint64_t)number };
}

/** Orders by kind, and then numbers by value and texts by their bytes. */
static inline int reel_datum_compare(const struct reel_datum *a, const struct reel_datum *b)
{
	if (a->kind != b->kind)
		return REEL_COMPARE(a->kind, b->kind);
	if (a->kind != REEL_DATUM_TEXT)
		return a->is_negative != b->is_negative ? b->is_negative - a->is_negative :
							  REEL_COMPARE(a->number, b->number);
	size_t shared = REEL_MIN(a->text.size, b->text.size);
	int order = shared ? memcmp(a->text.data, b->text.data, shared) : 0;
	return order ? order : REEL_COMPARE(a->text.size, b->text.size);
}

/** NULL gives no value. */
static inline struct reel_datum reel_datum_string(const char *text)
{
	if (!text)
		return (struct reel_datum){ .kind = REEL_DATUM_NONE };
	return (struct reel_datum){ .kind = REEL_DATUM_TEXT, .text = { (const uint8_t *)text, strlen(text) } };
}

/** Appends the value for people to read: decimal, escaped text, or "-" for none. */
void reel_datum_print(const struct reel_datum *datum, struct reel_buffer *out);

/* Parsing. Errors are REEL_ERR_USAGE, and quote the place. */

struct reel_expr;

/** All of `text` must be one expression. Keeps no pointer into it. */
struct reel_error *reel_expr_parse(const char *text, struct reel_expr **expr);
/**
 * Parses from text[*position] for as long as the expression goes on, and moves *position to the next character that
 * is not blank. So it stops at "->", a comma, a semicolon, an unmatched ")" or a word such as "for".
 */
struct reel_error *reel_expr_parse_prefix(const char *text, size_t *position, struct reel_expr **expr);
void reel_expr_free(struct reel_expr *expr);
REEL_DEFINE_AUTO(reel_expr)

/** Its source, without blanks around it. */
const char *reel_expr_text(const struct reel_expr *expr);
/**
 * The distinct names in it, from index 0 until NULL: "bytes", "@tid". A name may hold '.' and ':'. What looks like a
 * call, such as "p99(req, 5s)", is one name too, spelled as typed, for a caller to supply as an extra.
 */
const char *reel_expr_name(const struct reel_expr *expr, size_t index);

/* Binding */

/** A value that the caller supplies. It hides a field or an @ name that is spelled the same. */
struct reel_expr_extra {
	const char *name;
	bool is_text;
};

/** A zeroed scope has no extras, and refuses a name that the event lacks. */
struct reel_expr_scope {
	const struct reel_expr_extra *extras;
	size_t extra_count;
	bool allow_missing; // A name that the event lacks has no value, instead of being an error.
};

/** An expression fitted to one event's layout. Immutable. It borrows the expression and the event. */
struct reel_formula;

/** `scope` may be NULL. So may `event`, for an expression of extras alone. Unknown names and wrong types fail. */
struct reel_error *reel_expr_bind(const struct reel_expr *expr, const struct reel_event *event,
				  const struct reel_expr_scope *scope, struct reel_formula **formula);
void reel_formula_free(struct reel_formula *formula);
REEL_DEFINE_AUTO(reel_formula)

/** Fails, as binding would, for a name that none of the events has. For use along with allow_missing. */
struct reel_error *reel_expr_check_names(const struct reel_expr *expr, const struct reel_event *const *events,
					 size_t count);
/** What it gives whenever it has a value; REEL_DATUM_NONE if it never has one. */
enum reel_datum_kind reel_formula_kind(const struct reel_formula *formula);

/* Evaluation */

struct reel_subject {
	const struct reel_record *record; // A sample of the formula's event; NULL if it was bound to none.
	const struct reel_tasks *tasks;	  // For @comm, which is looked up only when it is needed. May be NULL.
	const struct reel_datum *extras;  // In the order of the scope's.
};

struct reel_datum reel_formula_value(const struct reel_formula *formula, const struct reel_subject *subject);
/** Whether the value is a number other than 0, or a text that is not empty. */
bool reel_formula_holds(const struct reel_formula *formula, const struct reel_subject *subject);
