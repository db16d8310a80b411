#include "client/helpers/observe/inputs.h"

#include "client/helpers/observe/packets.h"
#include "client/lib/files/listing.h"
#include "common/base/map.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"

struct input {
    struct kc_stamp stamp;
    bool is_stamped_here;
    char path[];
};

static struct kc_map inputs;

static bool is_listing(const char *path)
{
    return strcmp(kc_path_base(path), KC_LISTING_OF_ALL) == 0 ||
           strcmp(kc_path_base(path), KC_LISTING_OF_MODULES) == 0;
}

void kc_inputs_add(const char *path)
{
    if (kc_map_get(&inputs, kc_span_text(path)))
        return;
    struct input *input = KC_MAP_ADD(&inputs, kc_span_text(path), struct input, path);
    if (!input)
        _exit(EXIT_FAILURE);
    input->is_stamped_here = !is_listing(path) && kc_stamp_path(&input->stamp, path) == 0 &&
                             (input->stamp.state != KC_FILE_REGULAR ||
                              (input->stamp.settled && !kc_path_has_hard_links(path)));
    kc_packet_send(KC_OBSERVE_INPUT, path);
    if (!input->is_stamped_here)
        kc_packet_send(KC_OBSERVE_SYNC, "");
}

void kc_inputs_finish(void)
{
    kc_packet_send(KC_OBSERVE_SYNC, "");
    KC_MAP_EACH (input, &inputs, struct input) {
        struct kc_stamp now;
        if (input->is_stamped_here &&
            (kc_stamp_path(&now, input->path) < 0 || !kc_stamp_equal(&now, &input->stamp)))
            kc_packet_send(KC_OBSERVE_CHANGED, input->path);
    }
}
