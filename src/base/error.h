/* Errors as objects, and cleanup that follows scope. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define REEL_PRINTF(text, first) __attribute__((format(printf, text, first)))

enum reel_error_code {
	REEL_ERR_SYSTEM = 1,  // A system call failed; see errnum.
	REEL_ERR_NOMEM,	      // An allocation failed.
	REEL_ERR_USAGE,	      // The caller asked for something malformed. Commands exit with 2.
	REEL_ERR_CORRUPT,     // An input is damaged, or is not what it should be.
	REEL_ERR_UNSUPPORTED, // Well-formed, but beyond this kernel, this input or this program.
	REEL_ERR_LIMIT,	      // Past a stated limit.
	REEL_ERR_CANCELLED,   // The observer asked to stop.
	REEL_ERR_REPEAT,      // A short cut that the caller chose did not hold. It should start again without.
};

/** NULL means success. The message names the cause and, where there is one, the remedy. */
struct reel_error {
	enum reel_error_code code;
	int errnum;	     // errno of the failed call, or 0.
	const char *message; // Lives as long as the error. May hold untrusted bytes: escape it for display.
};

#define REEL_ERROR_SOURCE __attribute__((returns_nonnull, warn_unused_result, cold))

REEL_ERROR_SOURCE REEL_PRINTF(2, 3) struct reel_error *reel_error_new(enum reel_error_code code, const char *format,
								      ...);
/** "MESSAGE: strerror(errnum)". */
REEL_ERROR_SOURCE REEL_PRINTF(2, 3) struct reel_error *reel_error_system(int errnum, const char *format, ...);
REEL_ERROR_SOURCE struct reel_error *reel_error_nomem(void);
/** Consumes `cause` and gives "CONTEXT: CAUSE". */
REEL_ERROR_SOURCE REEL_PRINTF(2, 3) struct reel_error *reel_error_context(struct reel_error *cause, const char *format,
									  ...);
/** Consumes `cause` and gives "CAUSE; REMEDY". */
REEL_ERROR_SOURCE REEL_PRINTF(2, 3) struct reel_error *reel_error_remedy(struct reel_error *cause, const char *format,
									 ...);
void reel_error_free(struct reel_error *error);

/** Returns from the caller if `call` failed. */
#define REEL_TRY(call)                                                                                                 \
	do {                                                                                                           \
		struct reel_error *reel_failed = (call);                                                               \
		if (__builtin_expect(!!reel_failed, 0))                                                                \
			return reel_failed;                                                                            \
	} while (0)

/** Returns an out-of-memory error from the caller if `result` is false or NULL. */
#define REEL_TRY_ALLOC(result)                                                                                         \
	do {                                                                                                           \
		if (__builtin_expect(!(result), 0))                                                                    \
			return reel_error_nomem();                                                                     \
	} while (0)

/** Lets REEL_AUTO(type) be used for a `struct type *` that `type_free` destroys. Destructors accept NULL. */
#define REEL_DEFINE_AUTO(type)                                                                                         \
	static inline void type##_auto_free(struct type **owner)                                                       \
	{                                                                                                              \
		type##_free(*owner);                                                                                   \
	}
/** `REEL_AUTO(reel_tasks) tasks = NULL;` */
#define REEL_AUTO(type) __attribute__((cleanup(type##_auto_free))) struct type *
/** `REEL_LOCAL(reel_buffer) text = { 0 };` calls reel_buffer_release(&text) at the end of the scope. */
#define REEL_LOCAL(type) __attribute__((cleanup(type##_release))) struct type
/** `REEL_AUTO_FREE char *name = strdup(...);` */
#define REEL_AUTO_FREE __attribute__((cleanup(reel_auto_free)))
/** `REEL_AUTO_CLOSE int fd = open(...);` */
#define REEL_AUTO_CLOSE __attribute__((cleanup(reel_auto_close)))
/** Moves a pointer out of its variable. */
#define REEL_TAKE(owner)                                                                                               \
	({                                                                                                             \
		__typeof__(owner) reel_taken = (owner);                                                                \
		(owner) = NULL;                                                                                        \
		reel_taken;                                                                                            \
	})

void reel_auto_free(void *owner);
void reel_auto_close(const int *fd);
/** Moves a descriptor out of its variable. */
int reel_take_fd(int *fd);

REEL_DEFINE_AUTO(reel_error)
