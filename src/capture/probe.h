/*
 * A probe in a program or in the kernel. It goes from text to a struct (probe_parse.h), is resolved to files and the
 * sites in them (here), and each site is then defined in tracefs and opened on every CPU. While recording,
 * probe_watch.h plants it in new files and takes it out of old ones. All sites are stored as one event.
 */
#pragma once

#include "base/observer.h"
#include "capture/probe_events.h"
#include "capture/probe_files.h"
#include "capture/probe_payload.h"

#define REEL_PROBE_MAX_FILES 32

struct reel_probe_site {
	struct reel_probe_layout layout;
	char *definition; // Owned; the place and what to fetch there, as tracefs takes them.
	struct reel_probe_event event;
};

/** A file that the probe was meant for, or the kernel. It has no sites if the probe does not fit it. */
struct reel_probe_file {
	struct reel_found_file found; // Its descriptor pins the inode that the sites were found in.
	bool is_leased;		      // A writer has to wait until we have taken the probe out.
	bool is_retired;	      // The probe is out, and the descriptor closed.
	struct reel_probe_places places;
	REEL_VEC(struct reel_probe_site) sites; // They never move.
};

struct reel_probe {
	enum reel_probe_kind kind;
	char *typed_path, *path; // Owned; as typed, and absolute. Both are NULL in the kernel, and the second may be.
	char *function;		 // Owned; or a marker's "PROVIDER:NAME".
	uint64_t offset;
	struct reel_probe_fields fields;
	struct reel_probe_layout model;		  // What the layouts of all sites share.
	REEL_VEC(struct reel_probe_file *) files; // Owned.
	uint64_t misses;			  // Of a kernel probe; those that were reported.
};

void reel_probe_free(struct reel_probe *probe);
REEL_DEFINE_AUTO(reel_probe)

static inline bool reel_probe_in_kernel(const struct reel_probe *probe)
{
	return probe->kind >= REEL_KPROBE;
}

/** The processes whose files count. With none, the path is taken as we see it. */
struct reel_probe_targets {
	struct reel_proc_ids pids;
	bool is_machine_wide;
};

static inline void reel_probe_targets_release(struct reel_probe_targets *targets)
{
	reel_proc_ids_release(&targets->pids);
}

/** Adds the files that the probe belongs in now. */
struct reel_error *reel_probe_find_files(const struct reel_probe *probe, const struct reel_probe_targets *targets,
					 struct reel_found_files *found);
/** Finds the files and sites, and settles the fields' types. Nothing is planted yet. `name` is for notes. */
struct reel_error *reel_probe_resolve(struct reel_probe *probe, const struct reel_probe_targets *targets,
				      const char *name, const struct reel_observer *observer);
/**
 * Takes over the file, appends it to probe->files and finds its sites. After an error it stays there without any.
 * `is_patient` leaves out a file that is still being written, and sets *added to NULL.
 */
struct reel_error *reel_probe_add_file(struct reel_probe *probe, struct reel_found_file *found, bool is_patient,
				       struct reel_probe_file **added);
struct reel_error *reel_probe_file_define(const struct reel_probe *probe, struct reel_probe_file *file,
					  struct reel_probe_events *events);
/** Whether the file has been written to, or a writer is waiting. The sites would then break its new instructions. */
bool reel_probe_file_is_stale(const struct reel_probe_file *file);
/** Removes the definitions, whose descriptors must be closed, and lets go of the file. */
void reel_probe_file_retire(struct reel_probe_file *file, const struct reel_probe_events *events);

/** A program with the debug files that `report` would use. Zero it, and open it. */
struct reel_probed_program {
	struct reel_code code;
	Dwarf *dwarf; // Owned; NULL until it is added, and if there is none.
};

struct reel_error *reel_probed_program_open(struct reel_probed_program *program, const struct reel_found_file *file);
struct reel_error *reel_probed_program_add_dwarf(struct reel_probed_program *program,
						 const struct reel_found_file *file);
void reel_probed_program_release(struct reel_probed_program *program);
/** Fills an empty buffer with the kernel's BTF, if it has any. */
void reel_kernel_btf(struct reel_buffer *btf);
