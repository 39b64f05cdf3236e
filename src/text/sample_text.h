/* The less common fields of a sample, in perf's notation. */
#pragma once

#include "format/sample.h"

struct reel_branch {
	uint64_t from, to;
	bool is_mispredicted, is_predicted, is_in_transaction, is_abort;
	unsigned cycles;
	const char *kind; // "COND", "RET" and so on; "" if it was not recorded.
	unsigned speculation;
};

/** `index` is below branches.count / 3. */
struct reel_branch reel_branch_at(struct reel_words branches, size_t index);
/** "/P/-/-/4/COND". */
void reel_branch_print_flags(const struct reel_branch *branch, struct reel_buffer *out);
/** " ABI:2    AX:0x1    SP:0x7ffe0 ", with the names of the meta's architecture. Nothing if none were taken. */
void reel_regs_print(const struct reel_meta *meta, const struct reel_regs *regs, uint64_t mask,
		     struct reel_buffer *out);
/** "|OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No|BLK  N/A". */
void reel_data_source_print(uint64_t source, struct reel_buffer *out);
/** "4K", or "N/A" for 0. */
void reel_page_size_print(uint64_t size, struct reel_buffer *out);
/** Lines of 16 bytes, each after a newline and `indent`: the offset, the bytes and those that are printable. */
void reel_bytes_print(struct reel_bytes bytes, const char *indent, struct reel_buffer *out);
