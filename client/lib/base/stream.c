#include "client/lib/base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "common/base/error.h"

#define TERMINAL_BYTES (128 << 10) /* more than one can hold */

/* As pipe2(). It is raw, so that the bytes arrive as they were written. */
static int open_terminal(int ends[2])
{
    char name[64];
    struct termios modes;
    struct winsize size = {0};
    KC_CLEANUP(kc_closep) int fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || unlockpt(fd) < 0 || ptsname_r(fd, name, sizeof(name)) != 0 ||
        tcgetattr(fd, &modes) < 0 || (ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return -1;
    cfmakeraw(&modes);
    tcsetattr(ends[1], TCSANOW, &modes);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    ioctl(ends[1], TIOCSWINSZ, &size);
    ends[0] = kc_take_fd(&fd);
    return 0;
}

int kc_stream_open(struct kc_stream *stream, int *writing_fd, bool is_terminal)
{
    int ends[2];
    if ((is_terminal ? open_terminal(ends) : pipe2(ends, O_CLOEXEC)) < 0)
        return kc_fail(KC_EIO, "cannot make a %s: %m", is_terminal ? "terminal" : "pipe");
    *stream = (struct kc_stream){.fd = ends[0]};
    *writing_fd = ends[1];
    fcntl(stream->fd, F_SETFL, O_NONBLOCK);
    return 0;
}

void kc_stream_deinit(struct kc_stream *stream)
{
    kc_closep(&stream->fd);
    kc_buffer_deinit(&stream->bytes);
}

size_t kc_stream_read(struct kc_stream *stream)
{
    char chunk[16 << 10];
    ssize_t size = stream->fd < 0 ? -1 : read(stream->fd, chunk, sizeof(chunk));
    if (size == 0 || (stream->fd >= 0 && size < 0 && errno == EIO)) /* as a terminal ends */
        kc_closep(&stream->fd);
    if (size <= 0)
        return 0;

    size_t kept = KC_MIN((size_t)size, KC_MAX_STREAM_BYTES - stream->bytes.size);
    kc_buffer_append(&stream->bytes, KC_SPAN(chunk, kept));
    stream->is_cut_short |= kept < (size_t)size;
    return (size_t)size;
}

/* Takes no more than the pipe holds, as a process that was left behind may write for ever. */
void kc_stream_drain(struct kc_stream *stream)
{
    ssize_t left = KC_MAX(fcntl(stream->fd, F_GETPIPE_SZ), TERMINAL_BYTES);
    for (size_t size; left > 0 && (size = kc_stream_read(stream)) > 0;)
        left -= (ssize_t)size;
}
