#include "printfmt/terms.h"

/** The type that a term has as an operand: comparisons give an int, and so does what is smaller than one. */
static struct reel_c_type type_of(const struct reel_compiler *compiler, uint32_t index)
{
	const struct reel_term *term = reel_term_at(compiler, index);
	bool is_truth = term->op == REEL_TERM_NOT || (term->op >= REEL_TERM_OR && term->op < REEL_TERM_BIT_OR);
	return is_truth || term->size < REEL_C_INT.size ? REEL_C_INT :
							  (struct reel_c_type){ term->size, term->is_signed };
}

static struct reel_c_type common_type(struct reel_c_type a, struct reel_c_type b)
{
	if (a.size != b.size)
		return a.size > b.size ? a : b;
	return (struct reel_c_type){ a.size, a.is_signed && b.is_signed };
}

uint32_t reel_term_add(struct reel_compiler *compiler, struct reel_term term, struct reel_c_type type)
{
	term.size = type.size;
	term.is_signed = type.is_signed;
	size_t index = compiler->program->terms.count;
	const uint32_t operands[] = { term.a, term.b, term.c };
	for (size_t i = 0; i < REEL_COUNT(operands); i++)
		if (operands[i] < index)
			term.depth = REEL_MAX(term.depth, reel_term_at(compiler, operands[i])->depth + 1);
	bool is_integer = type.size && type.size <= 8 && !(type.size & (type.size - 1));
	if (compiler->failed || !is_integer || term.depth > REEL_PROGRAM_MAX_DEPTH || index == REEL_PROGRAM_MAX_TERMS)
		return reel_compile_fail(compiler);
	compiler->lacks_memory |= !reel_vec_push(&compiler->program->terms, term);
	return compiler->lacks_memory ? reel_compile_fail(compiler) : (uint32_t)index;
}

uint32_t reel_term_constant(struct reel_compiler *compiler, uint64_t value, struct reel_c_type type)
{
	return reel_term_add(compiler, (struct reel_term){ .op = REEL_TERM_CONSTANT, .value = value }, type);
}

/** Macros leave long constant expressions in formats, so those are worked out here. */
static uint32_t calculation(struct reel_compiler *compiler, enum reel_term_op op, uint32_t a, uint32_t b,
			    struct reel_c_type type)
{
	uint32_t index = reel_term_add(compiler, (struct reel_term){ .op = op, .a = a, .b = b }, type);
	const struct reel_term *left = reel_term_at(compiler, a), *right = reel_term_at(compiler, b);
	uint64_t value = 0;
	if (!index || left->op != REEL_TERM_CONSTANT || right->op != REEL_TERM_CONSTANT ||
	    !reel_term_calculate(reel_term_at(compiler, index), left->value, right->value, &value))
		return index;
	type = type_of(compiler, index);
	compiler->program->terms.count--;
	return reel_term_constant(compiler, value, type);
}

uint32_t reel_term_operator(struct reel_compiler *compiler, enum reel_term_op op, uint32_t a, uint32_t b)
{
	bool is_shift = op == REEL_TERM_SHIFT_LEFT || op == REEL_TERM_SHIFT_RIGHT;
	return calculation(compiler, op, reel_term_as_number(compiler, a), reel_term_as_number(compiler, b),
			   is_shift ? type_of(compiler, a) : common_type(type_of(compiler, a), type_of(compiler, b)));
}

uint32_t reel_term_choice(struct reel_compiler *compiler, uint32_t condition, uint32_t first, uint32_t second)
{
	struct reel_term term = {
		.op = REEL_TERM_CHOICE, .a = reel_term_as_number(compiler, condition), .b = first, .c = second
	};
	return reel_term_add(compiler, term, common_type(type_of(compiler, first), type_of(compiler, second)));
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

struct reel_c_type reel_c_type_named(const struct reel_compiler *compiler, const char *name)
{
	static const struct {
		const char *word;
		struct reel_c_type type;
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
		return (struct reel_c_type){ is_long ? compiler->long_size : known[i].type.size,
					     known[i].type.is_signed && !has_word(name, "unsigned") };
	}
	return (struct reel_c_type){ 0 };
}

static bool gives_text(const struct reel_compiler *compiler, uint32_t index)
{
	const struct reel_term *term = reel_term_at(compiler, index);
	if (term->op == REEL_TERM_CHOICE)
		return gives_text(compiler, term->b) || gives_text(compiler, term->c);
	return term->op >= REEL_TERM_LITERAL;
}

uint32_t reel_term_cast(struct reel_compiler *compiler, const char *type_name, uint32_t operand)
{
	struct reel_c_type type = reel_c_type_named(compiler, type_name);
	bool is_pointer = strchr(type_name, '*');
	// The type of a field's bytes is that of its elements.
	if (reel_term_at(compiler, operand)->op == REEL_TERM_STRING && is_pointer && type.size)
		return reel_term_add(compiler, *reel_term_at(compiler, operand), type);
	if (gives_text(compiler, operand))
		return operand;
	if (is_pointer)
		type = (struct reel_c_type){ compiler->long_size, false };
	// A typedef's width is not in the format. The widest loses no bits.
	if (!type.size)
		type = (struct reel_c_type){ 8, type_of(compiler, operand).is_signed };
	return calculation(compiler, REEL_TERM_CAST, operand, 0, type);
}

uint32_t reel_term_as_number(struct reel_compiler *compiler, uint32_t index)
{
	return gives_text(compiler, index) ? reel_compile_fail(compiler) : index;
}

static uint32_t without_casts(const struct reel_compiler *compiler, uint32_t index)
{
	while (reel_term_at(compiler, index)->op == REEL_TERM_CAST)
		index = reel_term_at(compiler, index)->a;
	return index;
}

uint32_t reel_term_as_bytes(struct reel_compiler *compiler, uint32_t index)
{
	index = without_casts(compiler, index);
	const struct reel_term *term = reel_term_at(compiler, index);
	if (term->op == REEL_TERM_FIELD)
		return reel_term_add(compiler, (struct reel_term){ .op = REEL_TERM_STRING, .field = term->field },
				     REEL_C_INT);
	return term->op == REEL_TERM_STRING ? index : reel_compile_fail(compiler);
}

uint32_t reel_term_as_text(struct reel_compiler *compiler, uint32_t index)
{
	index = without_casts(compiler, index);
	struct reel_term term = *reel_term_at(compiler, index);
	if (term.op == REEL_TERM_CHOICE) {
		uint32_t first = reel_term_as_text(compiler, term.b);
		return reel_term_choice(compiler, term.a, first, reel_term_as_text(compiler, term.c));
	}
	if (term.op == REEL_TERM_CONSTANT || (term.op == REEL_TERM_FIELD && term.size == compiler->long_size))
		return reel_term_add(compiler, (struct reel_term){ .op = REEL_TERM_KERNEL_STRING, .a = index },
				     REEL_C_INT);
	return term.op >= REEL_TERM_LITERAL ? index : reel_term_as_bytes(compiler, index);
}

struct reel_excerpt reel_excerpt_add(struct reel_compiler *compiler, const char *text, size_t length)
{
	struct reel_buffer *pool = &compiler->program->text;
	size_t start = pool->size;
	for (size_t i = 0; i < length; i++) {
		char character = text[i];
		bool is_escaped = character == '\\' && i + 1 < length;
		if (is_escaped)
			character = text[++i];
		if (strchr(is_escaped ? "ntr" : "\n\t\r", character))
			character = ' '; // A sample is printed on one line.
		reel_buffer_char(pool, character);
	}
	return (struct reel_excerpt){ (uint32_t)start, (uint32_t)(pool->size - start) };
}
