/*
 * libperfreel: read and write perf.data, and keep a flight recorder inside your own process.
 *
 * The library never prints, exits or handles a signal. Its threads block all signals.
 * A function that can fail returns an error, or NULL for success.
 * Options may be NULL. Set their `size` to sizeof the struct, and leave at zero what you do not need.
 * Structs that the library hands out may gain members at their end, so do not copy them or make arrays of them.
 * Strings from a recording are untrusted: escape them before you show them.
 */
#ifndef PERFREEL_H
#define PERFREEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PERFREEL_API __attribute__((visibility("default")))

PERFREEL_API const char *perfreel_version(void);

struct perfreel_error;

/** The cause, and where there is one the remedy. It lasts as long as the error. */
PERFREEL_API const char *perfreel_error_message(const struct perfreel_error *error);
/** The errno of the system call that failed, or 0. */
PERFREEL_API int perfreel_error_errno(const struct perfreel_error *error);
/** Accepts NULL, as do the other functions that end an object. */
PERFREEL_API void perfreel_error_free(struct perfreel_error *error);

/** Hears warnings, such as a file whose symbols are missing. It can be called on any thread. */
typedef void perfreel_note_fn(void *context, const char *message);

/* Reading. One thread at a time may use a reader. */

struct perfreel_reader;

struct perfreel_reader_options {
	size_t size;
	perfreel_note_fn *note;
	void *context;
	const char *time;   /* As --time. */
	const char *events; /* As --event. */
	const char *where;  /* As --where. */
	const char *span;   /* As --span: its spans come as samples of span:NAME. */
	const char *symfs;  /* As --symfs. */
	size_t threads;	    /* 0: all usable CPUs. */
};

/** An id that the recording does not give. */
#define PERFREEL_NO_ID UINT32_MAX

struct perfreel_sample {
	const char *event;
	uint64_t time; /* Nanoseconds. */
	uint64_t period;
	uint64_t ip;
	const char *comm, *dso, *symbol; /* "[unknown]" if they cannot be named. */
	uint32_t pid, tid, cpu;
};

struct perfreel_frame {
	uint64_t ip;
	const char *dso, *symbol;
};

/** Takes any form of recording; "-" is standard input, which is read to its end. */
PERFREEL_API struct perfreel_error *perfreel_reader_open(const char *path,
							 const struct perfreel_reader_options *options,
							 struct perfreel_reader **reader);
/** The next sample in time order, or NULL at the end. It, and all that is asked about it, lasts until the next call. */
PERFREEL_API struct perfreel_error *perfreel_reader_next(struct perfreel_reader *reader,
							 const struct perfreel_sample **sample);
/** A frame of the current sample's stack, where 0 is the innermost. NULL past the last. */
PERFREEL_API const struct perfreel_frame *perfreel_reader_frame(struct perfreel_reader *reader, size_t depth);
/** A field of the current sample's tracepoint or span. Gives 1, or 0 if it has no number of that name. */
PERFREEL_API int perfreel_reader_number(struct perfreel_reader *reader, const char *field, int64_t *value);
/** The same for text; NULL if there is none. */
PERFREEL_API const char *perfreel_reader_text(struct perfreel_reader *reader, const char *field);
/** Events that were lost while recording. */
PERFREEL_API uint64_t perfreel_reader_lost(const struct perfreel_reader *reader);
/** 1 if the input is unfinished or damaged, so that only its whole records are read; else 0. */
PERFREEL_API int perfreel_reader_is_damaged(const struct perfreel_reader *reader);
PERFREEL_API void perfreel_reader_close(struct perfreel_reader *reader);

/* Writing. One thread at a time may use a writer. Times must not go down from one call to the next. */

struct perfreel_writer;

struct perfreel_writer_options {
	size_t size;
	const char *const *events; /* Names, ending with NULL. The default is one event, "samples". */
	size_t zstd_level;	   /* 0: not compressed. */
};

struct perfreel_new_sample {
	size_t size;
	size_t event; /* Index into the options' events. */
	uint64_t time;
	uint64_t period;       /* Its weight; 0 counts as 1. */
	const uint64_t *stack; /* User addresses, the innermost first. */
	size_t depth;
	uint32_t pid, tid;
	uint64_t cpu;
};

PERFREEL_API struct perfreel_error *perfreel_writer_open(const char *path,
							 const struct perfreel_writer_options *options,
							 struct perfreel_writer **writer);
/** Names a thread from `time` on. */
PERFREEL_API struct perfreel_error *perfreel_writer_name(struct perfreel_writer *writer, uint64_t time, uint32_t pid,
							 uint32_t tid, const char *comm);
/** Maps `length` bytes of a file, from `offset` on, at `start` in a process. */
PERFREEL_API struct perfreel_error *perfreel_writer_map(struct perfreel_writer *writer, uint64_t time, uint32_t pid,
							uint64_t start, uint64_t length, uint64_t offset,
							const char *path);
PERFREEL_API struct perfreel_error *perfreel_writer_sample(struct perfreel_writer *writer,
							   const struct perfreel_new_sample *sample);
/** Completes the file, which only now appears under its name. */
PERFREEL_API struct perfreel_error *perfreel_writer_finish(struct perfreel_writer *writer);
/** Without perfreel_writer_finish, it leaves no file. */
PERFREEL_API void perfreel_writer_close(struct perfreel_writer *writer);

/* Recording the calling process, and the threads and processes that it starts. Do not use it in a forked child. */

struct perfreel_recorder;

struct perfreel_recorder_options {
	size_t size;
	perfreel_note_fn *note;
	void *context;
	const char *events;	 /* As -e of perfreel record. The default is cycles, else cpu-clock. */
	const char *call_graph;	 /* As --call-graph. The default is "whole", as -g. */
	const char *buildid_dir; /* A build-id cache to copy sampled binaries to. The default is none. */
	uint64_t frequency;	 /* Samples a second; 0 for the default of perfreel record. */
	uint64_t window_ns;	 /* 0: 10 seconds. */
	uint64_t budget;	 /* Bytes; 0: 256 MiB. */
};

/** `error` is NULL if the file is complete. It is called on the recorder's thread: return soon, and ask for nothing. */
typedef void perfreel_saved_fn(void *context, const struct perfreel_error *error);

/** Recording has begun when this returns. */
PERFREEL_API struct perfreel_error *perfreel_recorder_start(const struct perfreel_recorder_options *options,
							    struct perfreel_recorder **recorder);
/**
 * Saves the window that ends now, while recording goes on. Any thread may ask. With `saved` it returns at once, and
 * calls that later unless it fails here. With NULL it waits until the file is complete.
 */
PERFREEL_API struct perfreel_error *perfreel_recorder_snapshot(struct perfreel_recorder *recorder, const char *path,
							       perfreel_saved_fn *saved, void *context);
/** Completes the snapshots that were asked for, and frees the recorder. Gives the error that ended it early, if any. */
PERFREEL_API struct perfreel_error *perfreel_recorder_stop(struct perfreel_recorder *recorder);

#ifdef __cplusplus
}
#endif

#endif
