#include "daemon/lookup/numbering.h"

#include "common/base/error.h"

struct file {
    struct identity {
        uint64_t device;
        uint64_t inode;
        struct kc_digest digest; /* since the file may have been replaced between two probes */
    } identity;
    uint32_t number;
};

void kc_numbering_deinit(struct kc_numbering *numbering)
{
    kc_map_deinit(&numbering->numbers);
    kc_map_free_values(&numbering->files);
}

static struct identity identity_of(const struct kc_file_info *info)
{
    return (struct identity){info->stamp.device, info->stamp.inode, info->digest};
}

bool kc_numbering_has(const struct kc_numbering *numbering, const struct kc_file_info *info)
{
    struct identity identity = identity_of(info);
    return info->stamp.state == KC_FILE_REGULAR &&
           kc_map_get(&numbering->files, KC_SPAN_OF(identity));
}

int kc_numbering_find(struct kc_numbering *numbering, const struct kc_file_info *info,
                      struct kc_finding *out)
{
    if (info->stamp.state != KC_FILE_REGULAR) {
        *out = (struct kc_finding){.state = info->stamp.state};
        return 0;
    }

    struct identity identity = identity_of(info);
    struct file *file = kc_map_get(&numbering->files, KC_SPAN_OF(identity));
    if (!file) {
        file = malloc(sizeof(*file));
        if (file)
            *file = (struct file){identity, (uint32_t)numbering->files.count};
        if (!file || kc_map_put(&numbering->files, KC_SPAN_OF(file->identity), file) < 0) {
            free(file);
            return kc_fail_memory();
        }
    }
    *out = (struct kc_finding){KC_FILE_REGULAR, file->number, info->digest};
    return 0;
}

int kc_numbering_follow(struct kc_numbering *numbering, const struct kc_file_info *info,
                        uint32_t number, struct kc_finding *out)
{
    size_t known = numbering->files.count;
    int rc = kc_numbering_find(numbering, info, out);
    if (rc < 0 || numbering->files.count == known)
        return rc;
    struct identity identity = identity_of(info);
    struct file *file = kc_map_get(&numbering->files, KC_SPAN_OF(identity));
    out->number = file->number =
        kc_map_get(&numbering->numbers, KC_SPAN_OF(number)) ? ~number : number;
    return kc_map_put(&numbering->numbers, KC_SPAN_OF(file->number), file);
}
