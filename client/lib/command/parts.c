#include "client/lib/command/parts.h"

#include <stdio.h>
#include <sys/stat.h>

#include "client/lib/base/output_file.h"
#include "client/lib/command/launched_folders.h"
#include "client/lib/core/lease.h"
#include "client/lib/files/depfile.h"
#include "client/lib/files/job_folders.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define PRINTED_PART "stdout"
#define EXECUTABLE_PART "executable" /* empty, and there only if the first output is */

/* An artifact passes through memory, and a parallel build has many launchers at once. */
#define MAX_LAUNCHED_BYTES ((size_t)256 << 20)

struct part_name {
    char text[32];
};

static struct part_name name_of_output(size_t index)
{
    struct part_name name = {"code"};
    if (index > 0)
        snprintf(name.text, sizeof(name.text), "output-%zu", index);
    return name;
}

static bool is_depfile(const struct kc_command *command, size_t index)
{
    return command->is_launched && index >= command->outputs.products;
}

static int add_output(struct kc_lease *lease, const struct kc_command *command, const char *path,
                      size_t index)
{
    size_t limit = command->is_launched ? MAX_LAUNCHED_BYTES : KC_MAX_ARTIFACT_BYTES;
    struct kc_stamp stamp;
    int rc = kc_stamp_path(&stamp, path);
    if (rc == 0 && stamp.size + lease->artifact.size > limit)
        return kc_fail(KC_ELIMIT, "%s is past the limit of %zu MiB for a command's outputs",
                       kc_path_base(path), limit >> 20);
    KC_BUFFER(bytes);
    if (rc < 0 || (rc = kc_stamp_load(&stamp, path, &bytes, limit)) < 0)
        return rc;
    if (stamp.state != KC_FILE_REGULAR)
        return kc_fail(KC_EINVAL, "it did not write %s", kc_path_base(path));
    if (is_depfile(command, index) &&
        (rc = kc_depfile_to_fixed(&bytes, &lease->call->request->folders)) < 0)
        return rc;
    return kc_lease_add_part(lease, name_of_output(index).text, bytes.data, bytes.size);
}

/* Other users may get the list. A hit never names a working folder that the job did not make. */
static bool may_be_listed(const struct kc_folders *folders, const char *folder)
{
    struct kc_span working =
        kc_get_paired(kc_buffer_span(&folders->pairs), KC_TAG_NAME, KC_WORKING_NAME);
    return !kc_text_after(folder, KC_FIXED_ROOT) &&
           (folder != working.data || kc_folder_is_made_by_job(folder));
}

void kc_parts_put_folders(struct kc_buffer *out, const struct kc_lease *lease)
{
    const struct kc_folders *folders = &lease->call->request->folders;
    KC_FIELDS_EACH (folder, kc_buffer_span(&folders->pairs), KC_TAG_FOLDER)
        if (may_be_listed(folders, folder.data))
            kc_buffer_append(out, KC_SPAN(folder.data, folder.size + 1));
}

int kc_parts_add_folders(struct kc_lease *lease)
{
    KC_BUFFER(folders);
    kc_parts_put_folders(&folders, lease);
    return folders.failed ? kc_fail_memory()
                          : kc_lease_add_part(lease, KC_FOLDERS_PART, folders.data, folders.size);
}

int kc_parts_add(struct kc_lease *lease, const struct kc_command *command,
                 const struct kc_observation *run, const char *const *outputs)
{
    if (!kc_buffer_is_text(&run->output) || !kc_buffer_is_text(&run->errors))
        return kc_fail(KC_EINVAL, "it printed what is not text");
    int rc = 0;
    for (size_t i = 0; outputs[i] && rc == 0; i++)
        rc = add_output(lease, command, outputs[i], i);
    KC_BUFFER(printed);
    kc_folders_fix_text(&lease->call->request->folders, &printed, kc_buffer_text(&run->output));
    if (rc < 0 || (rc = kc_buffer_check(&printed)) < 0 ||
        (rc = kc_lease_add_part(lease, PRINTED_PART, printed.data, printed.size)) < 0)
        return rc;

    /* access() would say no on a noexec mount, and yes where every file may be executed. */
    struct stat status;
    bool is_executable = command->environment.links && outputs[0] &&
                         stat(outputs[0], &status) == 0 && status.st_mode & S_IXUSR;
    return is_executable ? kc_lease_add_part(lease, EXECUTABLE_PART, "", 0) : 0;
}

static int restore_output(const struct kc_command *command, const struct kc_result *result,
                          const struct kc_folders *folders, const char *path, size_t index)
{
    struct kc_span bytes;
    if (!(bytes.data = kc_result_part(result, name_of_output(index).text, &bytes.size)))
        return kc_fail(KC_EPROTOCOL, "its entry lacks %s", kc_path_base(path));
    if (!is_depfile(command, index))
        return kc_output_file_write(path, bytes,
                                    index == 0 && kc_result_part(result, EXECUTABLE_PART, NULL));
    KC_BUFFER(text);
    kc_buffer_append(&text, bytes);
    int rc = kc_depfile_to_real(&text, folders);
    return rc < 0 ? rc : kc_output_file_write(path, kc_buffer_span(&text), false);
}

int kc_parts_restore(struct kc_observation *run, const struct kc_command *command,
                     const struct kc_result *result, const struct kc_folders *folders,
                     const char *const *outputs)
{
    const char *printed = kc_result_part(result, PRINTED_PART, NULL);
    kc_folders_map_text(folders, &run->output, printed ? printed : "");
    kc_buffer_append(&run->errors, kc_span_text(kc_result_log(result)));
    int rc = run->output.failed || run->errors.failed ? kc_fail_memory() : 0;

    /* The first comes last, so that make never finds a new object beside an old depfile. */
    size_t count = 0;
    while (outputs[count])
        count++;
    while (rc == 0 && count-- > 0)
        rc = restore_output(command, result, folders, outputs[count], count);
    return rc;
}
