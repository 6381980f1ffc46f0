#include "runtime/cpu/host_code.h"

#include "runtime/format/cpu_features.h"
#include "support/diagnostics.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static bool suits_processor(const DpExecutable *executable, const char *present,
                            DpDiagnostics *diagnostics) {
    g_autofree char *needed = cpu_features_lacking(executable->cpu_features, CPU_AMX);
    g_autofree char *lacking = cpu_features_lacking(needed, present);
    if (!*lacking)
        return true;
    diagnostic_set_help(
        diagnostics_error(diagnostics, "wrong-target",
                          "the host code was compiled for %s, and this processor %s%s",
                          executable->cpu_target, *present ? "lacks " : "is not x86-64",
                          *present ? lacking : ""),
        "compile it on this machine, or with a --cpu-target that every machine has, such as "
        "x86-64-v2");
    return false;
}

static bool obtain_amx(const DpExecutable *executable, const char *present) {
    return cpu_features_include(executable->cpu_features, CPU_AMX) &&
           cpu_features_include(present, CPU_AMX) && cpu_features_request_amx();
}

HostCode *host_code_load(const DpExecutable *executable, DpDiagnostics *diagnostics) {
    g_autofree char *present = cpu_features_of_host();
    if (!suits_processor(executable, present, diagnostics))
        return NULL;
    size_t size = 0;
    const void *bytes = g_bytes_get_data(executable->host_code, &size);
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED) {
        memcpy(pages, bytes, size);
        if (mprotect(pages, size, PROT_READ | PROT_EXEC) == 0) {
            HostCode *code = g_new(HostCode, 1);
            *code = (HostCode){executable, pages, size, obtain_amx(executable, present)};
            return code;
        }
    }
    diagnostics_error(diagnostics, "device-error", "cannot map the host code to run it: %s",
                      g_strerror(errno));
    if (pages != MAP_FAILED)
        munmap(pages, size);
    return NULL;
}

void host_code_free(HostCode *code) {
    munmap(code->pages, code->size);
    g_free(code);
}

void host_code_run(const Launch *launch, Workers *workers) {
    const HostCode *code = launch->code;
    const ExecutableKernel *kernel = executable_kernel(code->executable, launch->kernel);
    HostKernel *entry = (HostKernel *)(code->pages + kernel->host_offset);
    size_t count = 1 + (size_t)kernel->tensor_count + kernel->size_count;
    uint64_t arguments[MAX_KERNEL_ARGUMENTS + 1];
    memcpy(arguments, launch->arguments, count * sizeof *arguments);
    arguments[count] = code->may_use_amx;
    workers_run(workers, entry, arguments, launch->items, kernel->grain);
}
