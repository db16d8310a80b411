/* The known options of nvcc and NVRTC, and what each means for a build of device code. */
#pragma once

enum kc_option_form {
    KC_FLAG,
    KC_VALUE,  /* a setting: the last one wins */
    KC_LIST,   /* each use adds to the earlier ones */
    KC_JOINED, /* a list whose value may follow its letter, as in -DTILE=32 */
};

enum kc_option_meaning {
    KC_FOR_BOTH,
    KC_FOR_NVCC,  /* NVRTC builds the same code without it, or none */
    KC_FOR_NVRTC, /* likewise, nvcc */
    KC_NEEDS_NVCC,
    KC_NEEDS_NVRTC,
    KC_ALIAS, /* of the option in `text` */
    KC_MACROS,
    KC_PATHS,
    KC_TARGETS,
    KC_PTXAS_OPTIONS,
    KC_HOST_OPTIONS,
    KC_ERROR_KINDS,
    KC_FORWARDING, /* makes unknown options the host compiler's */
    KC_DROPPED,
    KC_REFUSED, /* for the reason in `text` */
};

struct kc_option {
    const char *name;
    const char *short_name; /* or NULL */
    enum kc_option_form form;
    enum kc_option_meaning meaning;
    const char *text;
};

#define KC_MAX_KNOWN_OPTIONS 256

/* It ends with a NULL name. */
extern const struct kc_option kc_option_table[];
