/*
 * PyTorch builds a name that is loaded again as NAME_v1, NAME_v2 and so on. An entry lists those
 * that are otherwise alike under "versions". Without the list it stands for version 0, the name
 * itself.
 */
#pragma once

#include <jansson.h>

/* Appends a shallow copy of the entry for each of its versions. */
int kc_entry_split_versions(json_t *entries, json_t *entry);

/* The first of them. */
json_int_t kc_entry_version(const json_t *entry);

/* The sorted list of the versions of both. NULL without memory. */
json_t *kc_entry_unite_versions(const json_t *entry, const json_t *other);
