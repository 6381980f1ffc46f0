/* How a kernel's loops become work items, lanes and threads. docs/kernels.md has the table. */
#ifndef DP_KERNEL_SCHEDULE_H
#define DP_KERNEL_SCHEDULE_H

#include "kernel/dots.h"
#include "kernel/match/attention.h"
#include "kernel/match/blocks.h"
#include "kernel/match/bytes.h"
#include "kernel/match/window.h"
#include "support/library_call.h"

enum { HOST_LANES = 16, MOST_LANES = 64, CUDA_LANES = 4, HALF_CUDA_LANES = 8, WARP_THREADS = 32 };

/* A tile of a contraction on the host has so many rows of so many bytes. A thread takes a column of
 * several, because packing the right factor for them costs as much as one or two. */
enum { TILE_ROWS = 6, TILE_BYTES = 256, MOST_SHARING_TILES = 8, FEWEST_TILED_ROWS = 5 };

static inline unsigned host_tile_columns(DpDType dtype) {
    return TILE_BYTES / (unsigned)MAX(dp_dtype_size(dtype), sizeof(float));
}

/* A tile whose left factor is rounded has so many rows and columns. */
enum { ROUNDED_SIDE = 32 };

/* An item of a contraction on CUDA is a square, or a few columns of one row. */
enum { SMALL_SIDE = 32, LARGE_SIDE = 64, THIN_COLUMNS = 16 };

/* On tensor cores it has one of these shapes. The factors move in pieces of so many numbers. */
typedef struct {
    unsigned rows, columns;
    unsigned depth; /* of a chunk */
    unsigned warps_across;
} CoreShape;

static const CoreShape SMALL_CORE_TILE = {32, 64, 64, 4}, LARGE_CORE_TILE = {128, 128, 32, 2};
enum { CORE_PIECE = 8 };

/* An item of a scan of columns is so many of them: a page of float32 from each row. */
enum { SCAN_STRIP = 1024 };

enum { MOST_JAMMED_ROWS = 8 };

/* An item of a transpose is a column of squares, so many elements high. */
enum { PANEL_HEIGHT = 256 };

/* An item of a sliding window on CUDA is at most so many outputs, for a vector of channels. Its
 * thread has registers for its sums and one row of the window, and perhaps for all rows. */
enum { LONGEST_STRIP = 8, STRIP_REGISTERS = 110 };

/* Nested reductions of one kind, whose terms are neighbours along a MAP's last axis. */
typedef struct {
    const Expr *total; /* a part of the body; the rest is the epilogue */
    const Expr *term;
    Axes steps;
    const Expr *length; /* their count as a size; a last chunk may have fewer */
    unsigned vectors;   /* of outputs, for a block that divides the steps */
} ColumnReduction;

/* What the items of a MAP are. */
typedef enum {
    BY_ELEMENTS,
    BY_ROWS,
    BY_TILES,
    BY_QUERIES,
    BY_SQUARES,
    BY_STRIPS,
    BY_COLUMNS
} Division;

typedef struct {
    bool for_cuda; /* also when it is emulated */
    bool heavy;    /* arithmetic takes the time, not memory traffic */
    Division division;
    unsigned lanes;            /* the neighbours along a MAP's last axis that are done at once */
    unsigned threads_per_item; /* 0 on the host */
    uint32_t grain;
    const Expr *row_items; /* the items that share all loop variables of a MAP but the last */
    const Expr *items;

    int down_axis;          /* of squares, whose other side is the last axis */
    const Expr *transposed; /* on CUDA: the part of the body that is computed down them */

    /* For a MAP that the host does by elements. */
    bool whole_rows; /* a thread takes all of a row or none, and may compute an element twice */
    int jammed_axis; /* an item takes several neighbours along this one, */
    unsigned jammed_rows; /* so many; or 1 */

    /* For strips, which are large ones if `large_tiles` holds. */
    SlidingWindow window;
    StripShape small_strip, large_strip;
    const Expr *channel_group; /* how many channels neighbouring threads take */

    ColumnReduction columns; /* if `large_tiles` holds, each thread has a vector of its own */

    /* The rest is for tiles. A factor is transposed if its neighbours lie down its columns. */
    Contraction contraction; /* for the host's attention, that of the queries and the keys */
    Attention attention;
    ByteFactors bytes;     /* on the host, if its tiles multiply bytes; else all NULL */
    BlockedWeight blocked; /* likewise, if they round the left factor to multiply this */
    bool left_is_transposed;
    bool right_is_transposed;
    const Expr *thin;       /* there are so few rows that reading the right factor takes the time */
    unsigned thin_columns;  /* on the host: those of a thin tile, which has all the rows */
    const Expr *tile_items; /* on the host: how many items stand for one tile */
    const Expr *large_tiles; /* on CUDA: there are enough large ones to fill the GPU */
    DpDType core_dtype; /* of the factors, if it is of 16 bits and tensor cores multiply them */
    Dots dots;          /* on CUDA, if the right factor is transposed: its thin tiles */

    /* For those, a left factor that they compute where `has_prologue` holds (prologue.h), or NULL.
     * The contraction has the one for the rest. */
    const Expr *prologue;
    const Expr *prologue_scale; /* a factor of it that is applied to the sums instead, or NULL */
    const Expr *has_prologue;
} Schedule;

Schedule schedule_choose(const Kernel *kernel, bool for_cuda);

static inline bool schedule_multiplies_bytes(const Schedule *schedule) {
    return schedule->bytes.zero != NULL;
}

static inline bool schedule_rounds_left(const Schedule *schedule) {
    return schedule->blocked.scale != NULL;
}

static inline bool schedule_is_host_map(const Schedule *schedule, const Kernel *kernel) {
    return kernel->kind == STAGE_MAP && schedule->division == BY_ELEMENTS && !schedule->for_cuda;
}

/* Whether the kernel has better code for a GPU that has tensor cores. */
static inline bool schedule_uses_tensor_cores(const Schedule *schedule) {
    return schedule->division == BY_QUERIES ? attention_uses_tensor_cores(&schedule->attention)
                                            : dtype_is_half(schedule->core_dtype);
}

/* The lanes for a loop: fewer than `most`, a power of two, if it is known to be short. */
unsigned schedule_lanes(const Expr *extent, unsigned most);

/* The host's lanes for a reduction that they divide. A long one keeps more totals on their way. */
unsigned schedule_reduction_lanes(const Expr *reduction);

/* For squares on CUDA: their side along an axis, and the kernel's axes as they count squares. */
unsigned schedule_square_side(const Expr *extent);
Axes schedule_squares_of(const Kernel *kernel, int down_axis);

/* How many parts of `expr` depend on a loop variable. */
int schedule_varying_parts(const Expr *expr, const Expr *index);

/* Whether `part` is a reduction as long as a row, and the same for all of it, as in softmax. */
bool schedule_spans_row(const Kernel *kernel, const Expr *part);

/* Where a scatter's row goes, if `guard` holds. That is the same for the whole row. */
typedef struct {
    const Expr *guard;
    const Expr *offset;
} GuardedOffset;

GuardedOffset schedule_unguard(const Expr *offset, const Expr *last_index);

/* Whether lanes or threads should divide this reduction, when they have nothing else to do. */
bool schedule_divides(const Expr *reduction, bool on_cuda);

#endif
