#include "common/base/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static pthread_key_t message_key;
static pthread_once_t message_once = PTHREAD_ONCE_INIT;

static void create_message_key(void)
{
    pthread_key_create(&message_key, free);
}

void kc_error_set(const char *format, ...)
{
    int saved_errno = errno;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);

    pthread_once(&message_once, create_message_key);
    free(pthread_getspecific(message_key));
    if (pthread_setspecific(message_key, message) != 0)
        free(message);
    errno = saved_errno;
}

const char *kc_error_message(void)
{
    pthread_once(&message_once, create_message_key);
    const char *message = pthread_getspecific(message_key);
    return message ? message : "";
}

const char *kc_strerror(int code)
{
    switch (code) {
#define KC_ERROR_CASE(name, value, text)                                                           \
    case name:                                                                                     \
        return text;
        KC_ERRORS(KC_ERROR_CASE)
    case 0:
        return "success";
    default:
        return "unknown error";
    }
}

const char *kc_version(void)
{
    return KC_VERSION;
}
