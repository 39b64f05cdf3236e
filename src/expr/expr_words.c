/* The words of expressions: names, numbers with units, and strings. */
#include <errno.h>

#include "base/name_list.h"
#include "base/units.h"
#include "expr/expr_tree.h"

#define MAX_NUMBER_LENGTH 72

size_t reel_expr_name_length(const char *text)
{
	size_t prefix = *text == '@';
	if (!strspn(text + prefix, REEL_LETTERS))
		return 0;
	size_t length = prefix + strspn(text + prefix, REEL_LETTERS REEL_DIGITS ".:");
	while (text[length - 1] == '.' || text[length - 1] == ':')
		length--;
	return length;
}

static bool parse_in_base(const char *digits, int base, const char *allowed, uint64_t *number)
{
	if (!*digits || digits[strspn(digits, allowed)])
		return false;
	errno = 0;
	*number = strtoull(digits, NULL, base);
	return !errno;
}

static bool is_time_unit(const char *unit)
{
	static const char *const units[] = { "ns", "us", "ms", "s", "m", "h", "d" };
	return reel_is_one_of(unit, units);
}

static struct reel_error *parse_number(const char *word, uint64_t *number)
{
	const char *unit = word + strspn(word, REEL_DIGITS ".");
	bool is_read = false;
	if (word[0] == '0' && (word[1] == 'x' || word[1] == 'X')) {
		is_read = parse_in_base(word + 2, 16, REEL_DIGITS "abcdefABCDEF", number);
	} else if (word[0] == '0' && word[1] == 'o') {
		is_read = parse_in_base(word + 2, 8, "01234567", number);
	} else if (word[0] == '0' && word[1] == 'b' && word[2]) {
		is_read = parse_in_base(word + 2, 2, "01", number);
	} else if (*unit) {
		return is_time_unit(unit) ? reel_parse_duration(word, 0, number) : reel_parse_size(word, number);
	} else if (strchr(word, '.')) {
		return reel_error_new(REEL_ERR_USAGE, "a fraction needs a unit, as in %ss or %sK", word, word);
	} else if (word[0] == '0' && word[1]) {
		return reel_error_new(REEL_ERR_USAGE, "drop the leading zero, or write 0o%s for octal", word + 1);
	} else {
		is_read = parse_in_base(word, 10, REEL_DIGITS, number);
	}
	return is_read ? NULL : reel_error_new(REEL_ERR_USAGE, "'%s' is no number that fits 64 bits", word);
}

struct reel_error *reel_expr_read_number(const char *source, size_t *at, uint64_t *number)
{
	char word[MAX_NUMBER_LENGTH + 1] = "";
	size_t length = strspn(source + *at, REEL_DIGITS REEL_LETTERS ".");
	if (length > MAX_NUMBER_LENGTH)
		return reel_fail_at(source, *at, "this number is too long");
	memcpy(word, source + *at, length);
	struct reel_error *error = parse_number(word, number);
	if (error)
		return reel_error_point(source, *at, error);
	*at += length;
	return NULL;
}

struct reel_error *reel_expr_read_string(const char *source, size_t *at, struct reel_buffer *text)
{
	const char *next = source + *at;
	char quote = *next++;
	for (; *next != quote; next++) {
		if (!*next)
			return reel_fail_at(source, *at, "this string has no closing %c", quote);
		// Other backslashes stay, for a pattern to use.
		if (*next == '\\' && (next[1] == quote || next[1] == '\\'))
			next++;
		reel_buffer_char(text, *next);
	}
	*at = next + 1 - source;
	return reel_buffer_check(text);
}
