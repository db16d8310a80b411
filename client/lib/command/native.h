/* -march=native and -arch=native, which mean something else on each machine. */
#pragma once

#include "client/lib/base/words.h"

/* These read options that kc_arguments_split() gave. */
bool kc_native_names_cpu(const struct kc_words *options);
bool kc_native_names_gpu(const struct kc_words *options);

/* Puts what gcc makes of it in its place, so that another CPU can build the same. Best effort. */
void kc_native_spell_out_cpu(struct kc_words *argv, const struct kc_words *environment);

/* Puts the visible GPUs in its place, in a command of nvcc. KC_EARCH says why it cannot. */
int kc_native_spell_out_gpus(struct kc_words *argv);

/* Appends this CPU's model and features, for where `native` cannot be spelled out. */
int kc_native_describe_cpu(struct kc_buffer *out);
