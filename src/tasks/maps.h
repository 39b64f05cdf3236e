/* An address space at one moment. It is immutable and shared, so a fork or a kept version costs nothing. */
#pragma once

#include "format/task_records.h"

enum reel_image_kind {
	REEL_IMAGE_USER,    // A file, or a name such as [vdso] or //anon.
	REEL_IMAGE_KERNEL,  // [kernel.kallsyms]_text and the like, or a module.
	REEL_IMAGE_KSYMBOL, // One function that the kernel made, such as a BPF program. Its path is that name.
};

/** What a mapping shows. All mappings of one path and identity, within one reel_tasks, share an image. */
struct reel_image {
	enum reel_image_kind kind;
	struct reel_file_identity identity;
	size_t references;
	struct reel_table *registry; // Borrowed; lists it until the last reference goes.
	uint64_t registry_key;
	char path[];
};

struct reel_mapping {
	uint64_t start, end;
	uint64_t offset;	  // Into the file, of `start`.
	struct reel_image *image; // Counted.
	uint32_t prot, flags;	  // For a KSYMBOL, flags is its kind.
	uint16_t misc, type;	  // Of the record that made it.
};

/** NULL is the empty address space. Equal pointers mean equal content, as long as both are held. */
struct reel_maps;

/** NULL if nothing is mapped there. */
const struct reel_mapping *reel_maps_find(const struct reel_maps *maps, uint64_t address);
/** The first mapping that ends above `address`, or NULL. To list all, start at 0 and go on from each one's end. */
const struct reel_mapping *reel_maps_next(const struct reel_maps *maps, uint64_t address);

/* Reference counts are not atomic: one thread at a time changes the maps of one reel_tasks. */

struct reel_maps *reel_maps_hold(const struct reel_maps *maps);
void reel_maps_drop(struct reel_maps *maps);
/** Replaces *maps by a version where `mapping` wins over what it overlaps. With no image, it only unmaps. */
bool reel_maps_assign(struct reel_maps **maps, const struct reel_mapping *mapping);

/** Finds or makes the image, and holds it for the caller. NULL when memory runs out. */
struct reel_image *reel_image_get(struct reel_table *registry, enum reel_image_kind kind, const char *path,
				  const struct reel_file_identity *identity);
void reel_image_drop(struct reel_image *image);
