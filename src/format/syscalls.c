#include "format/syscalls.h"

#include <fnmatch.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>

enum {
	X86_64_URETPROBE = 335,
	X86_64_UPROBE = 336,
	FIRST_RECENT = 451,
	MAX_NUMBER = 1 << 20, // ARM's private calls are the highest, from 0xf0000.
};

/** The first that matches holds. */
static const struct {
	const char *pattern;
	uint32_t native, compat;
	bool is_32_bit;
} architectures[] = {
	{ "x86_64", SCMP_ARCH_X86_64, SCMP_ARCH_X86, false },
	{ "i[3-6]86", SCMP_ARCH_X86, 0, true },
	{ "aarch64*", SCMP_ARCH_AARCH64, SCMP_ARCH_ARM, false },
	{ "arm64", SCMP_ARCH_AARCH64, SCMP_ARCH_ARM, false },
	{ "arm*", SCMP_ARCH_ARM, 0, true },
	{ "s390x", SCMP_ARCH_S390X, SCMP_ARCH_S390, false },
	{ "s390", SCMP_ARCH_S390, 0, true },
	{ "ppc64*", SCMP_ARCH_PPC64, SCMP_ARCH_PPC, false },
	{ "ppc", SCMP_ARCH_PPC, 0, true },
	{ "riscv64", SCMP_ARCH_RISCV64, 0, false },
};

/** Calls that an older libseccomp lacks. Since Linux 5.1 a new call has one number on all the above. */
static const char *const recent[] = {
	"cachestat",	    "fchmodat2",      "map_shadow_stack", "futex_wake",	       "futex_wait",
	"futex_requeue",    "statmount",      "listmount",	  "lsm_get_self_attr", "lsm_set_self_attr",
	"lsm_list_modules", "mseal",	      "setxattrat",	  "getxattrat",	       "listxattrat",
	"removexattrat",    "open_tree_attr", "file_getattr",	  "file_setattr",
};

struct reel_syscalls reel_syscalls_for(const char *arch)
{
	for (size_t i = 0; arch && i < REEL_COUNT(architectures); i++)
		if (!fnmatch(architectures[i].pattern, arch, 0))
			return (struct reel_syscalls){ .native = architectures[i].native,
						       .compat = architectures[i].compat,
						       .is_32_bit = architectures[i].is_32_bit };
	return (struct reel_syscalls){ 0 };
}

const char *reel_syscall_name(struct reel_syscalls *syscalls, int64_t number, bool compat)
{
	uint32_t arch = compat ? syscalls->compat : syscalls->native;
	if (!arch || number < 0 || number >= MAX_NUMBER)
		return NULL;
	uint64_t key = (uint64_t)number << 1 | compat;
	const char *known = reel_table_get(&syscalls->names, key);
	if (known)
		return known;
	if (number >= FIRST_RECENT && number < FIRST_RECENT + (int64_t)REEL_COUNT(recent))
		return recent[number - FIRST_RECENT];
	if (arch == SCMP_ARCH_X86_64 && (number == X86_64_URETPROBE || number == X86_64_UPROBE))
		return number == X86_64_UPROBE ? "uprobe" : "uretprobe"; // A probe's trampoline makes these.
	char *name = seccomp_syscall_resolve_num_arch(arch, (int)number);
	union reel_value *slot = name ? reel_table_put(&syscalls->names, key) : NULL;
	if (!slot) {
		free(name);
		return NULL;
	}
	slot->pointer = name;
	return name;
}

void reel_syscalls_release(struct reel_syscalls *syscalls)
{
	REEL_EACH_ENTRY(slot, &syscalls->names)
		free(slot->value.pointer);
	reel_table_release(&syscalls->names);
}
