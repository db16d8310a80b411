/* KERNCACHE_DISABLE: the hooks that are off. Python's _kerncache_hook.py reads it alike. */
#pragma once

enum kc_hook {
    KC_HOOK_TORCH = 1 << 0,
    KC_HOOK_REPAIR = 1 << 1,
    KC_HOOK_NVRTC = 1 << 2,
    KC_HOOK_COMMANDS = 1 << 3,
    KC_HOOK_TRITON = 1 << 4,
    KC_HOOK_INDUCTOR = 1 << 5,
    KC_HOOK_ALL = (1 << 6) - 1,
};

/* Those that it names, between commas or spaces. Any other word but 0, such as 1, means all. */
unsigned kc_disabled_hooks(void);
