/* What every other header needs, and the conventions of them all.
 *
 * Errors. A call that can fail returns NULL or false and adds the cause to its `diagnostics`, which
 * may be NULL. The library never prints, exits or aborts because of its input. Any other pointer
 * must not be NULL unless its comment allows that, though every `_free` function accepts NULL.
 *
 * Ownership. A pointer to `const` that a function returns belongs to the object it came from, and
 * lives as long as that does. Any other belongs to the caller, who frees a string with dp_free()
 * and an object with its `_free` function. Arguments are not kept, unless a comment says that they
 * are borrowed.
 *
 * Threads. There is no global state, and no object is tied to the thread that made it. Each
 * function's comment ends in one of two words:
 *   Thread-safe  Any number of threads may make such calls at once, even on the same objects.
 *   Exclusive    It changes its first argument, which no other thread may use meanwhile.
 * A list of diagnostics is changed by any call that is given it, so each thread needs its own.
 *
 * Devices are named by strings: "cpu", "cuda:1", "cuda:0/texture". Times are in microseconds, and
 * sizes of memory in bytes. A later release may add members at the end of an enum. */
#ifndef DEVPLAN_BASE_H
#define DEVPLAN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The version of these headers. A program built with them works with any later library of the
 * same major version. */
#define DP_VERSION_MAJOR 1
#define DP_VERSION_MINOR 1
#define DP_VERSION_PATCH 0

#ifdef __cplusplus
#define DP_API extern "C" __attribute__((visibility("default")))
#else
#define DP_API __attribute__((visibility("default")))
#endif

/* A node of a module, which <devplan/graph.h> reads. */
typedef uint32_t DpNode;

/* An embedder's own name for a value or a place in its program, such as a pointer or an index. */
typedef uint64_t DpHandle;

/* Stands for no node, block, value, device or copy. */
#define DP_NONE UINT32_MAX

/* The highest rank of a tensor. */
#define DP_MAX_RANK 12

/* Stands for a dimension whose size is known only at run time. */
#define DP_UNKNOWN_SIZE (-1)

/* Element types. The numbers are stored in files, so new types go at the end. */
typedef enum {
    DP_BOOL,
    DP_INT8,
    DP_INT16,
    DP_INT32,
    DP_INT64,
    DP_UINT8,
    DP_UINT16,
    DP_UINT32,
    DP_UINT64,
    DP_FLOAT32,
    DP_FLOAT64,
    DP_FLOAT16, /* IEEE 754 binary16 */
    DP_BFLOAT16 /* the upper half of a float32 */
} DpDType;

/* The version of the library that is running, as "major.minor.patch". Thread-safe. */
DP_API const char *dp_version(void);

/* Frees a string that the library returned. Thread-safe. */
DP_API void dp_free(void *memory);

/* Reads a size of memory as the tools do: "4096", "1.5GiB", "2G" or "2 GB", in any case. G and GiB
 * are powers of 1024, and GB of 1000. One that is too large gives UINT64_MAX. Returns false if
 * `text` is no size. Thread-safe. */
DP_API bool dp_parse_bytes(const char *text, uint64_t *bytes);

/* "float32" and so on, or NULL for a number that is no element type. Thread-safe. */
DP_API const char *dp_dtype_name(DpDType dtype);

/* Bytes per element, or 0 for a number that is no element type. Thread-safe. */
DP_API size_t dp_dtype_size(DpDType dtype);

#endif
