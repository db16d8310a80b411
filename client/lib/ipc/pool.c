#include "client/lib/ipc/pool.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "client/lib/base/process.h"
#include "common/base/error.h"

#define MAX_IDLE 8

static struct kc_list pool = {&pool, &pool};
static size_t idle_count;

static uint64_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void describe_destination(struct kc_buffer *out)
{
    static const char *const variables[] = {"KERNCACHE_SOCKET", "KERNCACHE_DIR"};
    for (size_t i = 0; i < KC_COUNT(variables) && out->size == 0; i++) {
        const char *value = secure_getenv(variables[i]);
        if (value && *value)
            kc_buffer_append(out, kc_span_text(value));
    }
}

static struct kc_pooled *take_idle(void)
{
    struct kc_pooled *found = NULL;
    kc_process_lock();
    KC_LIST_EACH (pooled, &pool, struct kc_pooled, in_pool) {
        if (pooled->idle) {
            found = pooled;
            found->idle = false;
            idle_count--;
            break;
        }
    }
    kc_process_unlock();
    return found;
}

/* A program that has closed its standard streams must not print into the socket. */
static int new_socket(void)
{
    KC_CLEANUP(kc_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 || fd > STDERR_FILENO ? kc_take_fd(&fd)
                                        : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int kc_pool_acquire(struct kc_pooled **out, bool *is_new)
{
    KC_BUFFER(destination);
    describe_destination(&destination);
    uid_t uid = geteuid();
    struct kc_pooled *pooled;
    while ((pooled = take_idle())) {
        if (inode_of(pooled->link.fd) != pooled->inode)
            pooled->link.fd = -1;
        else if (pooled->uid == uid &&
                 kc_span_equal(kc_buffer_span(&pooled->destination), kc_buffer_span(&destination)))
            break;
        kc_pool_close(pooled);
    }
    *is_new = !pooled;
    if (pooled) {
        *out = pooled;
        return 0;
    }

    pooled = calloc(1, sizeof(*pooled));
    if (!pooled)
        return kc_fail_memory();
    pooled->uid = uid;
    pooled->destination = kc_buffer_move(&destination);
    kc_process_lock(); /* so that no fork comes between the socket and the list */
    pooled->link.fd = new_socket();
    int rc = pooled->link.fd < 0 ? kc_fail(KC_EUNREACHABLE, "cannot make a socket: %m") : 0;
    pooled->inode = inode_of(pooled->link.fd);
    kc_list_append(&pool, &pooled->in_pool);
    kc_process_unlock();
    if (rc < 0)
        kc_pool_close(pooled);
    else
        *out = pooled;
    return rc;
}

void kc_pool_release(struct kc_pooled *pooled)
{
    if (!pooled)
        return;
    kc_link_shrink(&pooled->link);
    kc_process_lock();
    bool kept = pooled->idle = idle_count < MAX_IDLE && pooled->link.fd >= 0;
    idle_count += kept;
    kc_list_prepend(&pool, &pooled->in_pool);
    kc_process_unlock();
    if (!kept)
        kc_pool_close(pooled);
}

void kc_pool_close(struct kc_pooled *pooled)
{
    if (!pooled)
        return;
    kc_process_lock();
    kc_list_remove(&pooled->in_pool);
    kc_link_deinit(&pooled->link);
    kc_process_unlock();
    kc_buffer_deinit(&pooled->destination);
    kc_buffer_deinit(&pooled->socket);
    free(pooled);
}

/* A child that kept one would keep a lease alive after its holder's death. */
static void drop_inherited(void)
{
    KC_LIST_EACH (pooled, &pool, struct kc_pooled, in_pool) {
        if (inode_of(pooled->link.fd) == pooled->inode)
            close(pooled->link.fd);
        pooled->link.fd = -1;
    }
}

__attribute__((constructor)) static void drop_after_forks(void)
{
    pthread_atfork(NULL, NULL, drop_inherited);
}
