#include "client/cli/warm/workspace.h"

#include <glob.h>

#include "client/cli/manifest/relocate.h"
#include "client/cli/manifest/texts.h"
#include "client/cli/warm/task.h"
#include "client/cli/warm/written.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* Makes the folders on a path, down to the first that the job made. */
static int prepare_folder(struct kc_span path, const struct kc_words *made)
{
    KC_WORDS_EACH (folder, made)
        if (kc_path_within(path.data, folder))
            path.size = KC_MIN(path.size, kc_path_folder_size(folder));
    if (path.size == 0 || kc_text_after(path.data, KC_FIXED_ROOT))
        return 0;
    json_auto_t *folders = json_pack("[o]", kc_json_from_word(path));
    return folders ? kc_written_acquire(NULL, folders) : kc_fail_memory();
}

int kc_workspace_prepare(const json_t *entry)
{
    KC_WORDS(made);
    KC_BUFFER(path);
    kc_json_get_words(&made, json_object_get(entry, "made"));
    kc_json_get_bytes(&path, json_object_get(entry, "folder"));
    if (!json_is_true(json_object_get(entry, "in_place")))
        KC_WORDS_EACH (folder, &made)
            if (kc_text_after(kc_buffer_text(&path), folder))
                kc_buffer_truncate(&path, 0);
    int rc = made.failed ? kc_fail_memory() : prepare_folder(kc_buffer_span(&path), &made);
    KC_STRINGS_EACH (key, KC_STRINGS("written", "inputs")) {
        const json_t *files = json_object_get(entry, key);
        for (size_t i = 0; i < json_array_size(files) && rc == 0; i++) {
            kc_buffer_truncate(&path, 0);
            kc_json_get_bytes(&path, json_object_get(json_array_get(files, i), "file"));
            const char *file = kc_buffer_text(&path);
            rc = prepare_folder(KC_SPAN(file, kc_path_folder_size(file)), &made);
        }
    }
    return rc;
}

bool kc_workspace_holds(const struct kc_workspace *workspace, const char *path)
{
    const char *rest = kc_text_after(path, workspace->scratch.files.data);
    int depth = rest && *rest == '/' ? 0 : -1;
    for (; depth >= 0 && *rest; rest = strchrnul(rest + 1, '/')) {
        size_t size = strcspn(rest + 1, "/"), dots = strspn(rest + 1, ".");
        depth += size != dots || size > 2 ? 1 : size == 2 ? -1 : 0;
    }
    return depth >= 0;
}

/* The trace has its files by their contents, so other packages cost only the hit. */
static int add_stand_in(struct kc_words *out, const char *gone)
{
    const char *active = getenv("VIRTUAL_ENV") ? getenv("VIRTUAL_ENV") : getenv("CONDA_PREFIX");
    KC_BUFFER(pattern);
    kc_buffer_printf(&pattern, "%s%s", active ? active : "",
                     kc_word_matches(gone, "*-packages") ? "/lib/python3*/site-packages" : "");
    glob_t found;
    if (!active || glob(kc_buffer_text(&pattern), 0, NULL, &found) != 0)
        return kc_fail(KC_CANNOT_WARM, "the packages that its job installed are gone; activate an "
                                       "environment that has the same ones");
    kc_words_add(out, kc_span_text(found.gl_pathv[0]));
    globfree(&found);
    return 0;
}

static int make_folder(struct kc_workspace *workspace, const char *path, bool is_environment)
{
    int rc = kc_path_make_folders(path, 0700);
    if (rc < 0 || !is_environment)
        return rc;
    KC_BUFFER(mark);
    kc_buffer_printf(&mark, "%s/pyvenv.cfg", path);
    return mark.failed ? kc_fail_memory() : kc_workspace_add(workspace, mark.data, KC_SPAN("", 0));
}

/* A folder keeps its whole path below the workspace, as the key says which lies in which. */
static int move_folders(struct kc_workspace *workspace)
{
    json_t *entry = workspace->entry;
    const char *root = workspace->scratch.files.data;
    KC_WORDS(made);
    KC_WORDS(packages);
    KC_WORDS(old);
    KC_WORDS(moved);
    kc_json_get_words(&made, json_object_get(entry, "made"));
    kc_json_get_words(&packages, json_object_get(entry, "packages"));
    KC_WORDS_EACH (folder, &made) {
        bool is_packages = kc_words_have(&packages, kc_span_text(folder));
        const char *number = kc_text_after(folder, KC_TEMPORARY_FOLDER);
        if (number) /* this name makes it a temporary folder to kc_path_temporary_size() */
            kc_words_printf(&moved, "%s/tmp-kerncache-%s", root, number);
        else if (is_packages || !json_is_true(json_object_get(entry, "in_place")))
            kc_words_printf(&moved, "%s%s", root, folder);
        else
            continue;
        kc_words_add(&old, kc_span_text(folder));
    }
    int rc = made.failed || packages.failed || old.failed || moved.failed ? kc_fail_memory() : 0;
    for (size_t i = 0; i < moved.count && rc == 0; i++)
        if (kc_workspace_holds(workspace, moved.items[i]))
            rc = make_folder(workspace, moved.items[i],
                             kc_words_have(&packages, kc_span_text(old.items[i])));
    for (size_t i = 0; i < packages.count && rc == 0; i++)
        if (!kc_words_have(&old, kc_span_text(packages.items[i])) &&
            access(packages.items[i], F_OK) < 0 &&
            (rc = add_stand_in(&moved, packages.items[i])) == 0)
            kc_words_add(&old, kc_span_text(packages.items[i]));
    return rc < 0 ? rc : kc_entry_rename_folders(entry, &old, &moved);
}

int kc_workspace_add(struct kc_workspace *workspace, const char *path, struct kc_span bytes)
{
    if (kc_workspace_holds(workspace, path))
        return kc_scratch_write(&workspace->scratch, path + workspace->scratch.files.size + 1,
                                bytes);
    json_t *file = json_pack("{so so}", "file", kc_json_from_word(kc_span_text(path)), "text",
                             json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size));
    return json_array_append_new(workspace->in_place, file) < 0 ? kc_fail_memory() : 0;
}

int kc_workspace_init(struct kc_workspace *workspace, const json_t *entry, const json_t *texts)
{
    workspace->entry = json_deep_copy(entry);
    workspace->in_place = json_array();
    int rc = workspace->entry ? kc_scratch_init(&workspace->scratch, NULL) : kc_fail_memory();
    if (rc == 0)
        rc = move_folders(workspace);
    const json_t *files = json_object_get(workspace->entry, "written");
    for (size_t i = 0; i < json_array_size(files) && rc == 0; i++) {
        KC_BUFFER(path);
        KC_BUFFER(text);
        kc_json_get_bytes(&path, json_object_get(json_array_get(files, i), "file"));
        if (!kc_json_get_bytes(&text, kc_texts_find(texts, json_array_get(files, i))))
            return kc_fail(KC_EINVAL, "the manifest lacks the text of written[%zu]", i);
        rc = path.failed || text.failed
                 ? kc_fail_memory()
                 : kc_workspace_add(workspace, kc_buffer_text(&path), kc_buffer_span(&text));
    }
    return rc;
}

int kc_workspace_acquire(struct kc_workspace *workspace)
{
    int rc = kc_written_acquire(workspace->in_place, json_object_get(workspace->entry, "made"));
    workspace->is_acquired = rc == 0;
    return rc == KC_EINVAL ? KC_CANNOT_WARM : rc;
}

/* One that cannot be made here matters only to a command that reads from it. */
int kc_workspace_put_working_folder(struct kc_buffer *out, const struct kc_workspace *workspace)
{
    KC_JSON_MEMBER(folder, workspace->entry, "folder");
    bool is_there = access(kc_buffer_text(&folder), X_OK) == 0;
    kc_buffer_append(out, kc_buffer_span(is_there ? &folder : &workspace->scratch.working));
    return folder.failed ? kc_fail_memory() : kc_buffer_check(out);
}

void kc_workspace_deinit(struct kc_workspace *workspace)
{
    if (workspace->is_acquired)
        kc_written_release(workspace->in_place);
    kc_scratch_deinit(&workspace->scratch);
    json_decref(workspace->entry);
    json_decref(workspace->in_place);
}
