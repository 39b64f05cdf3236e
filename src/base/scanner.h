/*
 * Reads a line that a user typed, from left to right: blanks, signs, words and digits. Expressions, spans, triggers,
 * probes and times each have their own grammar on top of it. Errors are REEL_ERR_USAGE.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define REEL_BLANKS " \t\r\n\v\f"
#define REEL_DIGITS "0123456789"
#define REEL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

/** Copy it to look ahead. */
struct reel_scanner {
	const char *text; // Borrowed.
	size_t at;
	bool ignores_case;
};

/** Moves past blanks, and gives what follows them. */
const char *reel_scanner_rest(struct reel_scanner *scanner);
/** Moves past blanks, and past `token` if it comes next. */
bool reel_scanner_take(struct reel_scanner *scanner, const char *token);
/** The same, but only if the end, a blank or one of `followers` comes after the word. */
bool reel_scanner_take_word(struct reel_scanner *scanner, const char *word, const char *followers);
/** Reads `separator`, unless that is 0, and then exactly `count` digits, with no blanks before them. */
bool reel_scanner_take_digits(struct reel_scanner *scanner, char separator, size_t count, int max, int *value);

/** "expected WHAT at 'REST'", on one line. */
REEL_ERROR_SOURCE struct reel_error *reel_scanner_expected(struct reel_scanner *scanner, const char *what);
/** Consumes `cause`, and adds two lines: the text around `place`, and a caret under it. */
REEL_ERROR_SOURCE struct reel_error *reel_error_point(const char *text, size_t place, struct reel_error *cause);
#define reel_fail_at(text, place, ...) reel_error_point(text, place, reel_error_new(REEL_ERR_USAGE, __VA_ARGS__))
