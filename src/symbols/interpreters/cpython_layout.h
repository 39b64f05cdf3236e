/* Where a version of CPython keeps what its frames are read from, in a 64-bit process. */
#pragma once

#include "symbols/interpreters/target_memory.h"

/** Each is the offset of a member in its struct, but for the last. */
enum reel_cpython_member {
	REEL_PY_FIRST_INTERPRETER, // _PyRuntimeState
	REEL_PY_NEXT_INTERPRETER,  // PyInterpreterState
	REEL_PY_FIRST_THREAD,
	REEL_PY_NEXT_THREAD, // PyThreadState
	REEL_PY_THREAD_ID,
	REEL_PY_THREAD_FRAME,	// Before 3.13 it points to a _PyCFrame, which points to the frame.
	REEL_PY_PREVIOUS_FRAME, // _PyInterpreterFrame
	REEL_PY_FRAME_CODE,
	REEL_PY_FRAME_INSTRUCTION,
	REEL_PY_FRAME_OWNER, // In 3.11, is_entry.
	REEL_PY_CODE_FILE,   // PyCodeObject
	REEL_PY_CODE_NAME,
	REEL_PY_CODE_LINES,
	REEL_PY_CODE_FIRST_LINE,
	REEL_PY_CODE_INSTRUCTIONS,
	REEL_PY_ASCII_SIZE, // Of a PyASCIIObject.
	REEL_PY_MEMBERS,
};

struct reel_cpython_layout {
	unsigned minor; // Of the version.
	uint32_t at[REEL_PY_MEMBERS];
};

/** `version` is as in Py_Version, and `runtime` the address of _PyRuntime. False for a build that we do not know. */
bool reel_cpython_layout_find(struct reel_target_memory *memory, uint32_t version, uint64_t runtime,
			      struct reel_cpython_layout *layout);
