#include "base/scanner.h"

#include <string.h>
#include <strings.h>

#include "base/arith.h"

#define QUOTED_AROUND_ERROR 60

const char *reel_scanner_rest(struct reel_scanner *scanner)
{
	scanner->at += strspn(scanner->text + scanner->at, REEL_BLANKS);
	return scanner->text + scanner->at;
}

bool reel_scanner_take(struct reel_scanner *scanner, const char *token)
{
	size_t length = strlen(token);
	if ((scanner->ignores_case ? strncasecmp : strncmp)(reel_scanner_rest(scanner), token, length) != 0)
		return false;
	scanner->at += length;
	return true;
}

bool reel_scanner_take_word(struct reel_scanner *scanner, const char *word, const char *followers)
{
	struct reel_scanner ahead = *scanner;
	if (!reel_scanner_take(&ahead, word) ||
	    (!strchr(REEL_BLANKS, ahead.text[ahead.at]) && !strchr(followers, ahead.text[ahead.at])))
		return false;
	*scanner = ahead;
	return true;
}

bool reel_scanner_take_digits(struct reel_scanner *scanner, char separator, size_t count, int max, int *value)
{
	const char *next = scanner->text + scanner->at;
	if ((separator && *next++ != separator) || strspn(next, REEL_DIGITS) < count)
		return false;
	int number = 0;
	for (size_t i = 0; i < count; i++)
		number = number * 10 + (*next++ - '0');
	if (number > max)
		return false;
	*value = number;
	scanner->at = (size_t)(next - scanner->text);
	return true;
}

struct reel_error *reel_scanner_expected(struct reel_scanner *scanner, const char *what)
{
	const char *rest = reel_scanner_rest(scanner);
	return *rest ? reel_error_new(REEL_ERR_USAGE, "expected %s at '%s'", what, rest) :
		       reel_error_new(REEL_ERR_USAGE, "expected %s at the end", what);
}

struct reel_error *reel_error_point(const char *text, size_t place, struct reel_error *cause)
{
	size_t from = reel_sub_saturating(place, QUOTED_AROUND_ERROR), columns = 0;
	size_t length = place - from + strnlen(text + place, QUOTED_AROUND_ERROR);
	char quoted[2 * QUOTED_AROUND_ERROR + 1] = "";
	for (size_t i = 0; i < length; i++) {
		quoted[i] = strchr("\t\r\n", text[from + i]) ? ' ' : text[from + i];
		columns +=
			from + i < place && (quoted[i] & 0xc0) != 0x80; // Not the further bytes of a UTF-8 character.
	}
	const char *cut = from ? "..." : "";
	struct reel_error *error = reel_error_new(cause->code, "%s\n  %s%s%s\n  %*s^", cause->message, cut, quoted,
						  text[from + length] ? "..." : "", (int)(strlen(cut) + columns), "");
	reel_error_free(cause);
	return error;
}
