/* Has libtraceevent parse a format, and translates its format string into steps. */
#include "printfmt/compiler.h"

static const struct tep_print_arg *take_argument(struct reel_compiler *compiler)
{
	const struct tep_print_arg *arg = compiler->next_argument;
	compiler->next_argument = arg ? arg->next : NULL;
	return arg;
}

/** A width or a precision. */
static uint32_t read_amount(struct reel_compiler *compiler, const char **format)
{
	if (**format == '*') {
		++*format;
		return reel_compile_number(compiler, take_argument(compiler));
	}
	uint64_t amount = strspn(*format, REEL_DIGITS) ? strtoull(*format, NULL, 10) : 0;
	*format += strspn(*format, REEL_DIGITS);
	return reel_compile_int(compiler, REEL_MIN(amount, INT32_MAX));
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
	const struct tep_print_arg *arg = take_argument(compiler);
	if (reel_style_is_address(step->style)) {
		step->argument = reel_compile_bytes(compiler, arg);
	} else if (!length || strchr("sSfFBxK", step->style[0])) {
		compiler->is_in_pointer = true;
		step->argument = reel_compile_number(compiler, arg);
		compiler->is_in_pointer = false;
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
		step->argument = reel_compile_text(compiler, take_argument(compiler));
	else if (step->conversion != '%')
		step->argument = reel_compile_number(compiler, take_argument(compiler));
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
		struct reel_step step = { .text = reel_compile_excerpt(
						  compiler, format,
						  format[length] ? length : without_newline(format, length)) };
		format += length;
		if (*format) {
			format++;
			read_conversion(compiler, &format, &step);
		}
		if (!reel_vec_push(&compiler->program->steps, step))
			compiler->failed = true;
	} while (*format && !compiler->failed);
}

bool reel_program_compile(const struct reel_tracing *tracing, const struct reel_tracepoint *tracepoint,
			  struct reel_program *program)
{
	struct reel_compiler compiler = { .tracepoint = tracepoint, .program = program };
	compiler.long_size = tracing->long_size == 4 ? 4 : 8;
	reel_compile_int(&compiler, 0);
	REEL_LOCAL(reel_buffer) marked = { 0 };
	reel_format_mark_groups(tracepoint->format, &marked);
	struct tep_handle *parser = tep_alloc();
	if (!parser || compiler.failed || marked.failed)
		return false;
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(parser, compiler.long_size);
	struct tep_event *event = NULL;
	if (tep_parse_format(parser, &event, (const char *)marked.data, marked.size, tracepoint->system) ||
	    event->flags & TEP_EVENT_FL_FAILED || !event->print_fmt.format)
		return false;
	compiler.next_argument = event->print_fmt.args;
	read_format(&compiler, event->print_fmt.format);
	return !compiler.failed && !program->text.failed;
}
