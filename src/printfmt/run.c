/* Runs a print format's program on the raw data of one sample. */
#include "base/ranges.h"
#include "printfmt/program.h"

/** After a failure every term gives 0 or an empty text, so only the end needs a check. */
struct run {
	const struct reel_program *program;
	const struct reel_program_input *input;
	struct reel_buffer *out;
	bool failed;
};

static bool is_less(const struct reel_term *term, uint64_t a, uint64_t b)
{
	return term->is_signed ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t divide(const struct reel_term *term, uint64_t a, uint64_t b)
{
	bool wants_quotient = term->op == REEL_TERM_DIVIDE;
	if (!term->is_signed)
		return wants_quotient ? a / b : a % b;
	if ((int64_t)b == -1) // The lowest number divided by this would trap.
		return wants_quotient ? -a : 0;
	return (uint64_t)(wants_quotient ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

static uint64_t combine(const struct reel_term *term, uint64_t a, uint64_t b)
{
	switch (term->op) {
	case REEL_TERM_NOT:
		return !b;
	case REEL_TERM_INVERT:
		return ~b;
	case REEL_TERM_OR:
		return a || b;
	case REEL_TERM_AND:
		return a && b;
	case REEL_TERM_EQUAL:
		return a == b;
	case REEL_TERM_UNEQUAL:
		return a != b;
	case REEL_TERM_LESS:
		return is_less(term, a, b);
	case REEL_TERM_LESS_OR_EQUAL:
		return !is_less(term, b, a);
	case REEL_TERM_GREATER:
		return is_less(term, b, a);
	case REEL_TERM_GREATER_OR_EQUAL:
		return !is_less(term, a, b);
	case REEL_TERM_BIT_OR:
		return a | b;
	case REEL_TERM_BIT_XOR:
		return a ^ b;
	case REEL_TERM_BIT_AND:
		return a & b;
	case REEL_TERM_SHIFT_LEFT:
		return a << (b & 63);
	case REEL_TERM_SHIFT_RIGHT:
		return term->is_signed ? (uint64_t)((int64_t)a >> (b & 63)) : a >> (b & 63);
	case REEL_TERM_ADD:
		return a + b;
	case REEL_TERM_SUBTRACT:
		return a - b;
	case REEL_TERM_MULTIPLY:
		return a * b;
	case REEL_TERM_DIVIDE:
	case REEL_TERM_REMAINDER:
		return divide(term, a, b);
	default:
		return a;
	}
}

bool reel_term_calculate(const struct reel_term *term, uint64_t a, uint64_t b, uint64_t *result)
{
	a = reel_term_fit(a, term->size, term->is_signed);
	b = reel_term_fit(b, term->size, term->is_signed);
	if (!b && term->op >= REEL_TERM_DIVIDE)
		return false;
	*result = reel_term_fit(combine(term, a, b), term->size, term->is_signed);
	return true;
}

static const struct reel_field *field_of(const struct run *run, const struct reel_term *term)
{
	return &run->input->tracepoint->fields[term->field];
}

/** All of a field's bytes, even if it is declared as text. */
static struct reel_bytes bytes_of(struct run *run, const struct reel_term *term)
{
	struct reel_field whole = *field_of(run, term);
	struct reel_bytes bytes;
	whole.is_text = false;
	if (reel_field_bytes(&whole, run->input->raw, &bytes))
		return bytes;
	run->failed = true;
	return (struct reel_bytes){ (const uint8_t *)"", 0 };
}

static uint64_t element_of(struct run *run, const struct reel_term *term, uint64_t index, uint64_t size, bool is_signed)
{
	struct reel_field element = { .kind = REEL_FIELD_NUMBER,
				      .offset = (uint32_t)(index * size),
				      .size = (uint32_t)size,
				      .is_signed = is_signed,
				      .swap = field_of(run, term)->swap };
	uint64_t value = 0;
	if (index > REEL_MAX_RECORD_SIZE || (size != 1 && size != 2 && size != 4 && size != 8) ||
	    !reel_field_number(&element, bytes_of(run, term), &value))
		run->failed = true;
	return value;
}

static uint64_t number(struct run *run, uint32_t index)
{
	const struct reel_term *term = &run->program->terms.items[index];
	uint64_t value = 0;
	switch (term->op) {
	case REEL_TERM_CONSTANT:
		return term->value;
	case REEL_TERM_FIELD:
		run->failed |= !reel_field_number(field_of(run, term), run->input->raw, &value);
		return value;
	case REEL_TERM_LENGTH:
		return bytes_of(run, term).size;
	case REEL_TERM_ELEMENT:
		return element_of(run, term, number(run, term->a), term->size, term->is_signed);
	case REEL_TERM_CHOICE:
		return reel_term_fit(number(run, number(run, term->a) ? term->b : term->c), term->size,
				     term->is_signed);
	default:
		value = number(run, term->a);
		if (term->op == (value ? REEL_TERM_OR : REEL_TERM_AND))
			return value != 0;
		if (term->op > REEL_TERM_REMAINDER || !reel_term_calculate(term, value, number(run, term->b), &value))
			run->failed = true;
		return value;
	}
}

/* Texts */

static void put(struct run *run, struct reel_excerpt text)
{
	reel_buffer_add(run->out, run->program->text.data + text.start, text.size);
}

static void put_hex(struct run *run, uint64_t value)
{
	reel_buffer_text(run->out, "0x");
	reel_buffer_hex(run->out, value, 0, ' ');
}

static void put_flags(struct run *run, const struct reel_term *term)
{
	uint64_t rest = reel_term_fit(number(run, term->a), term->size, false);
	size_t start = run->out->size;
	for (uint32_t i = term->b; i < term->c && rest; i++) {
		const struct reel_term *entry = &run->program->terms.items[i];
		uint64_t bits = reel_term_fit(entry->value, term->size, false);
		if (!bits || (rest & bits) != bits ||
		    (term->size < 8 && entry->value >> 32 && (int64_t)entry->value > 0))
			continue;
		if (run->out->size > start)
			put(run, term->text);
		put(run, entry->text);
		rest &= ~bits;
	}
	if (rest && run->out->size > start)
		put(run, term->text);
	if (rest)
		put_hex(run, rest);
}

static void put_symbol(struct run *run, const struct reel_term *term)
{
	uint64_t value = number(run, term->a), bits = reel_term_fit(value, term->size, false);
	for (uint32_t i = term->b; i < term->c; i++) {
		const struct reel_term *entry = &run->program->terms.items[i];
		if (entry->value == value || entry->value == bits) {
			put(run, entry->text);
			return;
		}
	}
	put_hex(run, bits);
}

static void put_bytes(struct run *run, const struct reel_term *term)
{
	struct reel_bytes bytes = bytes_of(run, term);
	uint64_t count = number(run, term->a);
	run->failed |= count > bytes.size;
	for (size_t i = 0; i < count && !run->failed; i++) {
		if (i)
			put(run, term->text);
		reel_buffer_hex(run->out, bytes.data[i], 2, '0');
	}
}

static void put_array(struct run *run, const struct reel_term *term)
{
	uint64_t count = number(run, term->a), size = number(run, term->b);
	for (uint64_t i = 0; i < count && !run->failed; i++) {
		if (i)
			reel_buffer_char(run->out, ' ');
		reel_buffer_decimal(run->out, element_of(run, term, i, size, false), 0, ' ');
	}
}

/** A mask is an array of the writer's longs. Gives its bits from 8 * index on. */
static uint8_t mask_byte(const struct run *run, const struct reel_term *term, struct reel_bytes mask, size_t index)
{
	bool is_big_endian = field_of(run, term)->swap != REEL_HOST_BIG_ENDIAN;
	size_t at = is_big_endian ? index ^ (run->input->long_size - 1) : index;
	return at < mask.size ? mask.data[at] : 0;
}

static void put_bitmask(struct run *run, const struct reel_term *term)
{
	struct reel_bytes mask = bytes_of(run, term);
	for (size_t i = mask.size; i-- > 0;) {
		reel_buffer_hex(run->out, mask_byte(run, term, mask, i), 2, '0');
		if (i && i % 4 == 0)
			reel_buffer_char(run->out, ',');
	}
}

static void put_cpu_list(struct run *run, const struct reel_term *term)
{
	struct reel_bytes mask = bytes_of(run, term);
	REEL_LOCAL(reel_ranges) cpus = { 0 };
	for (uint32_t cpu = 0; cpu < mask.size * 8; cpu++)
		if (mask_byte(run, term, mask, cpu / 8) >> cpu % 8 & 1)
			run->out->failed |= !reel_ranges_add(&cpus, cpu, cpu);
	reel_ranges_print(&cpus, run->out);
}

static void put_text(struct run *run, uint32_t index)
{
	const struct reel_term *term = &run->program->terms.items[index];
	switch (term->op) {
	case REEL_TERM_CHOICE:
		put_text(run, number(run, term->a) ? term->b : term->c);
		break;
	case REEL_TERM_LITERAL:
		put(run, term->text);
		break;
	case REEL_TERM_STRING: {
		struct reel_bytes bytes = bytes_of(run, term);
		reel_buffer_add(run->out, bytes.data, strnlen((const char *)bytes.data, bytes.size));
		break;
	}
	case REEL_TERM_KERNEL_STRING: {
		uint64_t address = reel_term_fit(number(run, term->a), run->input->long_size, false);
		const char *text = reel_table_get(run->input->kernel_strings, address);
		if (text)
			reel_buffer_text(run->out, text);
		else
			reel_buffer_hex(run->out, address, 0, ' ');
		break;
	}
	case REEL_TERM_FLAGS:
		put_flags(run, term);
		break;
	case REEL_TERM_SYMBOL:
		put_symbol(run, term);
		break;
	case REEL_TERM_HEX:
		put_bytes(run, term);
		break;
	case REEL_TERM_ARRAY:
		put_array(run, term);
		break;
	case REEL_TERM_BITMASK:
		put_bitmask(run, term);
		break;
	case REEL_TERM_CPU_LIST:
		put_cpu_list(run, term);
		break;
	default:
		run->failed = true;
	}
}

/* Conversions */

static void put_function(struct run *run, const struct reel_step *step, uint64_t address)
{
	const struct reel_program_input *input = run->input;
	uint64_t offset = 0;
	const char *name = input->name_function ? input->name_function(input->context, address, &offset) : NULL;
	if (!name) {
		put_hex(run, address);
		return;
	}
	reel_buffer_text(run->out, name);
	if (step->style[0] < 'a') {
		reel_buffer_char(run->out, '+');
		put_hex(run, offset);
	}
}

static void put_pointer(struct run *run, const struct reel_step *step)
{
	if (reel_style_is_address(step->style)) {
		const struct reel_term *term = &run->program->terms.items[step->argument];
		run->failed |=
			!reel_address_print(step->style, bytes_of(run, term), field_of(run, term)->swap, run->out);
		return;
	}
	uint64_t address = reel_term_fit(number(run, step->argument), step->size, false);
	if (step->style[0] && strchr("sSfFB", step->style[0]))
		put_function(run, step, address);
	else if (address)
		put_hex(run, address);
	else
		reel_buffer_text(run->out, "(nil)");
}

/** `width` is the least number of characters, to be reached with zeros. */
static void put_integer(struct run *run, const struct reel_step *step, int64_t width, int64_t precision)
{
	struct reel_buffer *out = run->out;
	size_t start = out->size;
	char conversion = step->conversion;
	bool is_signed = conversion == 'd' || conversion == 'i';
	uint64_t value = reel_term_fit(number(run, step->argument), step->size, is_signed);
	if (is_signed && (int64_t)value < 0) {
		reel_buffer_char(out, '-');
		value = -value;
	} else if (is_signed && step->flags & (REEL_STEP_PLUS | REEL_STEP_BLANK)) {
		reel_buffer_char(out, step->flags & REEL_STEP_PLUS ? '+' : ' ');
	} else if (value && step->flags & REEL_STEP_PREFIX && !is_signed && conversion != 'u') {
		reel_buffer_text(out, conversion == 'o' ? "0" : conversion == 'x' ? "0x" : "0X");
	}
	int64_t wanted = precision >= 0 ? precision : width - (int64_t)(out->size - start);
	unsigned digits = (unsigned)REEL_MAX(0, REEL_MIN(wanted, REEL_PROGRAM_MAX_WIDTH));
	if (conversion == 'x')
		reel_buffer_hex(out, value, digits, '0');
	else if (conversion == 'X' || conversion == 'o')
		reel_buffer_printf(out, conversion == 'X' ? "%0*llX" : "%0*llo", (int)digits,
				   (unsigned long long)value);
	else
		reel_buffer_decimal(out, value, digits, '0');
}

/** Widens what was written from `start` on. A negative width puts the blanks behind it. */
static void pad(struct reel_buffer *out, size_t start, int64_t width)
{
	size_t written = out->size - start;
	size_t missing = reel_sub_saturating(REEL_MIN((uint64_t)llabs(width), REEL_PROGRAM_MAX_WIDTH), written);
	reel_buffer_fill(out, ' ', missing);
	if (width > 0 && missing && !out->failed) {
		memmove(out->data + start + missing, out->data + start, written);
		memset(out->data + start, ' ', missing);
	}
}

static void convert(struct run *run, const struct reel_step *step)
{
	size_t start = run->out->size;
	int64_t width = step->width ? (int32_t)number(run, step->width) : 0;
	int64_t precision = step->precision ? (int32_t)number(run, step->precision) : -1;
	if (step->flags & REEL_STEP_LEFT)
		width = -llabs(width);
	switch (step->conversion) {
	case 's':
		put_text(run, step->argument);
		if (precision >= 0)
			run->out->size = REEL_MIN(run->out->size, start + (size_t)precision);
		break;
	case 'p':
		put_pointer(run, step);
		break;
	case 'c':
		reel_buffer_char(run->out, (char)number(run, step->argument));
		break;
	case '%':
		reel_buffer_char(run->out, '%');
		break;
	default:
		put_integer(run, step, step->flags & REEL_STEP_ZEROS ? width : 0, precision);
	}
	if (width)
		pad(run->out, start, width);
}

bool reel_program_run(const struct reel_program *program, const struct reel_program_input *input,
		      struct reel_buffer *out)
{
	struct run run = { .program = program, .input = input, .out = out };
	size_t limit = out->size + REEL_PROGRAM_MAX_OUTPUT;
	for (size_t i = 0; i < program->steps.count && !run.failed; i++) {
		const struct reel_step *step = &program->steps.items[i];
		put(&run, step->text);
		if (step->conversion)
			convert(&run, step);
		run.failed |= out->size > limit;
	}
	return !run.failed;
}
