/* Expressions from text to a tree, by precedence climbing. */
#include "expr/expr_tree.h"

/** Loosest first. Unlike in C, bit operators bind tighter than comparisons: `flags & 4 == 4` means what it seems to. */
enum level { ANY, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY };

struct infix {
	const char *spelling;
	enum level level;
	enum reel_expr_op op;
};

/** The first that fits is taken, so longer spellings come first. */
static const struct infix infixes[] = {
	{ "||", OR, REEL_OP_OR },
	{ "or", OR, REEL_OP_OR },
	{ "&&", AND, REEL_OP_AND },
	{ "and", AND, REEL_OP_AND },
	{ "<<", SHIFT, REEL_OP_SHIFT_LEFT },
	{ ">>", SHIFT, REEL_OP_SHIFT_RIGHT },
	{ "==", COMPARISON, REEL_OP_EQUAL },
	{ "!=", COMPARISON, REEL_OP_UNEQUAL },
	{ "<=", COMPARISON, REEL_OP_LESS_OR_EQUAL },
	{ ">=", COMPARISON, REEL_OP_GREATER_OR_EQUAL },
	{ "!~", COMPARISON, REEL_OP_MISMATCHES },
	{ "<", COMPARISON, REEL_OP_LESS },
	{ ">", COMPARISON, REEL_OP_GREATER },
	{ "~", COMPARISON, REEL_OP_MATCHES },
	{ "in", COMPARISON, REEL_OP_OR },
	{ "not", COMPARISON, REEL_OP_AND }, // Of "not in".
	{ "|", BIT_OR, REEL_OP_BIT_OR },
	{ "^", BIT_XOR, REEL_OP_BIT_XOR },
	{ "&", BIT_AND, REEL_OP_BIT_AND },
	{ "+", SUM, REEL_OP_ADD },
	{ "-", SUM, REEL_OP_SUBTRACT },
	{ "*", PRODUCT, REEL_OP_MULTIPLY },
	{ "/", PRODUCT, REEL_OP_DIVIDE },
	{ "%", PRODUCT, REEL_OP_REMAINDER },
};

struct parser {
	struct reel_expr *expr; // Borrowed.
	struct reel_scanner in; // Never at a blank.
	unsigned depth;
};

static struct reel_error *parse_level(struct parser *parser, enum level lowest);

static void advance(struct parser *parser, size_t length)
{
	parser->in.at += length;
	reel_scanner_rest(&parser->in);
}

static bool looks_at(const struct parser *parser, const char *spelling)
{
	const char *next = parser->in.text + parser->in.at;
	size_t length = strlen(spelling);
	bool is_word = reel_expr_name_length(spelling);
	return strncmp(next, spelling, length) == 0 && (!is_word || reel_expr_name_length(next) == length);
}

static bool take(struct parser *parser, const char *spelling)
{
	if (!looks_at(parser, spelling))
		return false;
	advance(parser, strlen(spelling));
	return true;
}

static struct reel_error *expect(struct parser *parser, const char *spelling)
{
	return take(parser, spelling) ? NULL : reel_fail_at(parser->in.text, parser->in.at, "expected '%s'", spelling);
}

static const struct infix *next_infix(const struct parser *parser)
{
	if (looks_at(parser, "->"))
		return NULL;
	for (size_t i = 0; i < REEL_COUNT(infixes); i++)
		if (looks_at(parser, infixes[i].spelling))
			return &infixes[i];
	return NULL;
}

static uint16_t last_node(const struct parser *parser)
{
	return (uint16_t)(parser->expr->nodes.count - 1);
}

static struct reel_error *add(struct parser *parser, struct reel_expr_node node)
{
	if (parser->expr->nodes.count == REEL_EXPR_MAX_NODES)
		return reel_fail_at(parser->in.text, node.place, "an expression can have at most %d parts",
				    REEL_EXPR_MAX_NODES);
	REEL_TRY_ALLOC(reel_vec_push(&parser->expr->nodes, node));
	return NULL;
}

/** The right operand is the latest node. */
static struct reel_error *add_operator(struct parser *parser, enum reel_expr_op op, uint16_t left, size_t place)
{
	return add(parser,
		   (struct reel_expr_node){ .op = op, .left = left, .right = last_node(parser), .place = place });
}

static struct reel_error *parse_constant(struct parser *parser, bool is_string)
{
	struct reel_expr_node node = { .op = REEL_OP_CONSTANT, .place = parser->in.at };
	if (is_string) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		REEL_TRY(reel_expr_read_string(parser->in.text, &parser->in.at, &text));
		REEL_TRY(reel_buffer_check(&text));
		node.constant = reel_datum_string(
			reel_arena_string(&parser->expr->arena, reel_buffer_string(&text), text.size));
		REEL_TRY_ALLOC(node.constant.text.data && !text.failed);
	} else {
		node.constant.kind = REEL_DATUM_NUMBER;
		REEL_TRY(reel_expr_read_number(parser->in.text, &parser->in.at, &node.constant.number));
	}
	advance(parser, 0);
	return add(parser, node);
}

/** Extends a name that is directly followed by "(" to the matching ")". */
static struct reel_error *span_call(const struct parser *parser, size_t *length)
{
	const char *name = parser->in.text + parser->in.at;
	if (name[*length] != '(')
		return NULL;
	size_t open = 0;
	do {
		char next = name[(*length)++];
		if (!next)
			return reel_fail_at(parser->in.text, parser->in.at + *length - 1, "expected ')'");
		open += (next == '(') - (next == ')');
	} while (open);
	return NULL;
}

static const char *remember_name(struct reel_expr *expr, const char *text, size_t length)
{
	REEL_EACH(known, &expr->names)
		if (strlen(*known) == length && memcmp(*known, text, length) == 0)
			return *known;
	const char *name = reel_arena_string(&expr->arena, text, length);
	return name && reel_vec_push(&expr->names, name) ? name : NULL;
}

static struct reel_error *parse_index(struct parser *parser, struct reel_expr_node *node)
{
	size_t place = parser->in.at;
	uint64_t index = UINT64_MAX;
	if (parser->in.text[place] >= '0' && parser->in.text[place] <= '9')
		REEL_TRY(reel_expr_read_number(parser->in.text, &parser->in.at, &index));
	if (index > REEL_MAX_RECORD_SIZE)
		return reel_fail_at(parser->in.text, place, "expected the number of an element");
	node->has_index = true;
	node->index = (uint32_t)index;
	advance(parser, 0);
	return expect(parser, "]");
}

static struct reel_error *parse_name(struct parser *parser, size_t length)
{
	struct reel_expr_node node = { .op = REEL_OP_NAME, .place = parser->in.at };
	REEL_TRY(span_call(parser, &length));
	REEL_TRY_ALLOC(node.name = remember_name(parser->expr, parser->in.text + parser->in.at, length));
	advance(parser, length);
	if (take(parser, "["))
		REEL_TRY(parse_index(parser, &node));
	return add(parser, node);
}

static struct reel_error *parse_prefixed(struct parser *parser, enum reel_expr_op op, enum level level, size_t place)
{
	REEL_TRY(parse_level(parser, level));
	return add_operator(parser, op, last_node(parser), place);
}

static struct reel_error *parse_operand(struct parser *parser)
{
	size_t place = parser->in.at;
	char first = parser->in.text[place];
	if (take(parser, "(")) {
		REEL_TRY(parse_level(parser, ANY));
		return expect(parser, ")");
	}
	if (take(parser, "not"))
		return parse_prefixed(parser, REEL_OP_NOT, NOT, place);
	if (take(parser, "!"))
		return parse_prefixed(parser, REEL_OP_NOT, UNARY, place);
	if (take(parser, "~"))
		return parse_prefixed(parser, REEL_OP_INVERT, UNARY, place);
	if (!looks_at(parser, "->") && take(parser, "-"))
		return parse_prefixed(parser, REEL_OP_NEGATE, UNARY, place);
	if (first == '"' || first == '\'' || (first >= '0' && first <= '9'))
		return parse_constant(parser, first == '"' || first == '\'');
	size_t length = reel_expr_name_length(parser->in.text + place);
	// "in" is a field of some tracepoints, and no operator can stand here.
	if (!length || looks_at(parser, "and") || looks_at(parser, "or"))
		return reel_fail_at(parser->in.text, place, "expected a field, a number or a quoted string");
	return parse_name(parser, length);
}

/** `x in (a, b)` becomes `x == a || x == b`, and `x not in (a, b)` becomes `x != a && x != b`. */
static struct reel_error *parse_list(struct parser *parser, enum reel_expr_op join, uint16_t subject)
{
	if (join == REEL_OP_AND)
		REEL_TRY(expect(parser, "in"));
	REEL_TRY(expect(parser, "("));
	bool is_first = true;
	do {
		uint16_t so_far = last_node(parser);
		size_t place = parser->in.at;
		REEL_TRY(parse_level(parser, BIT_OR));
		REEL_TRY(add_operator(parser, join == REEL_OP_OR ? REEL_OP_EQUAL : REEL_OP_UNEQUAL, subject, place));
		if (!is_first)
			REEL_TRY(add_operator(parser, join, so_far, place));
		is_first = false;
	} while (take(parser, ","));
	return expect(parser, ")");
}

static struct reel_error *parse_level(struct parser *parser, enum level lowest)
{
	if (++parser->depth > REEL_EXPR_MAX_DEPTH)
		return reel_fail_at(parser->in.text, parser->in.at, "an expression can nest at most %d deep",
				    REEL_EXPR_MAX_DEPTH);
	REEL_TRY(parse_operand(parser));
	enum level previous = ANY;
	for (const struct infix *infix; (infix = next_infix(parser)) && infix->level >= lowest;) {
		size_t place = parser->in.at;
		uint16_t left = last_node(parser);
		if (infix->level == COMPARISON && previous == COMPARISON)
			return reel_fail_at(parser->in.text, place, "comparisons do not chain; join them with &&");
		previous = infix->level;
		advance(parser, strlen(infix->spelling));
		if (infix->level == COMPARISON && infix->op <= REEL_OP_AND) {
			REEL_TRY(parse_list(parser, infix->op, left));
		} else {
			REEL_TRY(parse_level(parser, infix->level + 1));
			REEL_TRY(add_operator(parser, infix->op, left, place));
		}
	}
	if (looks_at(parser, "=") && !looks_at(parser, "==") && !looks_at(parser, "=>"))
		return reel_fail_at(parser->in.text, parser->in.at, "write == to compare");
	parser->depth--;
	return NULL;
}

/** The members of a list share their subject, so this counts each node as often as it can be evaluated. */
static bool is_affordable(const struct reel_expr *expr)
{
	enum { MAX_STEPS = 16 * REEL_EXPR_MAX_NODES };
	uint32_t steps[REEL_EXPR_MAX_NODES] = { 0 };
	for (size_t i = 0; i < expr->nodes.count; i++) {
		const struct reel_expr_node *node = &expr->nodes.items[i];
		steps[i] = 1 + (node->op >= REEL_OP_NOT ? steps[node->left] : 0) +
			   (node->op >= REEL_OP_OR ? steps[node->right] : 0);
		if (steps[i] > MAX_STEPS)
			return false;
	}
	return true;
}

struct reel_error *reel_expr_parse_prefix(const char *text, size_t *position, struct reel_expr **expr)
{
	REEL_AUTO(reel_expr) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	size_t start = *position + strspn(text + *position, REEL_BLANKS);
	struct parser parser = { .expr = made, .in = { text, start } };
	REEL_TRY(parse_level(&parser, ANY));
	if (!is_affordable(made))
		return reel_fail_at(text, start, "this expression nests too many lists");

	size_t end = parser.in.at;
	while (strchr(REEL_BLANKS, text[end - 1]))
		end--;
	REEL_TRY_ALLOC(made->source = reel_arena_string(&made->arena, text, strlen(text)));
	REEL_TRY_ALLOC(made->text = reel_arena_string(&made->arena, text + start, end - start));
	*position = parser.in.at;
	*expr = REEL_TAKE(made);
	return NULL;
}

struct reel_error *reel_expr_parse(const char *text, struct reel_expr **expr)
{
	size_t position = 0;
	REEL_AUTO(reel_expr) made = NULL;
	REEL_TRY(reel_expr_parse_prefix(text, &position, &made));
	if (text[position])
		return reel_fail_at(text, position, "expected an operator or the end");
	*expr = REEL_TAKE(made);
	return NULL;
}

void reel_expr_free(struct reel_expr *expr)
{
	if (!expr)
		return;
	reel_vec_release(&expr->nodes);
	reel_vec_release(&expr->names);
	reel_arena_release(&expr->arena);
	free(expr);
}

const char *reel_expr_text(const struct reel_expr *expr)
{
	return expr->text;
}

const char *reel_expr_name(const struct reel_expr *expr, size_t index)
{
	return index < expr->names.count ? expr->names.items[index] : NULL;
}
