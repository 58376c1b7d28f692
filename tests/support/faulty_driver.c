// A Vulkan driver that passes calls on to Mesa's software driver, poses as a discrete GPU, and fails on request.
//
// FAULT is a name and a number n, counted from 1:
//   drop n     The nth command buffer is left out in silence, as when Metal kills one.
//   submit n   The device is lost from the nth submission on.
//   wait n     The device is lost from the nth wait on.
//   build n    Pipelines fail to build from the nth on.
//   slow n     A workgroup takes 4 ms, and the device is lost if a submission has more than n.

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ERROR_DEVICE_LOST = -4, ERROR_UNKNOWN = -13, DISCRETE_GPU = 2 };

typedef void *(*Lookup)(void *, const char *);

// VkSubmitInfo.
typedef struct {
    uint32_t type;
    const void *next;
    uint32_t wait_count;
    const void *waits, *stages;
    uint32_t buffer_count;
    void **buffers;
    uint32_t signal_count;
    const void *signals;
} Submission;

static Lookup real_device_lookup;
static void (*real_properties)(void *, uint32_t *);
static void (*real_properties_2)(void *, uint32_t *);
static void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
static int (*real_submit)(void *, uint32_t, const Submission *, uint64_t);
static int (*real_wait)(void *, const void *, uint64_t);
static int (*real_build)(void *, uint64_t, uint32_t, const void *, const void *, uint64_t *);
static int is_lost;
static long workgroups;

// The n of this fault, or zero if it wasn't asked for.
static long asked(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && !strncmp(fault, name, strlen(name)) ? atol(fault + strlen(name)) : 0;
}

static int is_due(const char *name) {
    static atomic_long count;
    return asked(name) && ++count >= asked(name);
}

// The device's type is the fifth word of VkPhysicalDeviceProperties, which follows a header of four in the second form.
static void properties(void *device, uint32_t *words) {
    real_properties(device, words);
    words[4] = DISCRETE_GPU;
}

static void properties_2(void *device, uint32_t *words) {
    real_properties_2(device, words);
    words[8] = DISCRETE_GPU;
}

static void dispatch(void *buffer, uint32_t x, uint32_t y, uint32_t z) {
    workgroups += (long)x * y * z;
    real_dispatch(buffer, x, y, z);
}

static int submit(void *queue, uint32_t count, const Submission *submissions, uint64_t fence) {
    static long seen;
    is_lost |= is_due("submit") || (asked("slow") && workgroups > asked("slow"));
    if (is_lost) return ERROR_DEVICE_LOST;
    if (asked("slow")) usleep(4000 * workgroups);
    workgroups = 0;
    if (count != 1) return real_submit(queue, count, submissions, fence);

    Submission kept = *submissions;
    void *buffers[kept.buffer_count + 1];
    kept.buffers = buffers, kept.buffer_count = 0;
    for (uint32_t index = 0; index < submissions->buffer_count; index++) {
        if (++seen != asked("drop")) buffers[kept.buffer_count++] = submissions->buffers[index];
    }
    return real_submit(queue, 1, &kept, fence);
}

static int wait_for(void *device, const void *semaphores, uint64_t timeout) {
    int result = real_wait(device, semaphores, timeout);
    is_lost |= is_due("wait");
    return is_lost ? ERROR_DEVICE_LOST : result;
}

static int build(void *device, uint64_t cache, uint32_t count, const void *plans, const void *allocator, uint64_t *built) {
    if (!is_due("build")) return real_build(device, cache, count, plans, allocator, built);
    memset(built, 0, count * sizeof *built);
    return ERROR_UNKNOWN;
}

static void *device_lookup(void *device, const char *name);

static void *wrapped(const char *name, void *real) {
#define WRAP(called, original, own) \
    if (real && !strcmp(name, called)) return original = real, own;
    WRAP("vkGetDeviceProcAddr", real_device_lookup, device_lookup)
    WRAP("vkGetPhysicalDeviceProperties", real_properties, properties)
    WRAP("vkGetPhysicalDeviceProperties2", real_properties_2, properties_2)
    WRAP("vkCmdDispatch", real_dispatch, dispatch)
    WRAP("vkQueueSubmit", real_submit, submit)
    WRAP("vkWaitSemaphores", real_wait, wait_for)
    WRAP("vkCreateComputePipelines", real_build, build)
    return real;
}

static void *device_lookup(void *device, const char *name) {
    return wrapped(name, real_device_lookup(device, name));
}

static void *of_mesa(const char *name) {
    return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name);
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    // Later versions look up more through functions that this file doesn't export.
    if (*version > 5) *version = 5;
    return ((int (*)(uint32_t *))of_mesa("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    return wrapped(name, ((Lookup)of_mesa("vk_icdGetInstanceProcAddr"))(instance, name));
}
