#include "capture/probe_operands.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/scanner.h"

#define WORD 8
#define ARM64_REGISTERS 31

/** In DWARF's order: the kernel's name, and then the assembler's for the 32-bit and 8-bit parts. */
static const char *const x86_registers[][3] = {
	{ "ax", "eax", "al" },	   { "dx", "edx", "dl" },     { "cx", "ecx", "cl" },	 { "bx", "ebx", "bl" },
	{ "si", "esi", "sil" },	   { "di", "edi", "dil" },    { "bp", "ebp", "bpl" },	 { "sp", "esp", "spl" },
	{ "r8", "r8d", "r8b" },	   { "r9", "r9d", "r9b" },    { "r10", "r10d", "r10b" }, { "r11", "r11d", "r11b" },
	{ "r12", "r12d", "r12b" }, { "r13", "r13d", "r13b" }, { "r14", "r14d", "r14b" }, { "r15", "r15d", "r15b" },
};
static const uint8_t x86_c_arguments[] = { 5, 4, 1, 2, 8, 9 };
static const uint8_t x86_go_arguments[] = { 0, 3, 2, 5, 4, 8, 9, 10, 11 };

REEL_PRINTF(2, 3) static bool set_fetch(struct reel_operand *operand, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(operand->fetch.text, sizeof operand->fetch.text, format, arguments);
	va_end(arguments);
	return true;
}

static bool is_x86(const struct reel_operand_scope *scope)
{
	return scope->code->file->header.e_machine == EM_X86_64;
}

static bool set_register(const struct reel_operand_scope *scope, unsigned number, struct reel_operand *operand)
{
	if (is_x86(scope))
		return number < REEL_COUNT(x86_registers) && set_fetch(operand, "%%%s", x86_registers[number][0]);
	return number < ARM64_REGISTERS ? set_fetch(operand, "%%x%u", number) : set_fetch(operand, "%%sp");
}

/* USDT markers. Their notes give each argument as "SIZE@OPERAND", in the assembler's syntax. */

static bool take_register(const struct reel_operand_scope *scope, struct reel_scanner *in, struct reel_operand *operand)
{
	char name[8];
	for (unsigned i = 0; is_x86(scope) && i < REEL_COUNT(x86_registers); i++) {
		const char *const *names = x86_registers[i];
		const char *const forms[][3] = { { "", names[0], "" },
						 { "r", names[0], "" },
						 { "", names[0], "w" },
						 { "", names[1], "" },
						 { "", names[2], "" } };
		for (size_t form = 0; form < REEL_COUNT(forms); form++) {
			snprintf(name, sizeof name, "%%%s%s%s", forms[form][0], forms[form][1], forms[form][2]);
			if (reel_scanner_take_word(in, name, ")"))
				return set_register(scope, i, operand);
		}
	}
	for (unsigned i = 0; !is_x86(scope) && i < 2 * ARM64_REGISTERS; i++) {
		snprintf(name, sizeof name, "%c%u", i % 2 ? 'w' : 'x', i / 2);
		if (reel_scanner_take_word(in, name, ",]"))
			return set_register(scope, i / 2, operand);
	}
	return !is_x86(scope) && reel_scanner_take_word(in, "sp", ",]") &&
	       set_register(scope, ARM64_REGISTERS, operand);
}

static bool take_number(struct reel_scanner *in, int64_t *number)
{
	const char *rest = reel_scanner_rest(in);
	char *end;
	*number = (int64_t)strtoull(rest, &end, 0);
	in->at += (size_t)(end - rest);
	return end != rest;
}

/** "total(%rip)", "8+total(%rip)" or "total+8(%rip)". The kernel adds "@+N" to where the file's offset 0 would lie. */
static bool take_variable(const struct reel_operand_scope *scope, struct reel_scanner *in, int64_t offset,
			  struct reel_operand *operand)
{
	reel_scanner_take(in, "+");
	const char *name = reel_scanner_rest(in);
	size_t length = strspn(name, REEL_LETTERS REEL_DIGITS ".");
	int64_t more;
	uint64_t address;
	in->at += length;
	take_number(in, &more);
	if (!reel_scanner_take(in, "(%rip)") ||
	    !reel_code_find_variable(scope->code, (struct reel_bytes){ (const uint8_t *)name, length }, &address))
		return false;
	address += (uint64_t)offset + (uint64_t)more + scope->place->offset - scope->place->address;
	return set_fetch(operand, "@+%#" PRIx64, address);
}

static bool take_operand(const struct reel_operand_scope *scope, struct reel_scanner *in, struct reel_operand *operand)
{
	struct reel_operand base;
	int64_t number = 0;
	if (take_register(scope, in, operand))
		return true;
	if (is_x86(scope) ? reel_scanner_take(in, "$") : !reel_scanner_take(in, "[")) {
		reel_scanner_take(in, "#");
		bool is_number = take_number(in, &number);
		operand->constant = (uint64_t)number;
		return is_number;
	}
	if (is_x86(scope)) {
		take_number(in, &number);
		if (!reel_scanner_take(in, "("))
			return take_variable(scope, in, number, operand);
	}
	if (!take_register(scope, in, &base))
		return false;
	if (!is_x86(scope) && reel_scanner_take(in, ",")) {
		reel_scanner_take(in, "#");
		take_number(in, &number);
	}
	return reel_scanner_take(in, is_x86(scope) ? ")" : "]") &&
	       set_fetch(operand, "%+" PRId64 "(%s)", number, base.fetch.text);
}

/** The text of an argument, from position 1; or NULL. A blank inside brackets does not part two. */
static const char *marker_argument(const char *all, unsigned position, size_t *length)
{
	for (all += strspn(all, " "); *all; all += *length + strspn(all + *length, " ")) {
		bool in_brackets = false;
		for (*length = 0; all[*length] && (in_brackets || all[*length] != ' '); ++*length)
			in_brackets = all[*length] == '[' || (in_brackets && all[*length] != ']');
		if (!--position)
			return all;
	}
	return NULL;
}

static struct reel_error *find_in_marker(const struct reel_operand_scope *scope, const char *source,
					 struct reel_operand *operand)
{
	size_t length;
	unsigned position = reel_probe_source_position(source);
	const char *text = position ? marker_argument(scope->place->arguments, position, &length) : NULL;
	if (!text)
		return reel_error_new(REEL_ERR_USAGE, "the marker has no argument '%s'", source);
	struct reel_scanner in = { .text = text };
	int64_t size = WORD;
	if (memchr(text, '@', length)) {
		take_number(&in, &size);
		in.at = strcspn(text, "@") + 1;
	}
	uint64_t bytes = size < 0 ? -(uint64_t)size : (uint64_t)size;
	operand->type = (struct reel_value_type){ .size = (uint8_t)bytes, .is_signed = size < 0 };
	if (!bytes || bytes > WORD || bytes & (bytes - 1) || !take_operand(scope, &in, operand) || in.at != length)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the kernel cannot read %s, which is at %.*s", source,
				      (int)length, text);
	return NULL;
}

/* Functions */

static bool set_argument(const struct reel_operand_scope *scope, unsigned position, struct reel_operand *operand)
{
	enum { ARM64_C_ARGUMENTS = 8, ARM64_GO_ARGUMENTS = 16 };
	if (!scope->code)
		return set_fetch(operand, "$arg%u", position);
	bool is_go = scope->place->flags & REEL_PLACE_GO;
	unsigned index = position - 1;
	unsigned count = is_x86(scope) ? (is_go ? sizeof x86_go_arguments : sizeof x86_c_arguments) :
					 (is_go ? ARM64_GO_ARGUMENTS : ARM64_C_ARGUMENTS);
	if (is_go && !scope->code->go_uses_registers)
		return false;
	if (index < count)
		return set_register(scope,
				    !is_x86(scope) ? index :
				    is_go	   ? x86_go_arguments[index] :
						     x86_c_arguments[index],
				    operand);
	// The rest lie on the stack, on x86 behind the return address.
	return !is_go && set_fetch(operand, "+%u(%%sp)", (index - count + is_x86(scope)) * WORD);
}

static struct reel_error *unknown_name(const struct reel_operand_scope *scope, const char *source)
{
	if (!scope->parameters->is_described)
		return reel_error_new(
			REEL_ERR_USAGE,
			"no debug information describes the function, so '%s' is unknown; give its position, "
			"as in %s=arg1:s32",
			source, source);
	REEL_LOCAL(reel_buffer) known = { 0 };
	reel_operands_describe(scope, &known);
	return reel_error_new(REEL_ERR_USAGE, "the function has no parameter '%s'; it offers %s", source,
			      known.size ? reel_buffer_string(&known) : "none");
}

static struct reel_error *find_in_function(const struct reel_operand_scope *scope, const char *source,
					   struct reel_operand *operand)
{
	bool is_return = scope->kind == REEL_URETPROBE || scope->kind == REEL_KRETPROBE;
	if (is_return != !strcmp(source, REEL_RESULT_NAME))
		return reel_error_new(REEL_ERR_USAGE,
				      "'%s' can only be read by %s probe; a span keeps the fields of both its ends",
				      source, is_return ? "the entry's" : "a return");
	if (scope->place->flags & REEL_PLACE_INSIDE)
		return reel_error_new(REEL_ERR_USAGE,
				      "arguments can only be read at a function's entry, not at an offset");
	unsigned position = reel_probe_source_position(source);
	const struct reel_parameter *named = position ? NULL : reel_parameter_named(scope->parameters, source);
	if (named && named->problem)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "'%s' %s", source, named->problem);
	if (!named && !position && !is_return)
		return unknown_name(scope, source);
	if (named)
		operand->type = named->type;
	bool is_found = is_return ? (scope->code ? set_register(scope, 0, operand) : set_fetch(operand, "$retval")) :
			named && named->dwarf_register >= 0 ?
				    set_register(scope, (unsigned)named->dwarf_register, operand) :
				    set_argument(scope, named ? named->position : position, operand);
	return is_found ? NULL : reel_error_new(REEL_ERR_UNSUPPORTED, "'%s' is not passed in a register", source);
}

struct reel_error *reel_operand_find(const struct reel_operand_scope *scope, const char *source,
				     struct reel_operand *operand)
{
	*operand = (struct reel_operand){ 0 };
	if (scope->code && !is_x86(scope) && scope->code->file->header.e_machine != EM_AARCH64)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "arguments can only be read in programs for x86-64 and arm64");
	return (scope->kind == REEL_USDT ? find_in_marker : find_in_function)(scope, source, operand);
}

static void describe(const struct reel_operand_scope *scope, const char *source, size_t start, struct reel_buffer *out)
{
	struct reel_operand operand;
	REEL_AUTO(reel_error) error = reel_operand_find(scope, source, &operand);
	if (!error)
		reel_buffer_printf(out, "%s%s:%s", out->size > start ? ", " : "", source,
				   reel_value_type_name(operand.type).text);
}

void reel_operands_describe(const struct reel_operand_scope *scope, struct reel_buffer *out)
{
	size_t start = out->size, length;
	for (unsigned i = 1; scope->kind == REEL_USDT && i <= REEL_PROBE_MAX_FIELDS &&
			     marker_argument(scope->place->arguments, i, &length);
	     i++) {
		char source[16];
		snprintf(source, sizeof source, "arg%u", i);
		describe(scope, source, start, out);
	}
	REEL_EACH(parameter, &scope->parameters->list)
		describe(scope, parameter->name, start, out);
}
