/* Paths, folders and socket addresses. */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

/* Appends `path`, behind the working directory if it is relative, less any "./" and final "/". */
int kc_path_absolute(struct kc_buffer *out, const char *path);

/* How many bytes of `path` name its folder, without the slash. 0 if there is no slash. */
size_t kc_path_folder_size(const char *path);

/* What follows the last slash. */
const char *kc_path_base(const char *path);

/* What follows `folder` in `path`: nothing, or a slash and more. NULL if it lies elsewhere. */
const char *kc_path_within(const char *path, const char *folder);

/* Whether it lies within `folder`, and not in a Python package there, which may be the user's. */
bool kc_path_is_in_system_folder(const char *path, const char *folder);

/* As mkdir -p. */
int kc_path_make_folders(const char *path, mode_t mode);

/* The folder of the program or library that holds this code. */
const char *kc_path_own_folder(void);

/* Appends the path of one of kerncache's programs, which lie beside this code or in ../bin. */
int kc_path_find_program(struct kc_buffer *out, const char *name);

/* These take a path of any length, and return as connect() and bind() do. */
int kc_socket_connect(int fd, const char *path);
int kc_socket_bind(int fd, const char *path);

/* Whether both lead to one inode. */
bool kc_path_is_same_file(const char *a, const char *b);
