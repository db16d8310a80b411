#include "client/cli/manifest/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "client/cli/manifest/relocate.h"
#include "client/cli/manifest/schema.h"
#include "client/cli/manifest/texts.h"
#include "client/lib/core/record.h"
#include "common/base/error.h"
#include "common/wire/wire.h"

#define ABANDONED_S 60 /* a temporary file this old has lost its writer */

KC_DEFINE_CLEANUP(DIR *, closedir)

static const struct conversion {
    enum kc_tag tag;
    enum {
        WORD,
        TEXT,
        FLAG,
        ITEM,
        PAIR,
        MEMBERS
    } form;
    const char *key;
    const char *first, *second; /* the keys of a PAIR, which is this field and the next */
} conversions[] = {
    {KC_TAG_PATH, WORD, "file", NULL, NULL},
    {KC_TAG_NAME, WORD, "name", NULL, NULL},
    {KC_TAG_ARCH, WORD, "arch", NULL, NULL},
    {KC_TAG_OUTPUT, WORD, "output", NULL, NULL},
    {KC_TAG_OPTION, ITEM, "options", NULL, NULL},
    {KC_TAG_EXPRESSION, ITEM, "names", NULL, NULL},
    {KC_TAG_SOURCE, TEXT, "source", NULL, NULL},
    {KC_TAG_HEADER_NAME, PAIR, "headers", "name", "text"},
    {KC_TAG_FILE, PAIR, "written", "file", "text"},
    {KC_TAG_SLIP_MADE, ITEM, "made", NULL, NULL},
    {KC_TAG_WORKING_FOLDER, WORD, "folder", NULL, NULL},
    {KC_TAG_SLIP_VERBATIM, FLAG, "verbatim", NULL, NULL},
    {KC_TAG_SLIP_NVRTC, WORD, "nvrtc", NULL, NULL},
    {KC_TAG_DRIVER, WORD, "driver", NULL, NULL},
    {KC_TAG_TOOLCHAIN, WORD, "toolchain", NULL, NULL},
    {KC_TAG_SLIP_NVCC, WORD, "nvcc", NULL, NULL},
    {KC_TAG_SLIP_VARIABLE, ITEM, "environment", NULL, NULL},
    {KC_TAG_SLIP_IN_PLACE, FLAG, "in_place", NULL, NULL},
    {KC_TAG_SLIP_MAY_FAIL, FLAG, "may_fail", NULL, NULL},
    {KC_TAG_BUILD_KIND, WORD, "kind", NULL, NULL},
    {KC_TAG_SLIP_RECIPE, TEXT, "recipe", NULL, NULL},
    {KC_TAG_FOLDER, PAIR, "folders", "name", "folder"},
    {KC_TAG_SLIP_WORD, ITEM, "command", NULL, NULL},
    {KC_TAG_SLIP_INPUT, PAIR, "inputs", "file", "checksum"},
    {KC_TAG_SLIP_OUTPUT, ITEM, "outputs", NULL, NULL},
    {KC_TAG_SLIP_PACKAGES, ITEM, "packages", NULL, NULL},
    {KC_TAG_SLIP_COMPILER, PAIR, "compilers", "file", "checksum"},
    {KC_TAG_SLIP_FOLLOWS_GPU, FLAG, "follows_gpu", NULL, NULL},
    {KC_TAG_SLIP_EXTENSION, MEMBERS, NULL, NULL, NULL},
};

static int append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_array_append_new(json_object_get(object, key), item);
}

static int convert_field(json_t *entry, struct kc_field field, struct kc_span *rest)
{
    const struct conversion *how = conversions;
    while (how->tag != field.tag)
        if (++how == conversions + KC_COUNT(conversions))
            return -1;

    struct kc_field next;
    switch (how->form) {
    case WORD:
        return json_object_set_new(entry, how->key, kc_json_from_word(field.value));
    case TEXT:
        return json_object_set_new(entry, how->key, kc_json_from_text(field.value));
    case FLAG:
        return json_object_set_new(entry, how->key, json_true());
    case MEMBERS:
        return json_object_update_new(entry,
                                      json_loadb(field.value.data, field.value.size, 0, NULL));
    case ITEM:
        return append(entry, how->key, kc_json_from_word(field.value));
    default:
        if (!kc_field_next(rest, &next))
            return -1;
        return append(entry, how->key,
                      json_pack("{so so}", how->first, kc_json_from_word(field.value), how->second,
                                kc_json_from_text(next.value)));
    }
}

/* Random names would make every recording of a job another file. */
static int number_temporary_folders(json_t *entry, struct kc_span record)
{
    KC_WORDS(real);
    KC_WORDS(numbered);
    KC_FIELDS_EACH (folder, record, KC_TAG_SLIP_TEMPORARY) {
        kc_words_printf(&numbered, KC_TEMPORARY_FOLDER "%zu", real.count);
        kc_words_add(&real, folder);
    }
    return kc_entry_rename_folders(entry, &real, &numbered);
}

int kc_journal_parse_record(json_t **out, const char *name, struct kc_span record)
{
    struct kc_field field;
    struct kc_span rest = record;
    json_auto_t *entry = json_object();
    bool failed = !kc_field_next(&rest, &field) || field.tag != KC_TAG_VERSION ||
                  kc_value_number(field.value) != KC_RECORD_VERSION;
    while (!failed && kc_field_next(&rest, &field))
        failed = field.tag != KC_TAG_SLIP_TEMPORARY && convert_field(entry, field, &rest) < 0;
    if (failed || rest.size > 0)
        return kc_fail(KC_EINVAL, "%s: it is damaged, or from another version of kerncache", name);
    int rc = number_temporary_folders(entry, record);
    if (rc < 0)
        return rc;

    /* Written out and parsed again, a record gets the same checks as a manifest. */
    enum kc_section section = json_object_get(entry, "plan")      ? KC_SECTION_EXTENSIONS
                              : json_object_get(entry, "command") ? KC_SECTION_COMMANDS
                              : json_object_get(entry, "recipe")  ? KC_SECTION_RECIPES
                                                                  : KC_SECTION_KERNELS;
    json_auto_t *manifest =
        json_pack("{si s[O]}", "version", KC_MANIFEST_VERSION, kc_section_names[section], entry);
    KC_CLEANUP(kc_freep) char *text = json_dumps(manifest, JSON_COMPACT);
    return text ? kc_manifest_parse(out, name, kc_span_text(text)) : kc_fail_memory();
}

static int read_record(struct kc_journal *journal, const char *path)
{
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) /* it may have been checkpointed meanwhile */
        return errno == ENOENT ? 0 : kc_fail(KC_EIO, "cannot read %s: %m", path);
    KC_BUFFER(record);
    json_auto_t *manifest = NULL;
    int rc = kc_buffer_read(&record, fd, KC_MAX_MANIFEST_BYTES);
    if (rc == 0 && record.size > 0) /* a node that lost power can leave it empty */
        rc = kc_journal_parse_record(&manifest, path, kc_buffer_span(&record));
    if (rc < 0)
        return rc;

    for (size_t section = 0; section < KC_SECTION_COUNT; section++) {
        const char *name = kc_section_names[section];
        json_t *entry = json_array_get(json_object_get(manifest, name), 0);
        if (entry && append(journal->entries, name, json_incref(entry)) < 0)
            return kc_fail_memory();
        if (section == KC_SECTION_COMMANDS && (rc = kc_texts_share(journal->entries, entry)) < 0)
            return rc;
    }
    journal->count++;
    kc_put_text(&journal->paths, KC_TAG_PATH, path);
    return kc_buffer_check(&journal->paths);
}

static bool is_abandoned(const char *temporary)
{
    struct stat status;
    return stat(temporary, &status) == 0 && time(NULL) - status.st_mtime > ABANDONED_S;
}

int kc_journal_read(struct kc_journal *journal, const char *manifest_path)
{
    kc_buffer_printf(&journal->folder, "%s" KC_JOURNAL_SUFFIX, manifest_path);
    journal->entries = json_object();
    if (!journal->entries || journal->folder.failed)
        return kc_fail_memory();
    KC_CLEANUP(closedirp) DIR *folder = opendir(journal->folder.data);
    if (!folder)
        return errno == ENOENT || errno == ENAMETOOLONG
                   ? 0
                   : kc_fail(KC_EIO, "cannot read %s: %m", journal->folder.data);

    int rc = 0;
    for (const struct dirent *file; rc == 0 && (file = readdir(folder));) {
        KC_BUFFER(path);
        kc_buffer_printf(&path, "%s/%s", journal->folder.data, file->d_name);
        if (path.failed)
            rc = kc_fail_memory();
        else if (kc_text_after(file->d_name, KC_RECORD_PREFIX))
            rc = read_record(journal, path.data);
        else if (kc_text_after(file->d_name, KC_TEMPORARY_PREFIX) && is_abandoned(path.data))
            unlink(path.data);
    }
    return rc;
}

bool kc_journal_exists(const char *manifest_path)
{
    KC_BUFFER(folder);
    kc_buffer_printf(&folder, "%s" KC_JOURNAL_SUFFIX, manifest_path);
    return folder.failed || access(folder.data, F_OK) == 0;
}

void kc_journal_remove(const struct kc_journal *journal)
{
    KC_FIELDS_EACH (path, kc_buffer_span(&journal->paths), KC_TAG_PATH)
        unlink(path.data);
    rmdir(kc_buffer_text(&journal->folder));
}

void kc_journal_deinit(struct kc_journal *journal)
{
    json_decref(journal->entries);
    kc_buffer_deinit(&journal->folder);
    kc_buffer_deinit(&journal->paths);
}
