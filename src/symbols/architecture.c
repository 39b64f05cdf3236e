#include "symbols/architecture.h"

#include <elf.h>
#include <sys/utsname.h>

#include "format/features.h"

#define X86_64_RETURN 16

static const uint8_t x86_64_numbers[] = {
	0, 3, 2, 1, 4, 5, 6, 7, X86_64_RETURN, [9 ... 15] = REEL_NOT_IN_DWARF, 8, 9, 10, 11, 12, 13, 14, 15,
};
static const struct reel_architecture x86_64 = {
	.machine = EM_X86_64,
	.pc_bit = 8,
	.stack_bit = 7,
	.stack_register = 7,
	.frame_register = 6,
	.return_register = X86_64_RETURN,
	.register_count = X86_64_RETURN + 1,
	.address_mask = UINT64_MAX,
	.numbers = x86_64_numbers,
	.number_count = REEL_COUNT(x86_64_numbers),
};
static const struct reel_architecture arm64 = {
	.machine = EM_AARCH64,
	.pc_bit = 32,
	.stack_bit = 31,
	.stack_register = 31,
	.frame_register = 29,
	.return_register = 30,
	.register_count = REEL_CFI_REGISTERS,
	.has_link_register = true,
	.address_mask = (UINT64_C(1) << 48) - 1,
	.number_count = REEL_CFI_REGISTERS,
};

const struct reel_architecture *reel_architecture_of(const struct reel_meta *meta)
{
	const char *name = reel_meta_string(meta, REEL_FEATURE_ARCH);
	struct utsname machine;
	if (!name && !uname(&machine))
		name = machine.machine;
	if (name && !strcmp(name, "x86_64"))
		return &x86_64;
	return name && (!strcmp(name, "aarch64") || !strcmp(name, "arm64")) ? &arm64 : NULL;
}

const struct reel_architecture *reel_architecture_of_machine(uint16_t machine)
{
	return machine == EM_X86_64 ? &x86_64 : machine == EM_AARCH64 ? &arm64 : NULL;
}
