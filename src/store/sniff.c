#include "store/sniff.h"

#include <ctype.h>

#include "format/abi.h"

#define SIGNATURE(offset, bytes, what)                                                                                 \
	{                                                                                                              \
		offset, sizeof(bytes) - 1, bytes, what                                                                 \
	}

static const struct signature {
	size_t offset, size;
	const char *bytes, *what;
} signatures[] = {
	SIGNATURE(0, "\x1f\x8b", "gzip data; unpack it with gunzip, or pipe zcat into '-i -'"),
	SIGNATURE(0, "\x28\xb5\x2f\xfd", "zstd data; unpack it with unzstd, or pipe zstdcat into '-i -'"),
	SIGNATURE(0, "\3757zXZ", "xz data; unpack it with unxz, or pipe xzcat into '-i -'"),
	SIGNATURE(0, "BZh", "bzip2 data; unpack it with bunzip2, or pipe bzcat into '-i -'"),
	SIGNATURE(0, "PK\3\4", "a zip archive; unpack it and name the recording inside"),
	SIGNATURE(257, "ustar", "a tar archive; unpack it and name the recording inside"),
	SIGNATURE(0, "\177ELF", "an ELF program or core dump; to record a program, run 'perfreel record -- PROGRAM'"),
	SIGNATURE(0, "\027\010\104tracing", "a trace-cmd recording; read it with trace-cmd"),
	SIGNATURE(0, "DTiJ", "a jitdump file; name the recording, which finds it by itself"),
	SIGNATURE(0, "SQLite format 3", "an SQLite database; name the recording that it was exported from"),
	SIGNATURE(0, "SIMPLEPERF", "simpleperf's report format; name the perf.data that it was made from"),
	SIGNATURE(0, "version https://git-lfs", "a Git LFS pointer, which is text; fetch the file with 'git lfs pull'"),
	SIGNATURE(0, "PERFILE2", "a recording that is cut short inside its header, so no record is left"),
};

static const char *describe(struct reel_bytes start)
{
	for (const struct signature *known = signatures; known < signatures + REEL_COUNT(signatures); known++)
		if (start.size >= known->offset + known->size &&
		    memcmp(start.data + known->offset, known->bytes, known->size) == 0)
			return known->what;
	bool is_text = true, is_zero = true;
	for (size_t i = 0; i < start.size; i++) {
		is_text &= start.data[i] >= ' ' || isspace(start.data[i]) || start.data[i] == '\033';
		is_zero &= !start.data[i];
	}
	if (is_text)
		return "text, perhaps the output of a report or script; name the recording that it was made from";
	if (is_zero)
		return "zeros where a header should be; 'perfreel repair --help' says how to rescue its records";
	if (start.size >= REEL_RECORD_HEADER_SIZE && reel_load32(start.data, false) - 1 < REEL_RECORD_USER_END)
		return "records with no header, such as one file of a directory; name the directory instead";
	return "binary data of an unknown kind; if its header was destroyed, see 'perfreel repair --help'";
}

struct reel_error *reel_sniff_error(const char *path, struct reel_bytes start)
{
	enum { ENOUGH = 512 };
	if (!start.size)
		return reel_error_new(REEL_ERR_CORRUPT,
				      "%s is empty; check that the recorder started and had room to write", path);
	start.size = REEL_MIN(start.size, ENOUGH);
	return reel_error_new(REEL_ERR_CORRUPT, "%s is not a perf.data recording: it seems to be %s", path,
			      describe(start));
}
