/* Restores C's grouping to the expressions that libtraceevent has parsed. */
#include "printfmt/compiler.h"

#define CHOICE_LEVEL 1

/** Operands and operators in the order in which they were written. */
struct sequence {
	REEL_VEC(struct tep_print_arg *) items;
	size_t next;
	bool failed;
};

void reel_format_mark_groups(const char *format, struct reel_buffer *out)
{
	const char *at = strstr(format, "print fmt:");
	reel_buffer_add(out, format, at ? (size_t)(at - format) : strlen(format));
	for (char quote = 0, previous = ' '; at && *at; at++) {
		// After a name, a parenthesis opens a call's arguments. What follows a cast is kept anyway.
		if (!quote && strchr("(" REEL_DIGITS, *at) && !strchr(REEL_ALPHANUMERIC "_)", previous))
			reel_buffer_text(out, "(" REEL_GROUP_CAST ")");
		if (!quote && at[0] == '\'' && at[1] && at[2] == '\'') { // The parser would take 'F' for a name.
			reel_buffer_decimal(out, (uint8_t)at[1], 0, ' ');
			at += 2;
			continue;
		}
		reel_buffer_char(out, *at);
		if (quote && *at == '\\' && at[1])
			reel_buffer_char(out, *++at);
		else if (quote ? *at == quote : *at == '"' || *at == '\'')
			quote = quote ? 0 : *at;
		if (*at != ' ')
			previous = *at;
	}
}

static bool is_operator(const struct tep_print_arg *arg)
{
	return arg->type == TEP_PRINT_OP && strcmp(arg->op.op, "[") != 0;
}

/** How tightly it binds; 0 for what continues no expression. */
static unsigned level_of(const struct tep_print_arg *arg)
{
	static const char *const levels[][4] = {
		[CHOICE_LEVEL] = { "?" },
		{ "||" },
		{ "&&" },
		{ "|" },
		{ "^" },
		{ "&" },
		{ "==", "!=" },
		{ "<", "<=", ">", ">=" },
		{ "<<", ">>" },
		{ "+", "-" },
		{ "*", "/", "%" },
	};
	for (unsigned level = CHOICE_LEVEL; is_operator(arg) && level < REEL_COUNT(levels); level++)
		for (size_t i = 0; i < REEL_COUNT(levels[0]) && levels[level][i]; i++)
			if (strcmp(levels[level][i], arg->op.op) == 0)
				return level;
	return 0;
}

static void flatten(struct sequence *sequence, struct tep_print_arg *arg)
{
	if (!arg || arg->type == TEP_PRINT_NULL)
		return;
	if (is_operator(arg))
		flatten(sequence, arg->op.left);
	sequence->failed |= !reel_vec_push(&sequence->items, arg);
	if (is_operator(arg))
		flatten(sequence, arg->op.right);
}

static struct tep_print_arg *take(struct sequence *sequence)
{
	sequence->failed |= sequence->next == sequence->items.count;
	return sequence->failed ? NULL : sequence->items.items[sequence->next++];
}

static struct tep_print_arg *take_operand(struct sequence *sequence)
{
	struct tep_print_arg *arg = take(sequence);
	if (arg && is_operator(arg)) {
		arg->op.left = NULL;
		arg->op.right = take_operand(sequence);
	}
	return arg;
}

static struct tep_print_arg *take_expression(struct sequence *sequence, unsigned lowest);

static struct tep_print_arg *take_branches(struct sequence *sequence)
{
	struct tep_print_arg *first = take_expression(sequence, CHOICE_LEVEL), *colon = take(sequence);
	if (!colon || !is_operator(colon) || strcmp(colon->op.op, ":") != 0) {
		sequence->failed = true;
		return NULL;
	}
	colon->op.left = first;
	colon->op.right = take_expression(sequence, CHOICE_LEVEL);
	return colon;
}

static struct tep_print_arg *take_expression(struct sequence *sequence, unsigned lowest)
{
	struct tep_print_arg *left = take_operand(sequence);
	while (!sequence->failed && sequence->next < sequence->items.count) {
		struct tep_print_arg *infix = sequence->items.items[sequence->next];
		unsigned level = level_of(infix);
		if (level < lowest)
			break;
		sequence->next++;
		infix->op.left = left;
		infix->op.right =
			level == CHOICE_LEVEL ? take_branches(sequence) : take_expression(sequence, level + 1);
		left = infix;
	}
	return left;
}

const struct tep_print_arg *reel_format_regroup(const struct tep_print_arg *arg)
{
	struct sequence sequence = { 0 };
	flatten(&sequence, (struct tep_print_arg *)arg);
	const struct tep_print_arg *root = take_expression(&sequence, CHOICE_LEVEL);
	bool is_whole = !sequence.failed && sequence.next == sequence.items.count;
	reel_vec_release(&sequence.items);
	return is_whole ? root : NULL;
}
