/* libcurl, opened at its first use: only a tier in a bucket needs it. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

struct kc_libcurl {
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_reset) *easy_reset;
    __typeof__(curl_easy_setopt) *easy_setopt;
    __typeof__(curl_easy_perform) *easy_perform;
    __typeof__(curl_easy_getinfo) *easy_getinfo;
    __typeof__(curl_easy_strerror) *easy_strerror;
    __typeof__(curl_easy_cleanup) *easy_cleanup;

    bool signs_given_date; /* and not only this machine's time */

    /* Where this machine keeps its certificate authorities: at most one of the two is not NULL. */
    const char *authorities_folder, *authorities_file;
};

/* NULL, with the cause as the thread's message, if it is missing or cannot sign for S3. */
const struct kc_libcurl *kc_libcurl(void);

/* This machine's file of certificate authorities, or NULL to leave the choice to libcurl. */
const char *kc_libcurl_system_authorities(void);
