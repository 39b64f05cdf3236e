/* Call frame information: libdw works out the rules at an address once, and they are kept in a form that runs fast. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/binary.h"

/** DWARF's register numbers, as far as x86-64 and arm64 need them. */
#define REEL_CFI_REGISTERS 32

struct reel_expression {
	const Dwarf_Op *ops; // Owned by the binary.
	size_t count;
};

/** Where the caller's value of a register is. */
struct reel_saved_register {
	uint8_t number;
	bool is_value;			   // What is computed is the value, and not its address.
	int32_t offset;			   // From the frame's address,
	struct reel_expression expression; // unless there is this.
};

/** How to get from a frame to its caller's. Registers that it does not list keep their values. */
struct reel_cfi_rule {
	uint8_t base; // The frame's address is this register plus the offset,
	int32_t offset;
	struct reel_expression expression; // unless there is this.
	uint8_t return_register;
	bool is_outermost;
	bool is_signal; // The caller was interrupted, so its address follows no call.
	uint8_t count;
	struct reel_saved_register saved[];
};

struct reel_cfi;

/** Any thread may call it. *rule is NULL if there is none, and lasts as long as the binary. False without memory. */
bool reel_cfi_find(struct reel_binary *binary, uint64_t address, const struct reel_cfi_rule **rule);
void reel_cfi_free(struct reel_cfi *cfi);
