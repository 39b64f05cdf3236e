/* Translates the arguments of a print format into terms, with the types that C gives them. */
#include "printfmt/compiler.h"

#define MAX_DEPTH 200

struct c_type {
	uint8_t size;
	bool is_signed;
};

static const struct c_type int_type = { 4, true };

static uint32_t fail(struct reel_compiler *compiler)
{
	compiler->failed = true;
	return 0;
}

static const struct reel_term *term_at(const struct reel_compiler *compiler, uint32_t index)
{
	return &compiler->program->terms.items[index];
}

/** The type that a term has as an operand: comparisons give an int, and so does what is smaller than one. */
static struct c_type type_of(const struct reel_compiler *compiler, uint32_t index)
{
	const struct reel_term *term = term_at(compiler, index);
	bool is_truth = term->op == REEL_TERM_NOT || (term->op >= REEL_TERM_OR && term->op < REEL_TERM_BIT_OR);
	return is_truth || term->size < int_type.size ? int_type : (struct c_type){ term->size, term->is_signed };
}

static struct c_type common_type(struct c_type a, struct c_type b)
{
	if (a.size != b.size)
		return a.size > b.size ? a : b;
	return (struct c_type){ a.size, a.is_signed && b.is_signed };
}

static uint32_t add(struct reel_compiler *compiler, struct reel_term term, struct c_type type)
{
	term.size = type.size;
	term.is_signed = type.is_signed;
	size_t index = compiler->program->terms.count;
	if (index == REEL_PROGRAM_MAX_TERMS || !reel_vec_push(&compiler->program->terms, term))
		return fail(compiler);
	return (uint32_t)index;
}

static uint32_t constant(struct reel_compiler *compiler, uint64_t value, struct c_type type)
{
	return add(compiler, (struct reel_term){ .op = REEL_TERM_CONSTANT, .value = value }, type);
}

/** Macros leave long constant expressions in formats, so those are worked out here. */
static uint32_t calculation(struct reel_compiler *compiler, enum reel_term_op op, uint32_t a, uint32_t b,
			    struct c_type type)
{
	uint32_t index = add(compiler, (struct reel_term){ .op = op, .a = a, .b = b }, type);
	const struct reel_term *left = term_at(compiler, a), *right = term_at(compiler, b);
	uint64_t value = 0;
	if (!index || left->op != REEL_TERM_CONSTANT || right->op != REEL_TERM_CONSTANT ||
	    !reel_term_calculate(term_at(compiler, index), left->value, right->value, &value))
		return index;
	type = type_of(compiler, index);
	compiler->program->terms.count--;
	return constant(compiler, value, type);
}

/** Stores text as a format spells it, with C's escapes. */
struct reel_excerpt reel_compile_excerpt(struct reel_compiler *compiler, const char *text, size_t length)
{
	struct reel_buffer *pool = &compiler->program->text;
	size_t start = pool->size;
	for (size_t i = 0; i < length; i++) {
		char character = text[i];
		bool is_escaped = character == '\\' && i + 1 < length;
		if (is_escaped)
			character = text[++i];
		if (strchr(is_escaped ? "ntr" : "\n\t\r", character))
			character = ' '; // A payload stays on its line.
		reel_buffer_char(pool, character);
	}
	return (struct reel_excerpt){ (uint32_t)start, (uint32_t)(pool->size - start) };
}

static struct reel_excerpt whole_excerpt(struct reel_compiler *compiler, const char *text)
{
	return reel_compile_excerpt(compiler, text, text ? strlen(text) : 0);
}

/* Fields and types */

static const struct tep_print_arg *without_casts(const struct tep_print_arg *arg)
{
	while (arg && arg->type == TEP_PRINT_TYPE)
		arg = arg->typecast.item;
	return arg;
}

static const char *field_name(const struct tep_print_arg *arg)
{
	switch (arg ? arg->type : TEP_PRINT_NULL) {
	case TEP_PRINT_FIELD:
		return arg->field.name;
	case TEP_PRINT_STRING:
		return arg->string.string;
	case TEP_PRINT_BITMASK:
	case TEP_PRINT_CPUMASK:
		return arg->bitmask.bitmask;
	case TEP_PRINT_DYNAMIC_ARRAY:
	case TEP_PRINT_DYNAMIC_ARRAY_LEN:
		return arg->dynarray.field ? arg->dynarray.field->name : NULL;
	default:
		return NULL;
	}
}

static const struct reel_field *find_field(const struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	const char *name = field_name(without_casts(arg));
	return name ? reel_tracepoint_field(compiler->tracepoint, name) : NULL;
}

static uint32_t on_field(struct reel_compiler *compiler, const struct reel_field *field, struct reel_term term,
			 struct c_type type)
{
	if (!field)
		return fail(compiler);
	term.field = (uint32_t)(field - compiler->tracepoint->fields);
	return add(compiler, term, type);
}

static bool has_word(const char *text, const char *word)
{
	for (size_t length; *text; text += length ? length : 1) {
		text += strspn(text, "_");
		length = strspn(text, REEL_ALPHANUMERIC "_");
		if (length == strlen(word) && memcmp(text, word, length) == 0)
			return true;
		if (!*text)
			break;
	}
	return false;
}

/** The integer type that a cast names, or points to. Its size is 0 if we cannot tell. */
static struct c_type named_type(const struct reel_compiler *compiler, const char *name)
{
	static const struct {
		const char *word;
		struct c_type type;
	} known[] = {
		{ "u8", { 1, false } },	      { "u16", { 2, false } }, { "u32", { 4, false } },
		{ "u64", { 8, false } },      { "s8", { 1, true } },   { "s16", { 2, true } },
		{ "s32", { 4, true } },	      { "s64", { 8, true } },  { "char", { 1, true } },
		{ "short", { 2, true } },     { "long", { 8, true } }, { "int", { 4, true } },
		{ "unsigned", { 4, false } },
	};
	for (size_t i = 0; i < REEL_COUNT(known); i++) {
		if (!has_word(name, known[i].word))
			continue;
		bool is_long = strcmp(known[i].word, "long") == 0 && !strstr(name, "long long");
		return (struct c_type){ is_long ? compiler->long_size : known[i].type.size,
					known[i].type.is_signed && !has_word(name, "unsigned") };
	}
	return (struct c_type){ 0 };
}

/* Numbers */

static uint32_t cast(struct reel_compiler *compiler, const char *name, uint32_t operand)
{
	if (strcmp(name, REEL_GROUP_CAST) == 0)
		return operand;
	struct c_type type =
		strchr(name, '*') ? (struct c_type){ compiler->long_size, false } : named_type(compiler, name);
	// A typedef's width is not in the format. The widest loses no bits.
	if (!type.size)
		type = (struct c_type){ 8, type_of(compiler, operand).is_signed };
	return calculation(compiler, REEL_TERM_CAST, operand, 0, type);
}

static uint32_t atom_term(struct reel_compiler *compiler, const char *atom)
{
	char *suffix = NULL;
	uint64_t value = strtoull(atom, &suffix, 0);
	// A name that the kernel left unresolved would give a wrong number. In a pointer it is a base such as
	// vmemmap_base, and the offset from it is still worth showing.
	if (suffix == atom && strcmp(atom, "true") == 0)
		value = 1;
	else if (suffix == atom && strcmp(atom, "false") != 0 && !compiler->is_in_pointer)
		return fail(compiler);
	if (suffix == atom)
		return constant(compiler, value, int_type);
	bool is_decimal = atom[0] != '0';
	const char *first_long = strpbrk(suffix, "lL");
	struct c_type type = { .size = !first_long ? 4 : strpbrk(first_long + 1, "lL") ? 8 : compiler->long_size };
	if (value > (is_decimal && !strpbrk(suffix, "uU") ? INT32_MAX : UINT32_MAX))
		type.size = 8;
	type.is_signed = !strpbrk(suffix, "uU") && reel_term_fit(value, type.size, true) == value;
	return constant(compiler, value, type);
}

static uint32_t element_term(struct reel_compiler *compiler, const struct tep_print_arg_op *op)
{
	const struct reel_field *field = find_field(compiler, op->left);
	if (!field || field->kind == REEL_FIELD_NUMBER)
		return fail(compiler);
	// The parser gives (u8 *)x[1] and ((u8 *)x)[1] one tree. Only the second makes sense of a pointer.
	const char *cast_name = NULL;
	for (const struct tep_print_arg *arg = op->left; arg->type == TEP_PRINT_TYPE; arg = arg->typecast.item)
		if (!cast_name && strcmp(arg->typecast.type, REEL_GROUP_CAST) != 0)
			cast_name = arg->typecast.type;
	bool is_pointer = cast_name && strchr(cast_name, '*');
	struct c_type type = is_pointer ? named_type(compiler, cast_name) : (struct c_type){ 0 };
	if (!type.size)
		type = (struct c_type){ (uint8_t)REEL_MIN(field->element_size, UINT8_MAX), field->is_signed };
	struct reel_term term = { .op = REEL_TERM_ELEMENT, .a = reel_compile_number(compiler, op->right) };
	uint32_t element = on_field(compiler, field, term, type);
	return cast_name && !is_pointer ? cast(compiler, cast_name, element) : element;
}

typedef uint32_t compile_fn(struct reel_compiler *compiler, const struct tep_print_arg *arg);

static uint32_t choice_term(struct reel_compiler *compiler, const struct tep_print_arg_op *op, compile_fn *branch)
{
	if (!op->right || op->right->type != TEP_PRINT_OP)
		return fail(compiler);
	struct reel_term term = { .op = REEL_TERM_CHOICE, .a = reel_compile_number(compiler, op->left) };
	term.b = branch(compiler, op->right->op.left);
	term.c = branch(compiler, op->right->op.right);
	return add(compiler, term, common_type(type_of(compiler, term.b), type_of(compiler, term.c)));
}

static uint32_t operator_term(struct reel_compiler *compiler, const struct tep_print_arg_op *op)
{
	static const char *const spellings[REEL_TERM_END] = {
		[REEL_TERM_NOT] = "!",		[REEL_TERM_INVERT] = "~",
		[REEL_TERM_OR] = "||",		[REEL_TERM_AND] = "&&",
		[REEL_TERM_EQUAL] = "==",	[REEL_TERM_UNEQUAL] = "!=",
		[REEL_TERM_LESS] = "<",		[REEL_TERM_LESS_OR_EQUAL] = "<=",
		[REEL_TERM_GREATER] = ">",	[REEL_TERM_GREATER_OR_EQUAL] = ">=",
		[REEL_TERM_BIT_OR] = "|",	[REEL_TERM_BIT_XOR] = "^",
		[REEL_TERM_BIT_AND] = "&",	[REEL_TERM_SHIFT_LEFT] = "<<",
		[REEL_TERM_SHIFT_RIGHT] = ">>", [REEL_TERM_ADD] = "+",
		[REEL_TERM_SUBTRACT] = "-",	[REEL_TERM_MULTIPLY] = "*",
		[REEL_TERM_DIVIDE] = "/",	[REEL_TERM_REMAINDER] = "%",
	};
	if (strcmp(op->op, "[") == 0)
		return element_term(compiler, op);
	if (strcmp(op->op, "?") == 0)
		return choice_term(compiler, op, reel_compile_number);
	enum reel_term_op code = REEL_TERM_NOT;
	while (code <= REEL_TERM_REMAINDER && strcmp(spellings[code], op->op) != 0)
		code++;
	bool is_unary = !op->left || op->left->type == TEP_PRINT_NULL;
	if (code > REEL_TERM_REMAINDER ||
	    (is_unary && code > REEL_TERM_INVERT && code != REEL_TERM_SUBTRACT && code != REEL_TERM_ADD))
		return fail(compiler);
	uint32_t a = is_unary ? 0 : reel_compile_number(compiler, op->left),
		 b = reel_compile_number(compiler, op->right);
	bool is_shift = code == REEL_TERM_SHIFT_LEFT || code == REEL_TERM_SHIFT_RIGHT;
	return calculation(compiler, code, a, b,
			   is_shift ? type_of(compiler, a) : common_type(type_of(compiler, a), type_of(compiler, b)));
}

static uint32_t translate_number(struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	const struct reel_field *field = find_field(compiler, arg);
	switch (arg->type) {
	case TEP_PRINT_ATOM:
		return atom_term(compiler, arg->atom.atom);
	case TEP_PRINT_FIELD:
		if (!field || field->kind != REEL_FIELD_NUMBER)
			return fail(compiler);
		return on_field(compiler, field, (struct reel_term){ .op = REEL_TERM_FIELD },
				(struct c_type){ (uint8_t)field->size, field->is_signed });
	case TEP_PRINT_DYNAMIC_ARRAY_LEN:
		return on_field(compiler, field, (struct reel_term){ .op = REEL_TERM_LENGTH }, int_type);
	case TEP_PRINT_TYPE:
		return cast(compiler, arg->typecast.type, reel_compile_number(compiler, arg->typecast.item));
	case TEP_PRINT_OP:
		return operator_term(compiler, &arg->op);
	default:
		return fail(compiler);
	}
}

static uint32_t descend(struct reel_compiler *compiler, const struct tep_print_arg *arg, compile_fn *compile)
{
	arg = compiler->failed ? NULL : reel_format_regroup(arg);
	if (!arg || compiler->depth == MAX_DEPTH)
		return fail(compiler);
	compiler->depth++;
	uint32_t term = compile(compiler, arg);
	compiler->depth--;
	return term;
}

uint32_t reel_compile_number(struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	return descend(compiler, arg, translate_number);
}

/* Texts */

/** False for an enumerator that the kernel did not replace by its value. Old ones left the softirqs so. */
static bool entry_value(const char *text, uint64_t *value)
{
	static const char *const softirqs[] = { "HI",		"TIMER",   "NET_TX", "NET_RX",	"BLOCK",
						"BLOCK_IOPOLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };
	char *end = NULL;
	*value = strtoull(text, &end, 0);
	if (end != text)
		return true;
	for (*value = 0; *value < REEL_COUNT(softirqs); ++*value) {
		size_t length = strlen(softirqs[*value]);
		if (strncmp(text, softirqs[*value], length) == 0 && strcmp(text + length, "_SOFTIRQ") == 0)
			return true;
	}
	return false;
}

static uint32_t table_term(struct reel_compiler *compiler, enum reel_term_op op, const struct tep_print_arg *subject,
			   const struct tep_print_flag_sym *entries, const char *separator)
{
	struct reel_term term = { .op = op, .a = reel_compile_number(compiler, subject) };
	term.text = whole_excerpt(compiler, separator);
	term.b = (uint32_t)compiler->program->terms.count;
	for (; entries; entries = entries->next) {
		struct reel_term entry = { .op = REEL_TERM_CONSTANT, .text = whole_excerpt(compiler, entries->str) };
		if (entries->value && entry_value(entries->value, &entry.value))
			add(compiler, entry, int_type);
	}
	term.c = (uint32_t)compiler->program->terms.count;
	return add(compiler, term, (struct c_type){ term_at(compiler, term.a)->size, false });
}

static uint32_t translate_text(struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	const struct reel_field *field = find_field(compiler, arg);
	struct reel_term term = { .op = REEL_TERM_STRING };
	switch (arg->type) {
	case TEP_PRINT_ATOM:
		term = (struct reel_term){ .op = REEL_TERM_LITERAL, .text = whole_excerpt(compiler, arg->atom.atom) };
		return add(compiler, term, int_type);
	case TEP_PRINT_TYPE:
		return reel_compile_text(compiler, arg->typecast.item);
	case TEP_PRINT_OP:
		return strcmp(arg->op.op, "?") == 0 ? choice_term(compiler, &arg->op, reel_compile_text) :
						      fail(compiler);
	case TEP_PRINT_FLAGS:
		return table_term(compiler, REEL_TERM_FLAGS, arg->flags.field, arg->flags.flags, arg->flags.delim);
	case TEP_PRINT_SYMBOL:
		return table_term(compiler, REEL_TERM_SYMBOL, arg->symbol.field, arg->symbol.symbols, NULL);
	case TEP_PRINT_HEX:
	case TEP_PRINT_HEX_STR:
		term = (struct reel_term){ .op = REEL_TERM_HEX, .a = reel_compile_number(compiler, arg->hex.size) };
		term.text = whole_excerpt(compiler, arg->type == TEP_PRINT_HEX ? " " : "");
		return on_field(compiler, find_field(compiler, arg->hex.field), term, int_type);
	case TEP_PRINT_INT_ARRAY:
		term = (struct reel_term){ .op = REEL_TERM_ARRAY,
					   .a = reel_compile_number(compiler, arg->int_array.count) };
		term.b = reel_compile_number(compiler, arg->int_array.el_size);
		return on_field(compiler, find_field(compiler, arg->int_array.field), term, int_type);
	case TEP_PRINT_BITMASK:
	case TEP_PRINT_CPUMASK:
		term.op = arg->type == TEP_PRINT_BITMASK ? REEL_TERM_BITMASK : REEL_TERM_CPU_LIST;
		return on_field(compiler, field, term, int_type);
	default:
		if (field && field->kind == REEL_FIELD_NUMBER && field->size == compiler->long_size)
			term = (struct reel_term){ .op = REEL_TERM_KERNEL_STRING,
						   .a = reel_compile_number(compiler, arg) };
		return on_field(compiler, field, term, int_type);
	}
}

uint32_t reel_compile_text(struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	return descend(compiler, arg, translate_text);
}

uint32_t reel_compile_bytes(struct reel_compiler *compiler, const struct tep_print_arg *arg)
{
	arg = without_casts(arg);
	if (arg && arg->type == TEP_PRINT_OP && strcmp(arg->op.op, "&") == 0)
		arg = arg->op.right;
	return on_field(compiler, find_field(compiler, arg), (struct reel_term){ .op = REEL_TERM_STRING }, int_type);
}

uint32_t reel_compile_int(struct reel_compiler *compiler, uint32_t value)
{
	return constant(compiler, value, int_type);
}
