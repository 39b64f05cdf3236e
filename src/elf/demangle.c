#include "elf/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

// Back references let a short name stand for an exponentially long one.
#define MAX_DEMANGLED_LENGTH REEL_KIB(64)

typedef int demangler_fn(const char *mangled, int options, demangle_callbackref callback, void *opaque);

struct sink {
	struct reel_buffer *out; // Borrowed.
	size_t start;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *opaque)
{
	struct sink *sink = opaque;
	reel_buffer_add(sink->out, text, length);
	if (sink->out->failed || sink->out->size - sink->start > MAX_DEMANGLED_LENGTH)
		longjmp(sink->too_long, 1); // The callback has no other way to stop the demangler.
}

static bool attempt(demangler_fn *demangler, const char *name, struct reel_buffer *out)
{
	struct sink sink = { .out = out, .start = out->size };
	if (!setjmp(sink.too_long)) {
		if (demangler(name, DMGL_NO_OPTS, append, &sink))
			return true;
	}
	out->size = sink.start;
	return false;
}

void reel_demangle(const char *name, struct reel_buffer *out)
{
	// Rust comes first, as its older names are also valid C++ names.
	if (name[0] != '_' ||
	    (!attempt(rust_demangle_callback, name, out) && !attempt(cplus_demangle_v3_callback, name, out)))
		reel_buffer_text(out, name);
}
