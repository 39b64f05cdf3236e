#include "printfmt/parse.h"

#define BLANKS " \t\r\n"
#define NAME_CHARACTERS REEL_ALPHANUMERIC "_"

/** A name, or the words of a type. One that does not fit is cut, and then matches nothing. */
struct name {
	char text[128];
};

static uint32_t expression(struct reel_compiler *compiler);
static uint32_t unary(struct reel_compiler *compiler);

/* Tokens */

static char peek(struct reel_compiler *compiler)
{
	compiler->next = compiler->failed ? "" : compiler->next + strspn(compiler->next, BLANKS);
	return *compiler->next;
}

static bool take(struct reel_compiler *compiler, const char *token)
{
	if (peek(compiler) != *token || strncmp(compiler->next, token, strlen(token)) != 0)
		return false;
	compiler->next += strlen(token);
	return true;
}

static void expect(struct reel_compiler *compiler, const char *token)
{
	compiler->failed |= !take(compiler, token);
}

static struct name take_characters(struct reel_compiler *compiler, const char *characters)
{
	struct name name = { "" };
	size_t length = peek(compiler) ? strspn(compiler->next, characters) : 0;
	memcpy(name.text, compiler->next, REEL_MIN(length, sizeof name.text - 1));
	compiler->next += length;
	return name;
}

void reel_parse_print_string(struct reel_compiler *compiler, struct reel_buffer *text)
{
	do {
		expect(compiler, "\"");
		const char *start = compiler->next;
		while (*compiler->next && *compiler->next != '"')
			compiler->next += compiler->next[0] == '\\' && compiler->next[1] ? 2 : 1;
		reel_buffer_add(text, start, (size_t)(compiler->next - start));
		expect(compiler, "\"");
	} while (peek(compiler) == '"');
	compiler->lacks_memory |= text->failed;
}

/* Operands */

static uint32_t string_literal(struct reel_compiler *compiler)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_parse_print_string(compiler, &text);
	struct reel_term term = { .op = REEL_TERM_LITERAL,
				  .text = reel_excerpt_add(compiler, (const char *)text.data, text.size) };
	return reel_term_add(compiler, term, REEL_C_INT);
}

static uint32_t number_literal(struct reel_compiler *compiler, const char *text)
{
	char *suffix;
	uint64_t value = strtoull(text, &suffix, 0);
	bool is_decimal = text[0] != '0';
	const char *first_long = strpbrk(suffix, "lL");
	struct reel_c_type type = { .size = !first_long ? 4 : strpbrk(first_long + 1, "lL") ? 8 : compiler->long_size };
	if (value > (is_decimal && !strpbrk(suffix, "uU") ? INT32_MAX : UINT32_MAX))
		type.size = 8;
	type.is_signed = !strpbrk(suffix, "uU") && reel_term_fit(value, type.size, true) == value;
	return reel_term_constant(compiler, value, type);
}

/** Older kernels leave the names of softirqs in their formats. */
static uint32_t named_constant(struct reel_compiler *compiler, const char *name)
{
	static const char *const softirqs[] = { "HI",		"TIMER",   "NET_TX", "NET_RX",	"BLOCK",
						"BLOCK_IOPOLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };
	for (size_t i = 0; i < REEL_COUNT(softirqs); i++)
		if (!strncmp(name, softirqs[i], strlen(softirqs[i])) && !strcmp(name + strlen(softirqs[i]), "_SOFTIRQ"))
			return reel_term_constant(compiler, i, REEL_C_INT);
	bool is_true = !strcmp(name, "true");
	compiler->unresolved += !is_true && strcmp(name, "false") != 0;
	return reel_term_constant(compiler, is_true, REEL_C_INT);
}

/** Reads a field's name. With REEL_TERM_FIELD, a field that is no number gives its bytes. */
static uint32_t field_term(struct reel_compiler *compiler, enum reel_term_op op)
{
	const struct reel_field *field =
		reel_tracepoint_field(compiler->tracepoint, take_characters(compiler, NAME_CHARACTERS).text);
	if (!field)
		return reel_compile_fail(compiler);
	struct reel_term term = { .op = op, .field = (uint32_t)(field - compiler->tracepoint->fields) };
	if (op == REEL_TERM_FIELD && field->kind != REEL_FIELD_NUMBER)
		term.op = REEL_TERM_STRING;
	uint32_t size = term.op == REEL_TERM_FIELD ? field->size : field->element_size;
	bool has_type = term.op == REEL_TERM_FIELD || term.op == REEL_TERM_STRING;
	size = size == 2 || size == 4 || size == 8 ? size : 1;
	return reel_term_add(compiler, term,
			     has_type ? (struct reel_c_type){ (uint8_t)size, field->is_signed } : REEL_C_INT);
}

static uint32_t next_number(struct reel_compiler *compiler)
{
	return reel_term_as_number(compiler, reel_parse_print_argument(compiler));
}

/** Reads `VALUE, "NAME" }`. An entry that only ends the table, or whose value is not known, is left out. */
static void table_entry(struct reel_compiler *compiler)
{
	size_t first = compiler->program->terms.count;
	unsigned unresolved = compiler->unresolved;
	uint32_t index = expression(compiler);
	struct reel_term value = *reel_term_at(compiler, index);
	index = reel_parse_print_argument(compiler);
	struct reel_term name = *reel_term_at(compiler, index);
	expect(compiler, "}");
	compiler->program->terms.count = first;
	compiler->failed |= value.op != REEL_TERM_CONSTANT && compiler->unresolved == unresolved;
	if (name.op == REEL_TERM_LITERAL && compiler->unresolved == unresolved)
		reel_term_add(compiler,
			      (struct reel_term){ .op = REEL_TERM_CONSTANT, .value = value.value, .text = name.text },
			      REEL_C_INT);
	compiler->unresolved = unresolved;
}

static uint32_t table_term(struct reel_compiler *compiler, enum reel_term_op op)
{
	struct reel_term term = { .op = op, .a = reel_term_as_number(compiler, expression(compiler)) };
	uint32_t separator = op == REEL_TERM_FLAGS ? reel_parse_print_argument(compiler) : 0;
	term.text = reel_term_at(compiler, separator)->text;
	term.b = (uint32_t)compiler->program->terms.count;
	while (take(compiler, ",") && take(compiler, "{"))
		if (!take(compiler, "}"))
			table_entry(compiler);
	term.c = (uint32_t)compiler->program->terms.count;
	return reel_term_add(compiler, term, (struct reel_c_type){ reel_term_at(compiler, term.a)->size, false });
}

static uint32_t bytes_term(struct reel_compiler *compiler, enum reel_term_op op, const char *separator)
{
	uint32_t bytes = reel_term_as_bytes(compiler, expression(compiler));
	struct reel_term term = { .op = op, .field = reel_term_at(compiler, bytes)->field };
	term.a = next_number(compiler);
	term.b = op == REEL_TERM_ARRAY ? next_number(compiler) : 0;
	term.text = reel_excerpt_add(compiler, separator, strlen(separator));
	return reel_term_add(compiler, term, REEL_C_INT);
}

static uint32_t size_term(struct reel_compiler *compiler)
{
	uint32_t size = 0;
	if (take(compiler, "REC->")) {
		uint32_t field = field_term(compiler, REEL_TERM_FIELD);
		size = field ? compiler->tracepoint->fields[reel_term_at(compiler, field)->field].size : 0;
	} else {
		struct name type = take_characters(compiler, NAME_CHARACTERS " *");
		size = strchr(type.text, '*') ? compiler->long_size : reel_c_type_named(compiler, type.text).size;
	}
	return size ? reel_term_constant(compiler, size, (struct reel_c_type){ compiler->long_size, false }) :
		      reel_compile_fail(compiler);
}

/** Reads the arguments of one of the kernel's helper macros. */
static uint32_t call(struct reel_compiler *compiler, const char *name)
{
	static const struct {
		const char *name;
		enum reel_term_op op;
	} getters[] = {
		{ "str", REEL_TERM_STRING },	  { "dynamic_array", REEL_TERM_STRING },
		{ "sockaddr", REEL_TERM_STRING }, { "dynamic_array_len", REEL_TERM_LENGTH },
		{ "bitmask", REEL_TERM_BITMASK }, { "cpumask", REEL_TERM_CPU_LIST },
	};
	const char *prefix = strncmp(name, "__get_rel_", strlen("__get_rel_")) ? "__get_" : "__get_rel_";
	for (size_t i = 0; !strncmp(name, prefix, strlen(prefix)) && i < REEL_COUNT(getters); i++)
		if (!strcmp(name + strlen(prefix), getters[i].name))
			return field_term(compiler, getters[i].op);
	if (!strcmp(name, "__print_flags") || !strcmp(name, "__print_flags_u64"))
		return table_term(compiler, REEL_TERM_FLAGS);
	if (!strcmp(name, "__print_symbolic") || !strcmp(name, "__print_symbolic_u64"))
		return table_term(compiler, REEL_TERM_SYMBOL);
	if (!strcmp(name, "__print_hex") || !strcmp(name, "__print_hex_str"))
		return bytes_term(compiler, REEL_TERM_HEX, strcmp(name, "__print_hex") ? "" : " ");
	if (!strcmp(name, "__print_array"))
		return bytes_term(compiler, REEL_TERM_ARRAY, "");
	if (!strcmp(name, "sizeof"))
		return size_term(compiler);
	uint32_t value = strcmp(name, "__builtin_expect") ? reel_compile_fail(compiler) : expression(compiler);
	next_number(compiler);
	return value;
}

static uint32_t primary(struct reel_compiler *compiler)
{
	if (peek(compiler) == '"')
		return string_literal(compiler);
	const char *at = compiler->next;
	if (at[0] == '\'' && at[1] && at[2] == '\'') {
		compiler->next += strlen("'x'");
		return reel_term_constant(compiler, (uint8_t)at[1], REEL_C_INT);
	}
	if (take(compiler, "REC->") || take(compiler, "(REC)->"))
		return field_term(compiler, REEL_TERM_FIELD);
	struct name name = take_characters(compiler, NAME_CHARACTERS);
	if (strspn(name.text, REEL_DIGITS))
		return number_literal(compiler, name.text);
	if (!take(compiler, "("))
		return *name.text ? named_constant(compiler, name.text) : reel_compile_fail(compiler);
	uint32_t term = *name.text ? call(compiler, name.text) : expression(compiler);
	expect(compiler, ")");
	return term;
}

/* Operators */

/** A format declares no types, so a lone unknown word in parentheses is one only if an operand follows. */
static bool take_cast(struct reel_compiler *compiler, struct name *type)
{
	struct reel_compiler ahead = *compiler;
	if (!take(&ahead, "("))
		return false;
	*type = take_characters(&ahead, NAME_CHARACTERS " *");
	if (!*type->text || strspn(type->text, REEL_DIGITS) || !take(&ahead, ")") || !peek(&ahead))
		return false;
	bool is_known =
		reel_c_type_named(compiler, type->text).size || strchr(type->text, '*') || strstr(type->text, "_t");
	if (!strchr(NAME_CHARACTERS "(\"'~", *ahead.next) && !(is_known && strchr("-+!&", *ahead.next)))
		return false;
	compiler->next = ahead.next;
	return true;
}

static uint32_t prefixed(struct reel_compiler *compiler)
{
	static const enum reel_term_op ops[] = { REEL_TERM_NOT, REEL_TERM_INVERT, REEL_TERM_SUBTRACT, REEL_TERM_ADD };
	static const char *const signs[] = { "!", "~", "-", "+" };
	for (size_t i = 0; i < REEL_COUNT(ops); i++)
		if (take(compiler, signs[i]))
			return reel_term_operator(compiler, ops[i], 0, unary(compiler));
	if (take(compiler, "&"))
		return reel_term_as_bytes(compiler, unary(compiler));
	struct name type;
	if (take_cast(compiler, &type))
		return reel_term_cast(compiler, type.text, unary(compiler));
	uint32_t index = primary(compiler);
	if (!take(compiler, "["))
		return index;
	struct reel_term array = *reel_term_at(compiler, index);
	struct reel_term term = { .op = REEL_TERM_ELEMENT, .field = array.field };
	term.a = reel_term_as_number(compiler, expression(compiler));
	expect(compiler, "]");
	return array.op == REEL_TERM_STRING ?
		       reel_term_add(compiler, term, (struct reel_c_type){ array.size, array.is_signed }) :
		       reel_compile_fail(compiler);
}

static uint32_t nested(struct reel_compiler *compiler, uint32_t (*parse)(struct reel_compiler *))
{
	if (compiler->depth == REEL_PROGRAM_MAX_DEPTH)
		return reel_compile_fail(compiler);
	compiler->depth++;
	uint32_t term = parse(compiler);
	compiler->depth--;
	return term;
}

static uint32_t unary(struct reel_compiler *compiler)
{
	return nested(compiler, prefixed);
}

/** Reads operands that are joined by operators which bind at least as tightly as `lowest`. */
static uint32_t binary(struct reel_compiler *compiler, unsigned lowest)
{
	// A sign comes after the longer ones that start with it.
	static const struct {
		const char *sign;
		enum reel_term_op op;
		unsigned level;
	} operators[] = {
		{ "||", REEL_TERM_OR, 1 },
		{ "&&", REEL_TERM_AND, 2 },
		{ "|", REEL_TERM_BIT_OR, 3 },
		{ "^", REEL_TERM_BIT_XOR, 4 },
		{ "&", REEL_TERM_BIT_AND, 5 },
		{ "==", REEL_TERM_EQUAL, 6 },
		{ "!=", REEL_TERM_UNEQUAL, 6 },
		{ "<<", REEL_TERM_SHIFT_LEFT, 8 },
		{ ">>", REEL_TERM_SHIFT_RIGHT, 8 },
		{ "<=", REEL_TERM_LESS_OR_EQUAL, 7 },
		{ ">=", REEL_TERM_GREATER_OR_EQUAL, 7 },
		{ "<", REEL_TERM_LESS, 7 },
		{ ">", REEL_TERM_GREATER, 7 },
		{ "+", REEL_TERM_ADD, 9 },
		{ "-", REEL_TERM_SUBTRACT, 9 },
		{ "*", REEL_TERM_MULTIPLY, 10 },
		{ "/", REEL_TERM_DIVIDE, 10 },
		{ "%", REEL_TERM_REMAINDER, 10 },
	};
	for (uint32_t left = unary(compiler);;) {
		size_t i = 0;
		while (i < REEL_COUNT(operators) && !take(compiler, operators[i].sign))
			i++;
		if (i == REEL_COUNT(operators))
			return left;
		if (operators[i].level < lowest) {
			compiler->next -= strlen(operators[i].sign);
			return left;
		}
		left = reel_term_operator(compiler, operators[i].op, left, binary(compiler, operators[i].level + 1));
	}
}

static uint32_t expression(struct reel_compiler *compiler)
{
	uint32_t condition = binary(compiler, 0);
	if (!take(compiler, "?"))
		return condition;
	uint32_t first = nested(compiler, expression);
	expect(compiler, ":");
	return reel_term_choice(compiler, condition, first, nested(compiler, expression));
}

uint32_t reel_parse_print_argument(struct reel_compiler *compiler)
{
	expect(compiler, ",");
	uint32_t term = expression(compiler);
	// The NUL that ends the format is found here too.
	return strchr(",)}", peek(compiler)) ? term : reel_compile_fail(compiler);
}
