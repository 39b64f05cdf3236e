/* Translates the format string of a print format into steps, each with the argument that it prints. */
#include "printfmt/parse.h"

static uint32_t take_number(struct reel_compiler *compiler)
{
	return reel_term_as_number(compiler, reel_parse_print_argument(compiler));
}

/** A width or a precision. */
static uint32_t read_amount(struct reel_compiler *compiler, const char **format)
{
	if (**format == '*') {
		++*format;
		return take_number(compiler);
	}
	uint64_t amount = strspn(*format, REEL_DIGITS) ? strtoull(*format, NULL, 10) : 0;
	*format += strspn(*format, REEL_DIGITS);
	return reel_term_constant(compiler, REEL_MIN(amount, INT32_MAX), REEL_C_INT);
}

static uint8_t read_size(const struct reel_compiler *compiler, const char **format)
{
	const char *letters = *format;
	size_t count = strspn(letters, "hlLqzZtj");
	*format += count;
	if (!count)
		return sizeof(int32_t);
	if (*letters == 'h')
		return count == 1 ? 2 : 1;
	return count == 1 && strchr("lzZt", *letters) ? compiler->long_size : 8;
}

static void read_pointer(struct reel_compiler *compiler, const char **format, struct reel_step *step)
{
	// As in the kernel, all the letters and digits that follow belong to the conversion.
	size_t length = strspn(*format, REEL_ALPHANUMERIC);
	memcpy(step->style, *format, REEL_MIN(length, sizeof step->style - 1));
	*format += length;
	step->size = compiler->long_size;
	if (reel_style_is_address(step->style)) {
		step->argument = reel_term_as_bytes(compiler, reel_parse_print_argument(compiler));
	} else if (!length || strchr("sSfFBxK", step->style[0])) {
		// An unresolved name in a pointer is a base such as vmemmap_base. The offset from it is worth showing.
		unsigned unresolved = compiler->unresolved;
		step->argument = take_number(compiler);
		compiler->unresolved = unresolved;
	} else {
		compiler->failed = true;
	}
}

/** Reads what follows a percent sign. */
static void read_conversion(struct reel_compiler *compiler, const char **format, struct reel_step *step)
{
	static const char flags[] = "-0#+ "; // In the order of enum reel_step_flag.
	for (; **format && strchr(flags, **format); ++*format)
		step->flags |= 1U << (strchr(flags, **format) - flags);
	if (strspn(*format, REEL_DIGITS "*"))
		step->width = read_amount(compiler, format);
	if (**format == '.') {
		++*format;
		step->precision = read_amount(compiler, format);
	}
	step->size = read_size(compiler, format);
	step->conversion = **format;
	if (!step->conversion || !strchr("diuxXocsp%", step->conversion)) {
		compiler->failed = true;
		return;
	}
	++*format;
	if (step->conversion == 'p')
		read_pointer(compiler, format, step);
	else if (step->conversion == 's')
		step->argument = reel_term_as_text(compiler, reel_parse_print_argument(compiler));
	else if (step->conversion != '%')
		step->argument = take_number(compiler);
}

static size_t without_newline(const char *text, size_t length)
{
	if (length >= 2 && strcmp(text + length - 2, "\\n") == 0)
		return length - 2;
	return length - (length && text[length - 1] == '\n');
}

static void read_format(struct reel_compiler *compiler, const char *format)
{
	do {
		size_t length = strcspn(format, "%");
		struct reel_step step = { .text = reel_excerpt_add(compiler, format,
								   format[length] ? length :
										    without_newline(format, length)) };
		format += length;
		if (*format) {
			format++;
			read_conversion(compiler, &format, &step);
		}
		compiler->lacks_memory |= !reel_vec_push(&compiler->program->steps, step);
		compiler->failed |= compiler->lacks_memory || compiler->program->steps.count > REEL_PROGRAM_MAX_TERMS;
	} while (*format && !compiler->failed);
}

struct reel_error *reel_program_compile(const struct reel_tracepoint *tracepoint, unsigned long_size,
					struct reel_program *program)
{
	static const char heading[] = "print fmt:";
	const char *start = strstr(tracepoint->format, heading);
	if (!start)
		return NULL;
	struct reel_compiler compiler = { .tracepoint = tracepoint,
					  .program = program,
					  .next = start + strlen(heading),
					  .long_size = (uint8_t)long_size };
	reel_term_constant(&compiler, 0, REEL_C_INT);
	reel_buffer_char(&program->text, '\0'); // So that even an empty excerpt has an address.
	REEL_LOCAL(reel_buffer) format = { 0 };
	reel_parse_print_string(&compiler, &format);
	if (!compiler.failed)
		read_format(&compiler, reel_buffer_string(&format));
	REEL_TRY_ALLOC(!compiler.lacks_memory && !format.failed && !program->text.failed);
	if (compiler.failed || compiler.unresolved)
		reel_program_release(program);
	return NULL;
}

void reel_program_release(struct reel_program *program)
{
	reel_vec_release(&program->terms);
	reel_vec_release(&program->steps);
	reel_buffer_release(&program->text);
}
