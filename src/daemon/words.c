#include "daemon/words.h"

#include "base/escape.h"
#include "base/name_list.h"

#define BLANKS " \t"

struct reel_error *reel_arguments_add(struct reel_arguments *arguments, char *word)
{
	if (word && reel_vec_push(&arguments->words, word))
		return NULL;
	free(word);
	return reel_error_nomem();
}

bool reel_arguments_equal(const struct reel_arguments *a, const struct reel_arguments *b)
{
	for (size_t i = 0; i < a->words.count && i < b->words.count; i++)
		if (strcmp(a->words.items[i], b->words.items[i]) != 0)
			return false;
	return a->words.count == b->words.count;
}

void reel_arguments_print(const struct reel_arguments *arguments, struct reel_buffer *out)
{
	REEL_EACH(word, &arguments->words) {
		if (word != arguments->words.items)
			reel_buffer_char(out, ' ');
		reel_escape_shell(out, *word);
	}
}

void reel_arguments_release(struct reel_arguments *arguments)
{
	REEL_EACH(word, &arguments->words)
		free(*word);
	reel_vec_release(&arguments->words);
}

static bool is_quote(char character)
{
	return character == '"' || character == '\'';
}

static bool is_escape(const char *at, char quote)
{
	return *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1])));
}

/** The quote that closes the one at `open`, or NULL. */
static const char *closing_quote(const char *open)
{
	const char *at = open + 1;
	while (*at && *at != *open)
		at += is_escape(at, *open) ? 2 : 1;
	return *at ? at : NULL;
}

static void add_quoted(struct reel_buffer *out, const char *open, const char *close)
{
	for (const char *at = open + 1; at < close; at++) {
		at += is_escape(at, *open);
		reel_buffer_char(out, *at);
	}
}

/** Word processors and web pages put these in place of quotes and dashes. They would pass as part of a word. */
static bool is_typographic(const char *value, const char *at)
{
	static const char *const marks[] = { "\u2018", "\u2019", "\u201c", "\u201d",
					     "\u201e", "\u2013", "\u2014", "\u2212" };
	return (at == value || strchr(BLANKS "=", at[-1])) && reel_starts_with_any(at, marks);
}

struct reel_error *reel_value_plain(const char *value, char **plain, char *comment)
{
	const char *end = value;
	for (; *end && !(strchr("#;", *end) && (end == value || strchr(BLANKS, end[-1]))); end++) {
		if (is_typographic(value, end))
			return reel_error_new(REEL_ERR_USAGE,
					      "'%.3s' is a typographic mark; type a plain quote or hyphen", end);
		if (is_escape(end, 0))
			end++;
		else if (is_quote(*end) && closing_quote(end))
			end = closing_quote(end);
	}
	*comment = *end;
	while (end > value && strchr(BLANKS, end[-1]))
		end--;

	REEL_LOCAL(reel_buffer) text = { 0 };
	if (is_quote(*value) && closing_quote(value) == end - 1)
		add_quoted(&text, value, end - 1);
	else if (is_quote(*value) && !closing_quote(value))
		return reel_error_new(REEL_ERR_USAGE, "the quote %c is not closed", *value);
	else
		reel_buffer_add(&text, value, (size_t)(end - value));
	*plain = strdup(reel_buffer_string(&text));
	REEL_TRY_ALLOC(*plain && !text.failed);
	return NULL;
}

struct reel_error *reel_value_split(const char *plain, struct reel_arguments *arguments)
{
	REEL_LOCAL(reel_buffer) word = { 0 };
	for (const char *at = plain + strspn(plain, BLANKS); *at; at += strspn(at, BLANKS)) {
		for (word.size = 0; *at && !strchr(BLANKS, *at); at++) {
			if (!is_quote(*at)) {
				at += is_escape(at, 0);
				reel_buffer_char(&word, *at);
				continue;
			}
			const char *close = closing_quote(at);
			if (!close)
				return reel_error_new(REEL_ERR_USAGE, "the quote at %.30s is not closed", at);
			add_quoted(&word, at, close);
			at = close;
		}
		REEL_TRY(reel_arguments_add(arguments, strdup(reel_buffer_string(&word))));
	}
	return reel_buffer_check(&word);
}
