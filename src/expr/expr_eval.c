/* Evaluates bound expressions. Arithmetic is exact: a result outside the range of numbers is no value, not a wrap. */
#include "base/escape.h"
#include "expr/expr_tree.h"
#include "expr/glob.h"
#include "format/sample.h"
#include "format/stack_namer.h"

#define NO_VALUE ((struct reel_datum){ .kind = REEL_DATUM_NONE })

struct evaluation {
	const struct reel_expr_node *nodes;
	const struct reel_subject *subject;
	struct reel_bytes raw; // Found on first use.
};

static uint64_t magnitude(const struct reel_datum *datum)
{
	return datum->is_negative ? -datum->number : datum->number;
}

static struct reel_datum with_sign(bool is_negative, uint64_t size)
{
	if (!is_negative)
		return reel_datum_unsigned(size);
	return size > (uint64_t)INT64_MAX + 1 ? NO_VALUE : reel_datum_signed((int64_t)-size);
}

/** `is_negative` stands for all the bits above the 64. */
static struct reel_datum from_bits(bool is_negative, uint64_t bits)
{
	if (is_negative && (int64_t)bits >= 0)
		return NO_VALUE;
	return (struct reel_datum){ .kind = REEL_DATUM_NUMBER, .is_negative = is_negative, .number = bits };
}

static struct reel_datum sum(bool a_negative, uint64_t a, bool b_negative, uint64_t b)
{
	if (a_negative != b_negative)
		return a >= b ? with_sign(a_negative, a - b) : with_sign(b_negative, b - a);
	return a + b < a ? NO_VALUE : with_sign(a_negative, a + b);
}

static struct reel_datum product(bool is_negative, uint64_t a, uint64_t b)
{
	uint64_t result;
	return __builtin_mul_overflow(a, b, &result) ? NO_VALUE : with_sign(is_negative, result);
}

static struct reel_datum shift(enum reel_expr_op op, const struct reel_datum *a, const struct reel_datum *b)
{
	if (b->is_negative || b->number >= 64)
		return NO_VALUE;
	if (op == REEL_OP_SHIFT_LEFT)
		return product(a->is_negative, magnitude(a), UINT64_C(1) << b->number);
	return from_bits(a->is_negative, a->is_negative ? ~(~a->number >> b->number) : a->number >> b->number);
}

static struct reel_datum calculate(enum reel_expr_op op, const struct reel_datum *a, const struct reel_datum *b)
{
	bool signs_differ = a->is_negative != b->is_negative;
	switch (op) {
	case REEL_OP_BIT_OR:
		return from_bits(a->is_negative || b->is_negative, a->number | b->number);
	case REEL_OP_BIT_XOR:
		return from_bits(signs_differ, a->number ^ b->number);
	case REEL_OP_BIT_AND:
		return from_bits(a->is_negative && b->is_negative, a->number & b->number);
	case REEL_OP_ADD:
		return sum(a->is_negative, magnitude(a), b->is_negative, magnitude(b));
	case REEL_OP_SUBTRACT:
		return sum(a->is_negative, magnitude(a), !b->is_negative, magnitude(b));
	case REEL_OP_MULTIPLY:
		return product(signs_differ, magnitude(a), magnitude(b));
	case REEL_OP_DIVIDE:
		return b->number ? with_sign(signs_differ, magnitude(a) / magnitude(b)) : NO_VALUE;
	case REEL_OP_REMAINDER:
		return b->number ? with_sign(a->is_negative, magnitude(a) % magnitude(b)) : NO_VALUE;
	default:
		return shift(op, a, b);
	}
}

static bool relates(enum reel_expr_op op, const struct reel_datum *a, const struct reel_datum *b)
{
	if (op == REEL_OP_MATCHES || op == REEL_OP_MISMATCHES)
		return reel_glob_matches(b->text, a->text) == (op == REEL_OP_MATCHES);
	int order = reel_datum_compare(a, b);
	switch (op) {
	case REEL_OP_EQUAL:
		return order == 0;
	case REEL_OP_UNEQUAL:
		return order != 0;
	case REEL_OP_LESS:
		return order < 0;
	case REEL_OP_LESS_OR_EQUAL:
		return order <= 0;
	case REEL_OP_GREATER:
		return order > 0;
	default:
		return order >= 0;
	}
}

static bool is_true(const struct reel_datum *datum)
{
	return datum->kind == REEL_DATUM_NUMBER ? datum->number != 0 :
						  datum->kind == REEL_DATUM_TEXT && datum->text.size;
}

static struct reel_datum number_in(const struct reel_field *field, struct reel_bytes bytes)
{
	uint64_t bits;
	if (!reel_field_number(field, bytes, &bits))
		return NO_VALUE;
	return field->is_signed ? reel_datum_signed((int64_t)bits) : reel_datum_unsigned(bits);
}

static struct reel_datum read_field(struct evaluation *evaluation, const struct reel_expr_node *node)
{
	const struct reel_field *field = node->field;
	if (!evaluation->raw.data)
		evaluation->raw = reel_sample_raw(evaluation->subject->record);
	if (node->op == REEL_OP_NUMBER_FIELD)
		return number_in(field, evaluation->raw);

	struct reel_field whole = *field;
	whole.is_text = node->op == REEL_OP_TEXT_FIELD;
	struct reel_datum text = { .kind = REEL_DATUM_TEXT };
	if (!reel_field_bytes(&whole, evaluation->raw, &text.text))
		return NO_VALUE;
	if (whole.is_text)
		return text;
	struct reel_field element = { .kind = REEL_FIELD_NUMBER,
				      .offset = node->index * field->element_size,
				      .size = field->element_size,
				      .is_signed = field->is_signed,
				      .swap = field->swap };
	return number_in(&element, text.text);
}

static struct reel_datum read_comm(const struct reel_subject *subject)
{
	if (!subject->tasks)
		return NO_VALUE;
	const struct reel_record *record = subject->record;
	struct reel_task task;
	reel_tasks_find(subject->tasks, reel_sample_pid(record), reel_sample_tid(record), record->key, &task);
	return reel_datum_string(task.comm ? task.comm : "[unknown]");
}

static struct reel_datum read_own(enum reel_expr_op op, const struct reel_record *record)
{
	const struct reel_event *event = record->event;
	struct reel_sample sample;
	switch (op) {
	case REEL_OP_TID:
		return reel_datum_signed((int32_t)reel_sample_tid(record));
	case REEL_OP_PID:
		return reel_datum_signed((int32_t)reel_sample_pid(record));
	case REEL_OP_CPU:
		return reel_datum_signed((int32_t)reel_sample_cpu(record));
	case REEL_OP_TIME:
		return reel_datum_unsigned(record->key.time);
	case REEL_OP_PERIOD:
		return reel_datum_unsigned(reel_sample_period(record));
	case REEL_OP_IP:
		return reel_datum_unsigned(reel_sample_ip(record));
	case REEL_OP_ADDR:
		return reel_datum_unsigned(reel_load64(record->data + event->layout.addr, event->layout.swap));
	case REEL_OP_KERNEL:
		return reel_datum_unsigned((reel_record_misc(record) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL);
	default:
		if (!reel_sample_decode(record, &sample))
			return NO_VALUE;
		return reel_datum_unsigned(event->attr.sample_type & PERF_SAMPLE_WEIGHT ? sample.weight :
											  (uint32_t)sample.weight);
	}
}

REEL_INLINE struct reel_datum read_leaf(struct evaluation *evaluation, const struct reel_expr_node *node)
{
	switch (node->op) {
	case REEL_OP_CONSTANT:
		return node->constant;
	case REEL_OP_EXTRA: {
		const struct reel_datum *extra = &evaluation->subject->extras[node->index];
		return extra->kind == node->kind ? *extra : NO_VALUE;
	}
	case REEL_OP_NUMBER_FIELD:
	case REEL_OP_TEXT_FIELD:
	case REEL_OP_ELEMENT:
		return read_field(evaluation, node);
	case REEL_OP_COMM:
		return read_comm(evaluation->subject);
	default:
		return read_own(node->op, evaluation->subject->record);
	}
}

static struct reel_datum apply(struct evaluation *evaluation, const struct reel_expr_node *node);

REEL_INLINE struct reel_datum evaluate(struct evaluation *evaluation, size_t index)
{
	const struct reel_expr_node *node = &evaluation->nodes[index];
	return node->op < REEL_OP_NOT ? read_leaf(evaluation, node) : apply(evaluation, node);
}

static struct reel_datum apply_unary(enum reel_expr_op op, const struct reel_datum *operand)
{
	if (!operand->kind)
		return NO_VALUE;
	if (op == REEL_OP_NOT)
		return reel_datum_unsigned(!is_true(operand));
	if (op == REEL_OP_NEGATE)
		return with_sign(!operand->is_negative, magnitude(operand));
	// Past INT64_MAX the exact result is out of range, and the 64 inverted bits are what a mask needs.
	return reel_datum_signed((int64_t)~operand->number);
}

struct name_test {
	enum reel_expr_op op;
	struct reel_datum wanted;
};

static bool name_passes(const void *context, const char *name)
{
	const struct name_test *test = context;
	const struct reel_datum datum = reel_datum_string(name);
	return relates(test->op, &datum, &test->wanted);
}

/** == and ~ hold if some function of the stack fits; != and !~ if none does. */
static struct reel_datum search_stack(struct evaluation *evaluation, const struct reel_expr_node *node)
{
	const struct reel_subject *subject = evaluation->subject;
	struct reel_stack_namer *namer = subject->record->event->meta->namer;
	bool is_pattern = node->op == REEL_OP_MATCHES || node->op == REEL_OP_MISMATCHES;
	const struct name_test test = { is_pattern ? REEL_OP_MATCHES : REEL_OP_EQUAL,
					evaluate(evaluation, node->right) };
	if (!namer || !subject->tasks || !test.wanted.kind)
		return NO_VALUE;
	return reel_datum_unsigned(namer->has(namer, subject->tasks, subject->record, name_passes, &test) ==
				   (test.op == node->op));
}

static struct reel_datum apply(struct evaluation *evaluation, const struct reel_expr_node *node)
{
	if (REEL_UNLIKELY(evaluation->nodes[node->left].op == REEL_OP_STACK))
		return search_stack(evaluation, node);
	struct reel_datum left = evaluate(evaluation, node->left);
	if (node->op < REEL_OP_OR)
		return apply_unary(node->op, &left);

	// As in SQL, one operand can decide "and" or "or" although the other has no value.
	bool is_logic = node->op <= REEL_OP_AND, decisive = node->op == REEL_OP_OR;
	if (is_logic && left.kind && is_true(&left) == decisive)
		return reel_datum_unsigned(decisive);
	struct reel_datum right = evaluate(evaluation, node->right);
	if (is_logic && right.kind && is_true(&right) == decisive)
		return reel_datum_unsigned(decisive);
	if (!left.kind || !right.kind)
		return NO_VALUE;
	if (is_logic)
		return reel_datum_unsigned(!decisive);
	if (node->op < REEL_OP_BIT_OR)
		return reel_datum_unsigned(relates(node->op, &left, &right));
	return calculate(node->op, &left, &right);
}

struct reel_datum reel_formula_value(const struct reel_formula *formula, const struct reel_subject *subject)
{
	struct evaluation evaluation = { .nodes = formula->nodes, .subject = subject };
	return evaluate(&evaluation, formula->count - 1);
}

bool reel_formula_holds(const struct reel_formula *formula, const struct reel_subject *subject)
{
	struct reel_datum value = reel_formula_value(formula, subject);
	return is_true(&value);
}

void reel_datum_print(const struct reel_datum *datum, struct reel_buffer *out)
{
	if (datum->kind == REEL_DATUM_TEXT) {
		reel_escape_text(out, (const char *)datum->text.data, datum->text.size);
		return;
	}
	if (!datum->kind || datum->is_negative)
		reel_buffer_char(out, '-');
	if (datum->kind)
		reel_buffer_decimal(out, magnitude(datum), 0, ' ');
}
