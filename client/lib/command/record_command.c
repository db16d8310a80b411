#include "client/lib/command/record_command.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "client/lib/command/launched.h"
#include "client/lib/command/launched_folders.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/record.h"
#include "client/lib/files/job_folders.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

struct recorder {
    struct kc_recording recording;
    const struct kc_command *command;
    const struct kc_folders *folders; /* of its recipe */
    uint64_t start_ms;                /* of the job */
    struct kc_words made;
    bool in_place;   /* the entry depends on where a folder of the job lies */
    bool is_useless; /* it depends on the name of a temporary one, or cannot be recorded */
};

int kc_manifest_checksum(struct kc_buffer *out, const char *path)
{
    uint64_t checksum = 0;
    int rc = kc_stamp_read(&(struct kc_stamp){0}, path, kc_checksum_add_chunk, &checksum);
    kc_buffer_printf(out, "%016" PRIx64, checksum);
    return rc < 0 ? rc : kc_buffer_check(out);
}

static void put_checksum(struct recorder *recorder, enum kc_tag tag, const char *path)
{
    KC_BUFFER(checksum);
    recorder->is_useless |= kc_manifest_checksum(&checksum, path) < 0;
    kc_put(&recorder->recording.fields, tag, kc_buffer_span(&checksum));
}

static void put_with_checksum(struct recorder *recorder, enum kc_tag tag, const char *path)
{
    kc_put_text(&recorder->recording.fields, tag, path);
    put_checksum(recorder, KC_TAG_TEXT, path);
}

static bool is_in_made_folder(const struct recorder *recorder, const char *path)
{
    KC_WORDS_EACH (folder, &recorder->made)
        if (kc_path_within(path, folder))
            return true;
    return false;
}

/* Adds the innermost folder on a path if the job made it, and says whether it did. */
static bool add_made(struct recorder *recorder, const char *path)
{
    KC_CLEANUP(kc_freep) char *folder = strdup(path);
    struct stat status;
    while (folder && folder[0] && (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode)))
        folder[kc_path_folder_size(folder)] = '\0';
    if (!folder || !kc_folder_is_made_after(folder, recorder->start_ms))
        return false;
    size_t temporary_size = kc_path_temporary_size(folder, recorder->start_ms);
    if (temporary_size > 0)
        kc_words_add_once(&recorder->made, KC_SPAN(folder, temporary_size));
    kc_words_add_once(&recorder->made, kc_span_text(folder));
    return true;
}

/* For a path that the entry has as it is. */
static void pin(struct recorder *recorder, const char *path)
{
    if (kc_path_temporary_size(path, recorder->start_ms) > 0)
        recorder->is_useless = true;
    else
        recorder->in_place = true;
}

/* setuptools names its environment even if nothing is read there. Then an empty one will do. */
static void add_packages(struct recorder *recorder, const char *folder)
{
    kc_put_text(&recorder->recording.fields, KC_TAG_SLIP_PACKAGES, folder);
    KC_MAP_EACH (path, &recorder->recording.written, char) {
        struct stat status;
        if (kc_path_within(path, folder) && stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
            return;
    }
    add_made(recorder, folder);
}

/* A recipe's words spell out the paths that have no fixed name, and those that are relative. */
static void add_folders(struct recorder *recorder, const struct kc_request *recipe)
{
    const struct kc_command *command = recorder->command;
    KC_FIELDS_EACH (name, kc_buffer_span(&recipe->folders.pairs), KC_TAG_NAME) {
        const char *folder = kc_get_text(name_rest, KC_TAG_FOLDER);
        if (kc_text_after(name.data, "folder-") && !add_made(recorder, folder))
            kc_words_add_once(&recorder->made,
                              kc_span_text(folder)); /* Inductor's, of an earlier job */
        else if (kc_word_matches(name.data, KC_WORKING_NAME))
            add_made(recorder, folder);
        else if (kc_text_after(name.data, KC_ENVIRONMENT_NAME) &&
                 kc_folder_is_made_after(folder, recorder->start_ms))
            add_packages(recorder, folder);
    }

    /* The key then says where they lie in the working folder. */
    if (command->has_relative_path && !is_in_made_folder(recorder, command->folder.data))
        KC_WORDS_EACH (folder, &recorder->made)
            recorder->in_place |= kc_path_within(folder, command->folder.data) &&
                                  kc_path_temporary_size(folder, recorder->start_ms) == 0;

    struct kc_span text = kc_buffer_span(&recipe->source);
    KC_WORDS(pieces);
    for (const char *word = text.data; word < text.data + text.size; word += strlen(word) + 1)
        kc_words_split(&pieces, word, " ,:=\"'");
    KC_WORDS_EACH (piece, &pieces) {
        KC_BUFFER(path);
        const char *rest = piece + (kc_word_matches(piece, "-I* -L* -B*") ? 2 : 0);
        if (*rest && !kc_word_matches(rest, "-* " KC_FIXED_ROOT "*"))
            kc_command_resolve(command, &path, rest);
        bool moves_along = *rest != '/' && is_in_made_folder(recorder, command->folder.data);
        if (path.size > 0 && add_made(recorder, path.data) && !moves_along)
            pin(recorder, path.data);
    }
    recorder->is_useless |= pieces.failed;
}

static bool is_installed(const struct recorder *recorder, const char *path)
{
    KC_FIELDS_EACH (name, kc_buffer_span(&recorder->folders->pairs), KC_TAG_NAME)
        if (kc_text_after(name.data, KC_ENVIRONMENT_NAME) &&
            kc_path_within(path, kc_get_text(name_rest, KC_TAG_FOLDER)))
            return !kc_words_have(&recorder->made, kc_get(name_rest, KC_TAG_FOLDER));
    return strstr(path, "-packages/");
}

/* A text goes into the manifest. Any other file is for an earlier command to make again. */
static void put_written(struct recorder *recorder, const char *path, const struct kc_stamp *stamp)
{
    KC_BUFFER(text);
    if (stamp->size > KC_MAX_HEADER_BYTES ||
        kc_stamp_load(&(struct kc_stamp){0}, path, &text, KC_MAX_HEADER_BYTES) < 0 ||
        !kc_buffer_is_text(&text)) {
        put_with_checksum(recorder, KC_TAG_SLIP_INPUT, path);
        return;
    }
    kc_put_text(&recorder->recording.fields, KC_TAG_FILE, path);
    kc_put(&recorder->recording.fields, KC_TAG_TEXT, kc_buffer_span(&text));
    KC_WORDS_EACH (folder, &recorder->made)
        if (strstr(kc_buffer_text(&text), folder))
            pin(recorder, folder);
}

static void add_traced(struct recorder *recorder, const char *path, bool is_argument)
{
    struct kc_stamp stamp;
    if ((!is_argument && is_installed(recorder, path)) || kc_stamp_path(&stamp, path) < 0)
        return;
    bool seems_made = is_in_made_folder(recorder, path);
    bool is_made = add_made(recorder, path);
    bool leads_out = seems_made && !is_made && strstr(path, "/..");
    if (leads_out || (is_made && !seems_made))
        pin(recorder, path);
    if (stamp.state == KC_FILE_REGULAR &&
        (is_made || (seems_made && !leads_out) ||
         kc_recording_is_written(&recorder->recording, path, &stamp)))
        put_written(recorder, path, &stamp);
}

static void add_files(struct recorder *recorder)
{
    const struct kc_command *command = recorder->command;
    KC_WORDS(arguments);
    KC_BUFFER(source);
    if (command->source.size > 0) {
        kc_command_resolve(command, &source, command->source.data);
        kc_words_add(&arguments, kc_buffer_span(&source));
    }
    if (command->response_files.ambiguous.size > 0)
        kc_words_extend(&arguments, kc_words_list(&command->response_files.paths));

    KC_WORDS(named);
    KC_WORDS_EACH (argument, &arguments) {
        KC_BUFFER(plain);
        recorder->is_useless |= kc_path_absolute(&plain, argument) < 0;
        kc_words_add(&named, kc_buffer_span(&plain));
        if (argument != arguments.items[0] || source.size == 0)
            add_made(recorder, kc_buffer_text(&plain)); /* no key has a response file's path */
        kc_recording_add_written(&recorder->recording, kc_buffer_text(&plain));
    }
    KC_WORDS(paths);
    KC_MAP_EACH (path, &recorder->recording.written, char)
        kc_words_add(&paths, kc_span_text(path));
    kc_words_sort(&paths);
    KC_WORDS_EACH (path, &paths)
        add_traced(recorder, path, kc_words_have(&named, kc_span_text(path)));
    recorder->is_useless |= arguments.failed || named.failed || paths.failed;
}

/* A name that is not in the key may be random. Whether it is relative does count. */
static void put_words(struct kc_buffer *fields, const struct kc_command *command)
{
    if (command->response_files.ambiguous.size > 0) {
        KC_WORDS_EACH (word, &command->given)
            kc_put_text(fields, KC_TAG_SLIP_WORD, word);
        return;
    }
    const struct kc_outputs *outputs = &command->outputs;
    for (size_t i = 0; i < command->argv.count; i++) {
        KC_BUFFER(word);
        kc_buffer_append(&word, kc_span_text(command->argv.items[i]));
        bool is_depfile = i == outputs->depfile_index;
        if (i > 0 && (is_depfile || (i == outputs->output_index && !outputs->holds_name))) {
            const char *path = outputs->paths.items[is_depfile ? outputs->products : 0];
            kc_buffer_truncate(&word, word.size - strlen(path));
            kc_buffer_printf(&word, "%s%s", path[0] == '/' ? KC_OUTPUT_WORD : "output",
                             is_depfile ? ".d" : outputs->suffix);
        }
        kc_put(fields, KC_TAG_SLIP_WORD, kc_buffer_span(&word));
        fields->failed |= word.failed;
    }
}

static void put_command(struct recorder *recorder, const char *name)
{
    const struct kc_command *command = recorder->command;
    struct kc_buffer *fields = &recorder->recording.fields;
    kc_put_text(fields, KC_TAG_NAME, name);
    put_words(fields, command);
    kc_put(fields, KC_TAG_WORKING_FOLDER, kc_buffer_span(&command->folder));
    if (command->follows_gpu)
        kc_put_number(fields, KC_TAG_SLIP_FOLLOWS_GPU, true);

    KC_WORDS(variables);
    kc_environment_for_manifest(&variables, &command->environment);
    KC_WORDS_EACH (variable, &command->environment.given)
        if (kc_word_matches(variable, KC_COLOR_VARIABLES))
            kc_words_add_once(&variables, kc_span_text(variable));
    kc_words_sort(&variables);
    KC_WORDS_EACH (variable, &variables)
        kc_put_text(fields, KC_TAG_SLIP_VARIABLE, variable);
    fields->failed |= variables.failed;

    put_with_checksum(recorder, KC_TAG_SLIP_COMPILER, command->compiler.path.data);
    if (command->host.path.size > 0)
        put_with_checksum(recorder, KC_TAG_SLIP_COMPILER, command->host.path.data);
    for (size_t i = 0; i < command->outputs.products; i++)
        put_checksum(recorder, KC_TAG_SLIP_OUTPUT, command->output_paths.items[i]);
}

static void put_folders(struct recorder *recorder)
{
    struct kc_buffer *fields = &recorder->recording.fields;
    KC_WORDS(temporary);
    KC_WORDS_EACH (folder, &recorder->made)
        kc_words_add_once(&temporary,
                          KC_SPAN(folder, kc_path_temporary_size(folder, recorder->start_ms)));
    KC_FIELDS_EACH (folder, kc_buffer_span(fields), KC_TAG_SLIP_PACKAGES)
        kc_words_add_once(&temporary, KC_SPAN(folder.data, kc_path_temporary_size(
                                                               folder.data, recorder->start_ms)));
    KC_WORDS_EACH (folder, &temporary)
        if (*folder)
            kc_put_text(fields, KC_TAG_SLIP_TEMPORARY, folder);
    KC_WORDS_EACH (folder, &recorder->made)
        kc_put_text(fields, KC_TAG_SLIP_MADE, folder);
    if (recorder->in_place)
        kc_put_number(fields, KC_TAG_SLIP_IN_PLACE, true);
    fields->failed |= temporary.failed || recorder->made.failed;
}

static void save(struct recorder *recorder)
{
    KC_BUFFER(name);
    kc_command_put_name(&name, recorder->command, NULL);
    KC_CLEANUP(kc_request_freep) struct kc_request *recipe = NULL;
    if (name.failed || kc_recipe_new(&recipe, name.data, recorder->command, 1) < 0)
        return;
    recorder->folders = &recipe->folders;
    recorder->start_ms = kc_job_start_ms();
    put_command(recorder, name.data);
    add_folders(recorder, recipe);
    add_files(recorder);
    put_folders(recorder);
    if (!recorder->is_useless)
        kc_recording_save(&recorder->recording);
}

static void collect_path(const char *fixed_path, const char *real_path,
                         const struct kc_stamp *stamp)
{
    (void)fixed_path;
    if (stamp->state == KC_FILE_REGULAR || stamp->state == KC_FILE_FOLDER)
        kc_recording_add_written(kc_recording_current(), real_path);
}

int kc_command_run_recorded(struct kc_command_result *out, const struct kc_command *command,
                            struct kc_cache_options options)
{
    static const struct kc_request no_request;
    struct recorder recorder = {.command = command};
    options.wants_key = kc_recording_begin(&recorder.recording, &no_request);
    recorder.recording.on_file = collect_path;
    int rc = kc_command_run(out, command, NULL, &options);
    if (rc == 0 && options.wants_key && out->key[0])
        save(&recorder);
    kc_words_deinit(&recorder.made);
    kc_recording_end(&recorder.recording);
    return rc;
}
