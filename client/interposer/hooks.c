/*
 * The half of the interposer that serves a program's NVRTC calls. The real library gets every call
 * but the compile, so handles and refusals are its own. It also gets any compile that the cache
 * cannot answer exactly.
 */
#include <pthread.h>

#include "client/interposer/intercept.h"
#include "client/lib/base/disabled_hooks.h"
#include "common/base/map.h"
#include "common/cuda/spec.h"

#define NVRTC_ERROR_COMPILATION 6

struct program {
    void *handle;
    struct kc_intercept call; /* its result outlives `served`, for the names that were given out */
    bool compiled;
    bool served; /* by the cache: the real library has not compiled it */
};

/* As with NVRTC, threads may share the table but not a program. */
static struct kc_map programs;
static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&programs_lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&programs_lock);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

static struct program *find(void *handle)
{
    lock();
    struct program *program = kc_map_get(&programs, KC_SPAN_OF(handle));
    unlock();
    return program;
}

static void program_free(struct program *program)
{
    kc_intercept_deinit(&program->call);
    free(program);
}

/* For a call whose answer is not in the result: has the real library compile after all. */
static void compile_for_real(const struct kc_real_nvrtc *real, struct program *program)
{
    if (program && program->served) {
        program->served = false;
        kc_intercept_replay(&program->call, real, program->handle);
    }
}

static int Version(const struct kc_real_nvrtc *real, int *major, int *minor)
{
    return real->Version(major, minor);
}

static int CreateProgram(const struct kc_real_nvrtc *real, void **handle, const char *source,
                         const char *name, int count, const char *const *headers,
                         const char *const *names)
{
    int code = real->CreateProgram(handle, source, name, count, headers, names);
    bool is_on = !(kc_disabled_hooks() & KC_HOOK_NVRTC);
    struct program *program = code == 0 && is_on ? calloc(1, sizeof(*program)) : NULL;
    if (!program)
        return code;
    program->handle = *handle;
    kc_intercept_init(&program->call, source, name, count, headers, names);

    lock();
    int rc = kc_map_put(&programs, KC_SPAN_OF(program->handle), program);
    unlock();
    if (rc < 0)
        program_free(program);
    return code;
}

static int DestroyProgram(const struct kc_real_nvrtc *real, void **handle)
{
    struct program *program = handle ? find(*handle) : NULL;
    if (program) {
        lock();
        kc_map_remove(&programs, KC_SPAN_OF(program->handle));
        unlock();
        program_free(program);
    }
    return real->DestroyProgram(handle);
}

static int AddNameExpression(const struct kc_real_nvrtc *real, void *handle, const char *expression)
{
    struct program *program = find(handle);
    compile_for_real(real, program);
    int code = real->AddNameExpression(handle, expression);
    if (program && code == 0)
        kc_intercept_add_name(&program->call, expression);
    return code;
}

static int SetFlowCallback(const struct kc_real_nvrtc *real, void *handle,
                           int (*callback)(void *, void *), void *payload)
{
    struct program *program = find(handle);
    compile_for_real(real, program);
    if (program)
        kc_intercept_decline(&program->call, "the program set a flow callback");
    return real->SetFlowCallback(handle, callback, payload);
}

static int CompileProgram(const struct kc_real_nvrtc *real, void *handle, int count,
                          const char *const *options)
{
    struct program *program = find(handle);
    if (!program)
        return real->CompileProgram(handle, count, options);

    compile_for_real(real, program);
    if (!program->compiled)
        program->served = kc_intercept_serve(&program->call, real, count, options);
    program->compiled = true;
    if (program->served)
        return program->call.failure ? NVRTC_ERROR_COMPILATION : 0;
    kc_intercept_count_uncached(&program->call);
    return real->CompileProgram(handle, count, options);
}

static int GetLoweredName(const struct kc_real_nvrtc *real, void *handle, const char *expression,
                          const char **lowered)
{
    struct program *program = find(handle);
    const char *name = program && program->served && program->call.result && expression && lowered
                           ? kc_result_lowered_name(program->call.result, expression)
                           : NULL;
    if (name) {
        *lowered = name;
        return 0;
    }
    compile_for_real(real, program);
    return real->GetLoweredName(handle, expression, lowered);
}

/* An empty output is left to the real library, which reports it so even without compiling. */
static struct kc_span find_output(const struct kc_real_nvrtc *real, void *handle, const char *part)
{
    struct program *program = find(handle);
    struct kc_span output = {0};
    if (!program || !program->served)
        return output;
    const struct kc_intercept *call = &program->call;
    if (call->result)
        output.data = kc_result_part(call->result, part, &output.size);
    else if (strcmp(part, KC_EXACT_LOG_PART) == 0)
        output = KC_SPAN(call->failure, strlen(call->failure) + 1);
    else
        compile_for_real(real, program);
    return output;
}

#define DEFINE_OUTPUT(kind, part)                                                                  \
    static int Get##kind##Size(const struct kc_real_nvrtc *real, void *handle, size_t *size)       \
    {                                                                                              \
        struct kc_span output = find_output(real, handle, part);                                   \
        if (output.size == 0 || !size)                                                             \
            return real->Get##kind##Size(handle, size);                                            \
        *size = output.size;                                                                       \
        return 0;                                                                                  \
    }                                                                                              \
    static int Get##kind(const struct kc_real_nvrtc *real, void *handle, char *bytes)              \
    {                                                                                              \
        struct kc_span output = find_output(real, handle, part);                                   \
        if (output.size == 0 || !bytes)                                                            \
            return real->Get##kind(handle, bytes);                                                 \
        memcpy(bytes, output.data, output.size);                                                   \
        return 0;                                                                                  \
    }

DEFINE_OUTPUT(ProgramLog, KC_EXACT_LOG_PART)
DEFINE_OUTPUT(PTX, kc_output_name(KC_OUTPUT_PTX))
DEFINE_OUTPUT(CUBIN, kc_output_name(KC_OUTPUT_CUBIN))
DEFINE_OUTPUT(LTOIR, kc_output_name(KC_OUTPUT_LTOIR))
DEFINE_OUTPUT(NVVM, kc_output_name(KC_OUTPUT_LTOIR)) /* its older name */

#define HOOK(context, name, ...) name,
KC_API const struct kc_nvrtc_hooks kc_nvrtc_hooks = {KC_NVRTC_FUNCTIONS(HOOK, )};
