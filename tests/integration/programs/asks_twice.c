/*
 * asks_twice kernel|recipe SOURCE HEADER OUTPUT_PREFIX makes one request twice. It appends 1 and 2
 * to the prefix, and writes there the code or the error. Its own work allocates nothing.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kerncache.h"

static int compile(struct kc_request **request, const char *source, struct kc_result **out)
{
    int rc = kc_request_new_file(request, source);
    if (rc == 0)
        rc = kc_request_set_arch(*request, "sm_80");
    if (rc == 0)
        rc = kc_request_add_option(*request, "-DSUFFIX=\"!\"");
    if (rc == 0)
        rc = kc_request_add_name(*request, "k");
    return rc < 0 ? rc : kc_compile(*request, out);
}

/* The artifact is the header's text. */
static int build(struct kc_lease *lease, const char *header, struct kc_result **out)
{
    int rc = kc_lease_note(lease, header);
    if (rc < 0)
        return rc;
    char text[256];
    int fd = open(header, O_RDONLY);
    ssize_t size = read(fd, text, sizeof(text));
    close(fd);
    rc = kc_lease_add_part(lease, "so", text, (size_t)size);
    return rc < 0 ? rc : kc_lease_publish(lease, "a log", out);
}

static int claim(struct kc_request **request, const char *source, const char *header,
                 struct kc_result **out)
{
    struct kc_lease *lease = NULL;
    int rc = kc_request_new_recipe(request, "module", source, strlen(source));
    if (rc == 0)
        rc = kc_request_add_folder(*request, "source", ".");
    if (rc == 0)
        rc = kc_claim(*request, out, &lease);
    if (lease)
        rc = build(lease, header, out);
    kc_lease_free(lease);
    return rc;
}

static int report(const char *path, int rc, const struct kc_result *result)
{
    size_t size = strlen(kc_error_message());
    const void *bytes = rc == 0 ? kc_result_code(result, &size) : kc_error_message();
    const char *status = kc_strerror(rc);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    int failed = write(fd, status, strlen(status) + 1) < 0 || write(fd, bytes, size) < 0;
    close(fd);
    return failed;
}

int main(int argc, char **argv)
{
    int failed = argc != 5;
    for (int turn = 1; turn <= 2 && !failed; turn++) {
        struct kc_request *request = NULL;
        struct kc_result *result = NULL;
        int rc = strcmp(argv[1], "kernel") == 0 ? compile(&request, argv[2], &result)
                                                : claim(&request, argv[2], argv[3], &result);
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s%d", argv[4], turn);
        failed = report(path, rc, result);
        kc_result_free(result);
        kc_request_free(request);
    }
    return failed;
}
