#include "capture/probe_parse.h"

#include "base/scanner.h"

#define MODIFIERS "ukhpPGHISDWe"

size_t reel_probe_place_length(const char *text)
{
	enum reel_probe_kind kind = reel_probe_kind_of_text(text);
	size_t length = kind ? strlen(reel_probe_kind_name(kind)) + 1 : 0;
	if (kind == REEL_UNWIND) // Nothing follows its path.
		return strcspn(text, ",");
	return kind && kind < REEL_KPROBE ? length + strcspn(text + length, ":") : length;
}

/** Whether a slash starts the terms, and is not part of a Go name such as "example.com/shop/cart.Add". */
static bool starts_terms(const char *slash)
{
	const char *after = slash + 1 + strspn(slash + 1, REEL_LETTERS REEL_DIGITS "- ");
	if (*after != '/')
		return *after != '.' && *after != '%';
	after += 1 + (after[1] == ':');
	return strchr(",} ", after[strspn(after, MODIFIERS)]);
}

size_t reel_probe_length(const char *text)
{
	size_t length = reel_probe_place_length(text);
	for (int depth = 0; text[length]; length += REEL_MAX(reel_braces_length(text, length), 1)) {
		char letter = text[length];
		depth += (strchr("<([", letter) != NULL) - (strchr(">)]", letter) != NULL);
		if (depth <= 0 && (letter == ',' || letter == '}' || (letter == '/' && starts_terms(text + length))))
			break;
	}
	return length;
}

static struct reel_error *malformed(enum reel_probe_kind kind)
{
	const char *rest = kind == REEL_USDT   ? "PATH:PROVIDER:NAME" :
			   kind == REEL_UNWIND ? "PATH" :
			   kind < REEL_KPROBE  ? "PATH:SYMBOL" :
						 "FUNCTION";
	return reel_error_new(REEL_ERR_USAGE, "write it as %s:%s", reel_probe_kind_name(kind), rest);
}

/** Cuts "+OFFSET" from a function's name. The plus of a C++ operator is not followed by a digit. */
static struct reel_error *take_offset(struct reel_probe *probe)
{
	char *plus = strrchr(probe->function, '+');
	if (!plus || plus[1] < '0' || plus[1] > '9')
		return NULL;
	*plus = 0;
	REEL_TRY(reel_parse_number(plus + 1, UINT32_MAX, &probe->offset));
	if (probe->offset && (probe->kind == REEL_URETPROBE || probe->kind == REEL_KRETPROBE))
		return reel_error_new(REEL_ERR_USAGE, "a return probe takes no offset");
	return NULL;
}

static bool is_well_formed(const struct reel_probe *probe)
{
	// A kernel function's name becomes part of a command to tracefs.
	if (reel_probe_in_kernel(probe))
		return strspn(probe->function, REEL_LETTERS) &&
		       !probe->function[strspn(probe->function, REEL_LETTERS REEL_DIGITS ".:")];
	return *probe->typed_path && (probe->kind == REEL_UNWIND || *probe->function) &&
	       (probe->kind != REEL_USDT || strchr(probe->function, ':'));
}

struct reel_error *reel_probe_parse(const char *text, struct reel_probe **probe)
{
	REEL_AUTO(reel_probe) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->kind = reel_probe_kind_of_text(text);
	const char *path = strchr(text, ':') + 1, *function = text + reel_probe_place_length(text);
	if (!reel_probe_in_kernel(made)) {
		REEL_TRY_ALLOC(made->typed_path = strndup(path, (size_t)(function - path)));
		function += *function == ':';
	}
	const char *arguments = *function ? reel_probe_arguments(text) : NULL;
	REEL_TRY_ALLOC(made->function = strndup(function, arguments ? (size_t)(arguments - function) : SIZE_MAX));
	if (made->kind != REEL_USDT)
		REEL_TRY(take_offset(made));
	if (!is_well_formed(made))
		return malformed(made->kind);
	if (arguments)
		REEL_TRY(reel_probe_fields_parse(arguments, &made->fields));
	*probe = REEL_TAKE(made);
	return NULL;
}

struct reel_error *reel_probe_merge(struct reel_probe *kept, const struct reel_probe *other)
{
	for (size_t i = 0; i < other->fields.count; i++)
		REEL_TRY(reel_probe_fields_add(&kept->fields, &other->fields.items[i]));
	return NULL;
}
