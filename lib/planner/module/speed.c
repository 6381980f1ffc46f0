/* A kernel takes as long as its memory traffic or its arithmetic, whichever is slower. The
 * constants here are ratios that differ little between machines; the rest is in the profile. */
#include "planner/module/speed.h"

#include <math.h>

/* A billion per second is a thousand per microsecond. */
static const double GIGA = 1e3;
static const double MEGABYTE = 1e6;

/* In operations: a gathered element, and joining the
 * lanes that have divided a reduction. */
static const double HOST_GATHER = 24;
static const double ACCELERATOR_GATHER = 8;
static const double JOIN = 160;

/* The figures of one kind of contraction. */
typedef struct {
    Figure rate, call, ramp;
} ContractionParameters;

static const ContractionParameters MATMUL = {FIGURE_MATMUL, FIGURE_MATMUL_CALL, FIGURE_MATMUL_RAMP};
static const ContractionParameters CONVOLUTION = {FIGURE_CONVOLUTION, FIGURE_CONVOLUTION_CALL,
                                                  FIGURE_CONVOLUTION_RAMP};

/* `part` is the share of the device's threads that are at work. A few cannot fill the memory bus.
 */
static double memory_time(const Work *work, const double *figures, double part) {
    double cached = figures[FIGURE_CACHE] * part;
    double missed = work->span / (work->span + figures[FIGURE_CACHE_SIZE] * MEGABYTE);
    return work->bytes / GIGA *
           ((1 - missed) / cached + missed / fmin(figures[FIGURE_MEMORY], cached));
}

/* With all of the device's threads. */
static double arithmetic_time(const Work *work, const Figures *device) {
    double operations = work->operations + JOIN * work->joins +
                        (device->of_host ? work->idle + work->outputs + HOST_GATHER * work->gathers
                                         : ACCELERATOR_GATHER * work->gathers);
    return operations / device->of[FIGURE_ARITHMETIC] / GIGA;
}

static double small_contraction_time(const Work *work, const double *figures) {
    return 2 *
           (work->matmul / figures[FIGURE_SMALL_MATMUL] +
            work->convolution / figures[FIGURE_SMALL_CONVOLUTION]) /
           GIGA;
}

/* How a library or a tiled kernel divides its work is its own affair, so this is only a curve that
 * calibration can bend: a fixed cost, the time at full rate, and between the two a term for work
 * that is too little to fill the device. */
static KernelTime large_contraction_time(const Work *work, const Figures *device) {
    const double *figures = device->of;
    ContractionParameters kind = work->convolution > 0 ? CONVOLUTION : MATMUL;
    /* An output has a cost of its own, which shows where there are few channels to sum over. */
    double convolution =
        work->convolution > 0
            ? work->convolution + work->outputs * figures[FIGURE_CONVOLUTION_OUTPUT]
            : 0;
    double full = 2 * (work->matmul + convolution) / figures[kind.rate] / GIGA +
                  fmax(memory_time(work, figures, 1), arithmetic_time(work, device));
    return (KernelTime){figures[FIGURE_LAUNCH] + figures[kind.call],
                        full + sqrt(full * figures[kind.ramp])};
}

/* Each round compares its survivor with the candidates to the right of it, `lanes` at a time. */
static double elimination_time(const Work *work, const double *figures, double lanes,
                               double at_once) {
    double turns = work->rounds * (1 + (work->candidates - work->rounds / 2) / lanes);
    return ceil(work->outputs / fmax(at_once, 1)) * turns * figures[FIGURE_ELIMINATION];
}

static double time_on_threads(const Work *work, const Figures *device, double threads) {
    double part = threads / device->of[FIGURE_THREADS];
    return fmax(memory_time(work, device->of, part),
                arithmetic_time(work, device) / part + small_contraction_time(work, device->of));
}

/* The caller takes part, and works alone until the other threads are awake. */
static KernelTime host_time(const Work *work, const Figures *device) {
    const double *figures = device->of;
    double threads = fmax(fmin(floor(work->grains), figures[FIGURE_THREADS]), 1);
    double alone = time_on_threads(work, device, 1);
    double late = alone > figures[FIGURE_WAKE] ? 1 - figures[FIGURE_WAKE] / alone : 0;
    double together = time_on_threads(work, device, threads);
    return (KernelTime){figures[FIGURE_LAUNCH] +
                            figures[FIGURE_FORK] * (threads - 1) / figures[FIGURE_THREADS],
                        alone - late * (alone - together) +
                            elimination_time(work, figures, HOST_LANES, figures[FIGURE_THREADS])};
}

static KernelTime accelerator_time(const Work *work, const Figures *device) {
    const double *figures = device->of;
    double arithmetic = arithmetic_time(work, device) + small_contraction_time(work, figures);
    return (KernelTime){
        figures[FIGURE_LAUNCH],
        fmax(fmax(memory_time(work, figures, 1), arithmetic), work->depth * figures[FIGURE_STEP]) +
            elimination_time(work, figures, CUDA_BLOCK_THREADS,
                             figures[FIGURE_THREADS] / CUDA_BLOCK_THREADS)};
}

KernelTime kernel_time(const Work *work, const Figures *device) {
    KernelTime plain = device->of_host ? host_time(work, device) : accelerator_time(work, device);
    if (work->matmul + work->convolution < (device->of_host ? LEAST_HOST_WORK : LEAST_CUDA_WORK))
        return plain;
    KernelTime large = large_contraction_time(work, device);
    /* On the host, work that is not worth waking threads for goes as a small contraction does. */
    if (device->of_host) {
        large.busy = fmax(large.busy, 2 * work->undivided / device->of[FIGURE_SMALL_MATMUL] / GIGA);
        return kernel_total(plain) < kernel_total(large) ? plain : large;
    }
    /* One thread takes all the multiply-adds of an output. */
    large.busy =
        fmax(large.busy, work->convolution / fmax(work->outputs, 1) * device->of[FIGURE_STEP]);
    return large;
}
