#include "client/lib/command/precompiled.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

void kc_precompiled_deinit(struct kc_precompiled *precompiled)
{
    kc_header_command_deinit(&precompiled->header_command);
    kc_words_deinit(&precompiled->options);
}

/* Sets `found` to the folder of the file, or checks that it is the same. */
static bool look_up(struct kc_buffer *found, const struct kc_header_command *header_command,
                    const char *own_folder, struct kc_lease *parent)
{
    const char *folder = header_command->folder.data;
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    if (kc_header_command_request(&request, header_command, own_folder) < 0 ||
        kc_request_set_parent(request, parent, folder) < 0 ||
        kc_lease_claim(request, true, &result, &lease) < 0 || !result)
        return false;
    const char *name = kc_result_code(result, NULL);
    if (found->size == 0)
        kc_buffer_printf(found, "%s/%s", folder, name);
    return !found->failed && strcmp(kc_path_base(found->data), name) == 0;
}

/* It must be a hit with each of the project's folders, so that none shadows a part of it. */
static bool look_up_with_each(struct kc_buffer *found,
                              const struct kc_header_command *header_command,
                              const struct kc_words *own_folders, struct kc_lease *lease)
{
    kc_buffer_truncate(found, 0);
    KC_WORDS_EACH (folder, own_folders) {
        kc_lease_note(lease, folder); /* so that one which is absent cannot appear unnoticed */
        if (access(folder, F_OK) == 0 && !look_up(found, header_command, folder, lease))
            return false;
    }
    return found->size > 0 || look_up(found, header_command, NULL, lease);
}

/* gcc judges whether the file suits the source, and else goes on to the real header. */
static int link_in_scratch(const char *header, const char *folder, const struct kc_scratch *scratch)
{
    KC_BUFFER(name);
    KC_BUFFER(text);
    KC_BUFFER(file);
    KC_BUFFER(link);
    kc_buffer_printf(&name, "precompiled/%s", header);
    kc_buffer_printf(&text, "#pragma GCC system_header\n#include_next <%s>\n", header);
    kc_buffer_printf(&file, "%s/%s.gch", folder, kc_path_base(header));
    kc_buffer_printf(&link, "%s/precompiled/%s.gch", scratch->files.data, header);
    if (name.failed || text.failed || file.failed || link.failed)
        return kc_fail_memory();
    int rc = kc_scratch_write(scratch, name.data, kc_buffer_span(&text));
    return rc == 0 && symlink(file.data, link.data) < 0 ? KC_EIO : rc;
}

void kc_precompiled_find(struct kc_precompiled *out, struct kc_precompiler *precompiler,
                         const struct kc_execution *execution)
{
    const struct kc_command *command = execution->command;
    struct kc_header_command *header_command = &out->header_command;
    const char *header = header_command->header = precompiler->header;
    KC_WORDS(own_folders);
    if (!header || !kc_command_starts_with(command, header) ||
        !kc_header_command_derive(header_command, &own_folders, command, execution->lease))
        return;

    KC_BUFFER(found);
    out->is_missing = !look_up_with_each(&found, header_command, &own_folders, execution->lease);
    if (out->is_missing &&
        kc_precompiler_before(precompiler, header_command, command, execution->deadline))
        out->is_missing =
            !look_up_with_each(&found, header_command, &own_folders, execution->lease);
    if (out->is_missing)
        return;
    utimensat(AT_FDCWD, found.data, NULL, 0); /* marks it as used */
    if (link_in_scratch(header, found.data, execution->scratch) == 0)
        kc_words_printf(&out->options, "-I%s/precompiled", execution->scratch->files.data);
}
