#include "client/lib/command/demand.h"

#include "client/lib/files/job_folders.h"
#include "common/base/checksum.h"
#include "common/fs/paths.h"

/* Few sources need more. One with torch/extension.h takes half of these. */
#define C_GUESS_BYTES (UINT64_C(512) << 20)
#define CXX_GUESS_BYTES (UINT64_C(3) << 30)
#define CUDA_GUESS_BYTES (UINT64_C(5) << 30) /* for each architecture that is compiled at once */

static uint64_t guess_bytes(const struct kc_command *command, unsigned threads)
{
    const char *source = kc_buffer_text(&command->source);
    if (command->compiler.family == KC_FAMILY_NVCC)
        return CUDA_GUESS_BYTES * threads;
    if (kc_word_matches(source, "*.cu"))
        return CUDA_GUESS_BYTES;
    return kc_word_matches(source, "*.c *.s *.S") ? C_GUESS_BYTES : CXX_GUESS_BYTES;
}

/* A name of a file or a folder differs between siblings, and between runs. */
static bool is_path(const char *option, const char *previous)
{
    return strchr(option, '/') || (option[0] != '-' && strchr(option, '.')) ||
           kc_word_matches(previous, "-o -MF -MT -MQ") || kc_word_matches(option, "-o* -MF* -MT*");
}

struct kc_demand kc_command_demand(const struct kc_command *command)
{
    struct kc_stage_options stages = {0};
    bool has_stages = kc_command_find_stages(&stages, command);
    struct kc_demand demand = {.guess_bytes = guess_bytes(command, stages.threads)};
    if (has_stages)
        demand.shares = (stages.most + stages.threads - 1) / stages.threads;
    KC_BUFFER(path);
    kc_command_resolve(command, &path, kc_buffer_text(&command->source));
    const char *source = kc_buffer_text(&path), *name = kc_path_base(source);

    /* Generated sources share a name. Macros, which `options` lacks, may select what is built. */
    kc_checksum_add(&demand.source, command->source_is_generated ? kc_buffer_span(&command->text)
                                                                 : kc_span_text(name));
    KC_WORDS_EACH (word, &command->argv)
        if (kc_text_after(word, "-D"))
            kc_checksum_add(&demand.source, kc_span_text(word));

    /* The folder stands for the project, less the part whose name is random. */
    const char *folder = source + kc_path_temporary_size(source, kc_job_start_ms());
    if (!command->source_is_generated && folder < name)
        kc_checksum_add(&demand.command, KC_SPAN(folder, (size_t)(name - folder)));
    kc_checksum_add(&demand.command, KC_SPAN_OF(demand.guess_bytes));
    kc_checksum_add(&demand.command,
                    kc_span_text(kc_path_base(kc_buffer_text(&command->compiler.path))));
    const char *previous = "";
    KC_WORDS_EACH (option, &command->options) {
        if (!is_path(option, previous))
            kc_checksum_add(&demand.command, kc_span_text(option));
        previous = option;
    }
    return demand;
}
